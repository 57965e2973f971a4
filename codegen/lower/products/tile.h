/*
 * The microkernel of every GEMM on a CPU: a tile of MR x NR accumulators in registers. Each step
 * broadcasts one word of each of MR rows of the lhs, and multiplies it by one step of a panel.
 */
#pragma once

#include "codegen/lower/products/panel.h"

enum {
    MAX_TILE_ROWS = 14,
    MAX_INDIRECT_ROWS = 8, /* Where each row needs an address register of its own */
};

/*
 * The tile that takes the least time for [rows, depth] by [depth, columns]: M, K and N. If the
 * anchor's weights are packed already, it is one of those that can read them.
 */
Tile choose_tile(const Kernel *k, Dim rows, Dim depth, Dim columns, int max_rows);

/* Cuts `extent` into `count` blocks whose sizes differ by at most 1. */
typedef struct Blocks {
    Dim extent, count;
    Dim longest;
} Blocks;

/*
 * With blocks of at most `max_size`, each of which makes `tasks` tasks. `is_heavy` says that the
 * weights, which each block reads again, do not stay in the cache.
 */
Blocks choose_blocks(const Kernel *k, Dim extent, Dim max_size, Dim tasks, bool is_heavy);
void block_bounds(Builder *b, const Blocks *blocks, Dim block, Dim *first, Dim *count);

/*
 * Where a tile's rows of the lhs lie. Row i runs from start[i] along the last axis of `value`, at
 * position[i] of the other axes, or from that element of the scratch if `value` is NULL.
 */
typedef struct LhsRows {
    Value value;
    Shape position[MAX_TILE_ROWS];
    Dim start[MAX_TILE_ROWS];
} LhsRows;

typedef struct Accumulators {
    Tile tile;
    const Variable *at[MAX_TILE_ROWS][MAX_TILE_VECTORS];
} Accumulators;

/* `initial` has one value for each vector, or is NULL for zeros. */
void acc_init(Builder *b, Accumulators *acc, Tile tile, const Expr *initial);
/* The K loop: acc[MR][NR] += lhs[MR][K] * panel[K][NR] */
void acc_multiply(Kernel *k, const Accumulators *acc, const LhsRows *lhs, const Panel *panel,
                  Dim steps);
/* The same for `count` tiles and as many panels, side by side in one loop. */
void acc_multiply_abreast(Kernel *k, const Accumulators *accs, const LhsRows *lhs,
                          const Panel *panels, int count, Dim steps);
/* Row i goes to the word start + i * pitch. */
void acc_to_scratch(Kernel *k, const Accumulators *acc, Dim start, Dim pitch);

/* Where a tile lies in the anchor, whose position is `outer`, then `rows`, then the column. */
typedef struct TilePlace {
    Shape outer, rows;
    Dim first_row; /* Counting through `rows` in row-major order */
    Dim row_count; /* In a tile of floats at the edge, the other rows alias the last of these. */
    Dim first_column, column_count;
} TilePlace;

/* The number of the tile's row i, in `rows`. */
Dim tile_row(const TilePlace *place, int i);
/* Takes the accumulators through the epilogue, and stores the results. */
void acc_write(Kernel *k, const Accumulators *acc, const TilePlace *place);
