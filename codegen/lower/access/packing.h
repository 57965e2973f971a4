/*
 * The layout of a product's weights on a CPU: [matrix][panel][word along K][column][element].
 *
 * The first kernel to read some weights settles their layout, and later ones keep to it: those of
 * other products, of a fallback, and of the library's other CPUs. They all then build the same
 * known value, which is stored once. A later tile spans several panels, or a part of one.
 */
#pragma once

#include "codegen/lower/access/lowering.h"

typedef struct Packing {
    int width;              /* The columns of a panel */
    int multiple;           /* Of `width`. Zeros pad each matrix's columns to a multiple of it. */
    int kr, steps_per_word; /* As in the GemmForm that they are packed for */
} Packing;

/* Packs a known [matrices, depth, columns] into a flat list. The depth fills whole words. */
Value pack_matrices(Graph *g, Value matrices, Packing packing);
Dim packed_columns(Packing packing, Dim columns);
/* Where an element of the first matrix lies in that list. `depth` is the matrix's. */
Dim packed_index(Packing packing, Dim depth, Dim row, Dim column);

/* How a product's weights are packed already, or NULL. */
const Packing *packing_find(Lowering *lowering, Graph *g, Value weights);
/* Does nothing if they are. */
void packing_settle(Lowering *lowering, Graph *g, Value weights, Packing packing);

/* Finds the weights that several products read with different numbers of rows, and so of tiles. */
void packing_survey(Lowering *lowering);
bool packing_is_contested(Lowering *lowering, Graph *g, Value weights);
