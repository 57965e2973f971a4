/* Finding the name that someone meant. */
#pragma once

#include "support/text.h"

/* Start one as `Suggestion suggestion = {.arena = arena, .typed = name}`, and offer each name. */
typedef struct Suggestion {
    Arena *arena;
    const char *typed;
    const char *nearest;
    int distance;
    LIST(const char *) offered;
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *name);

/*
 * The end of a message: "; did you mean 'x'?" if a name is near, or else "; the choices are 'a'
 * and 'b'" if there are few, or else "; the nearest is 'x'". Empty if nothing was offered.
 */
const char *suggestion_hint(const Suggestion *suggestion);
