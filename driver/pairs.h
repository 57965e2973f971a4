/* Which outputs and inputs of a model go together as states, by their names. */
#pragma once

#include "driver/signature.h"

typedef LIST(State) StatePairs;

/*
 * The pairs that one --state names: OUT=IN, or else every match of a pattern with one * on each
 * side. If there are none, it fails.
 */
StatePairs pairs_named(Signature signature, const char *option, Arena *arena,
                       Diagnostic *diagnostic);
/* The values of --state that would keep what looks like a cache or a recurrent state. */
Strings pairs_suggested(Graph *g, Signature signature, Arena *arena);
