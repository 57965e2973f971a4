/* What a model promises of an output, whichever of its graphs a run ends in. */
#pragma once

#include "ir/graph/graph.h"

typedef struct Outline {
    Shape shape; /* With the most axes that it can have, and their usual formulas */
    int least_rank;
    Range ranges[MAX_RANK]; /* A maximum of DIM_LIMIT or more if there is no bound */
    int64_t max_bytes;      /* -1 if there is no bound */
} Outline;

/* Of one port alone. */
Outline outline_of_port(const Port *port);
/* Of an output of g, and of the same output of each fallback. */
Outline outline_of_output(const Graph *g, int number);
