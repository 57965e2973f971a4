/*
 * Products in which each token chooses its matrices, as in a mixture of experts. The (token, group)
 * selections are gathered into tiles that each belong to one group. A product is then one batched
 * matmul, of the tiles by their groups' matrices, which it reads in place.
 */
#pragma once

#include "frontend/node.h"

typedef struct Tiles {
    Value rows;   /* [tiles, height, features]: the tokens. An empty slot repeats the first. */
    Value groups; /* [tiles]: each tile's group */
    Value slots;  /* [tokens, choices]: each selection's row, counted through all the tiles */
} Tiles;

/* x is [tokens, features]. The caller vouches that chosen[tokens, choices] holds i64 groups. */
Tiles tile_tokens(Graph *g, Value x, Value chosen, Dim group_count);
/* From y[tiles, height, columns] back to [tokens, choices, columns]. */
Value untiled(Graph *g, const Tiles *tiles, Value y);
