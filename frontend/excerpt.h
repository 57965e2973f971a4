/* A listing of an imported model's nodes, and excerpts: smaller ONNX models made of some of those
 * nodes, to which `verify` reduces a fault. */
#pragma once

#include "ir/evaluate/evaluate.h"

/*
 * The nodes of the model's own graph that its outputs need, numbered so that operands come first.
 */
typedef struct Listing Listing;

/* The graph that holds its values, which is the imported one before any rewrite. */
const Graph *listing_graph(const Listing *listing);
int listing_count(const Listing *listing);
const Origin *listing_origin(const Listing *listing, int number);
/* The number of the node that this is, or that holds it in a subgraph or a function; or -1. */
int listing_number(const Listing *listing, const Origin *origin);
/* The number of the node that produces a tensor; or -1. */
int listing_producer(const Listing *listing, const char *tensor);

typedef LIST(Port) Ports;

/* Its values are those of the graph as it was imported. */
typedef struct Excerpt {
    LIST(int) nodes;
    Ports inputs, constants, outputs;
} Excerpt;

/* The node `last` and its latest ancestors, up to `most` nodes in all. */
Excerpt excerpt_ending_with(const Listing *listing, int last, int most, Arena *arena);
/* The first nodes, with an output for all that the rest of the model takes from them. */
Excerpt excerpt_before(const Listing *listing, int end, Arena *arena);

/* Writes the ONNX file. `constants` has the elements of each of the excerpt's constants. */
void excerpt_write(Text *bytes, const Listing *listing, const Excerpt *excerpt,
                   const Tensor *constants);
