/* The pipeline of passes over tensor IR. */
#pragma once

#include "ir/graph.h"

typedef struct Pass {
    const char *name;
    /* Returns a new graph with the same inputs and outputs, or NULL after a failure. */
    Graph *(*run)(const Graph *g);
} Pass;

/* In the order in which they run, ending with a NULL name. */
extern const Pass passes[];
