/* The values of symbols while the evaluator runs, and the checks on them. */
#pragma once

#include "ir/evaluate/evaluate.h"

typedef struct Bindings {
    const Graph *graph;
    const Tensor *inputs; /* NULL when folding constants. */
    int64_t *values;      /* By symbol id. NULL until one is bound, as folding seldom needs any. */
    Arena *arena;
    bool has_failed_check;
} Bindings;

void bindings_set(Bindings *bindings, const Atom *symbol, int64_t value);
int64_t bindings_value(const Bindings *bindings, Dim a);

/* These fail through the graph's diagnostic. */
bool bindings_read_inputs(Bindings *bindings);
bool bindings_check(Bindings *bindings, const Effect *effect);
bool bindings_define(Bindings *bindings, const Effect *effect, int64_t value);
/* Prefixes the node's name to the message that was just recorded. Returns false. */
bool bindings_blame(const Bindings *bindings, const Origin *origin);
