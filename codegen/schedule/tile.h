/*
 * The microkernel of every product on a CPU: rows by vectors of sums held in registers. Each step
 * broadcasts one element of each left row, and multiplies it by one row of a panel, which is a
 * strip of the right matrix laid out in reading order.
 */
#pragma once

#include "codegen/schedule/kernel.h"

enum {
    MAX_TILE_ROWS = 14,
    MAX_LOOSE_ROWS = 8, /* Where each row needs an address register of its own. */
    MAX_TILE_VECTORS = 8,
};

typedef struct Tile {
    int rows, vectors, lanes;
    int columns;    /* vectors * lanes: the width of a panel. */
    int64_t cycles; /* Of the whole product, by the cost model. */
} Tile;

/* The tile that takes the least time for [rows, depth] by [depth, columns]. */
Tile choose_tile(const Kernel *k, Dim rows, Dim depth, Dim columns, int most_rows);

/* Cuts `extent` into `count` blocks whose sizes differ by at most 1. */
typedef struct Blocks {
    Dim extent, count;
    Dim longest;
} Blocks;

/* With blocks of at most `most`. Each block will be `tasks` tasks. */
Blocks choose_blocks(Dim extent, Dim most, Dim tasks);
void block_bounds(Builder *b, const Blocks *blocks, Dim block, Dim *first, Dim *count);
/* Whether a task must stage its block, of which it is `part`, or finds it left by the last task. */
Expr begins_block(Builder *b, Dim part);

typedef struct Panel {
    Value packed; /* NULL if the panel is in the scratch. */
    Dim start;
    /* Unless `ahead_step` is 0, each step prefetches at ahead + step * ahead_step. */
    Dim ahead, ahead_step;
} Panel;

/* Packs a known [matrices, depth, columns] into a flat list of panels, padded with zeros. */
Value pack_panels(Graph *g, Value matrices, Tile tile);
/* Whether so many tiles read each panel of `packed` that it pays to widen it into the scratch. */
bool pays_to_widen(const Kernel *k, Value packed, Tile tile, Dim depth, Dim tiles);
/* Copies a packed panel to `start` in the scratch, in f32, and returns the copy. */
Panel widen_panel(Kernel *k, const Panel *panel, Tile tile, Dim depth, Dim start);
/* Has the tiles that share a panel fetch the next one between them. This is tile `number`. */
void prefetch_next(Panel *panel, Tile tile, Dim depth, Dim number, int64_t tiles);

/* The columns first .. first + count - 1 of a value, at `outer` and along the axes of `depth`. */
typedef struct Columns {
    Value value;
    Shape outer, depth;
    Dim first, count;
} Columns;

/* Packs a panel at run time. */
void stage_panel(Kernel *k, const Columns *source, Tile tile, Dim start);
void zero_scratch(Kernel *k, Dim start, Dim count);

/* Each row runs along the last axis of a value or, if that is NULL, through the scratch. */
typedef struct LeftRows {
    Value value;
    Shape position[MAX_TILE_ROWS];
    Dim start[MAX_TILE_ROWS];
} LeftRows;

typedef struct Sums {
    Tile tile;
    const Variable *at[MAX_TILE_ROWS][MAX_TILE_VECTORS];
} Sums;

/* One vector of a panel's row. */
Expr panel_vector(Kernel *k, const Panel *panel, Tile tile, int vector, Dim step);
void sums_begin(Builder *b, Sums *sums, Tile tile);
/* sums[rows][columns] += left[rows][depth] * panel[depth][columns] */
void sums_multiply(Kernel *k, const Sums *sums, const LeftRows *left, const Panel *panel,
                   Dim depth);
void sums_spill(Kernel *k, const Sums *sums, Dim start, Dim pitch);

/* Where a tile lies in the anchor, whose position is `outer`, then `rows`, then the column. */
typedef struct TilePlace {
    Shape outer, rows;
    Dim first_row; /* Counting through `rows` in row-major order. */
    Dim row_count; /* A tile's rows beyond these must repeat the last one. */
    Dim first_column, column_count;
} TilePlace;

/* The number of the tile's row i, in `rows`. */
Dim tile_row(const TilePlace *place, int i);
void sums_write(Kernel *k, const Sums *sums, const TilePlace *place);
