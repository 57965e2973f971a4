/*
 * Tied embeddings: a table of [V, D] from which a gather takes rows, and whose transpose is the
 * weights of a product. Only the weights are stored. A row of the table is then D scalar loads,
 * which is nothing beside the product's D * V multiply-adds.
 */
#pragma once

#include "codegen/lower/access/packing.h"

typedef struct Tie {
    Value weights; /* Of [1, ..., D, V] */
    Value packed;  /* What the product reads in their place, or NULL */
    Packing packing;
} Tie;

/* Finds the ties of a graph and its loops, be the two one initializer or two of equal contents. */
void ties_find(Lowering *lowering, Graph *g);
/* Whether the group's product has tied weights. It must be scheduled before the gathers are. */
bool ties_wait_for(const Lowering *lowering, const Group *group);
/* Tells the gathers, if there are any, how a product has packed its weights. */
void ties_follow(Lowering *lowering, Value weights, Value packed, Packing packing);
/* The tie through which to read a table, or NULL if it is stored itself. */
const Tie *tie_of_table(Lowering *lowering, Value table);
