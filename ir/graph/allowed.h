/* Solves a check for one of its sizes, so that a message can say what that size may be. */
#pragma once

#include "ir/graph/graph.h"

/* The sizes in `range` or, with a period, those whose remainder lies there, which may wrap. */
typedef struct Allowed {
    Range range; /* Its maximum is INT64_MAX if there is none */
    int64_t period;
    bool has_one; /* Besides those */
} Allowed;

/*
 * Finds the values that pass the check if all the symbols of `unknowns` take them together. Fails
 * if they have no such form, or if they depend on the check's `others`. It works by trial, so the
 * answer is fit only for a message.
 */
bool find_allowed(const Effect *check, Atoms unknowns, Atoms others, Allowed *allowed);
/* 1 if `size` is not allowed, and otherwise 0. */
Dim allowed_excludes(Allowed allowed, Dim size);
/* "at most 512", for an axis that is `step` times the size. */
const char *allowed_string(Arena *arena, Allowed allowed, int64_t step);
