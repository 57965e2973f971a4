/* Tells which known values are the same, even if they belong to different graphs: the branches of
 * an If, or a graph and its fallback. So each weight is computed and stored once. */
#pragma once

#include "ir/graph/graph.h"

typedef struct Constants {
    Graph *graph;   /* Interns a copy of each known value */
    Table copies;   /* From a known value to that copy */
    Table contents; /* The large constants, by their elements */
} Constants;

Constants constants_create(const Graph *like);
/* The same pointer for all known values that follow from the same elements in the same way. */
const void *constant_identity(Constants *constants, Value v);
/* The same, but for large values it ignores the shape, as their storage does. */
const void *elements_identity(Constants *constants, Value v);
