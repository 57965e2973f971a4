/* What the files of Winograd's method share. winograd.c has the formula. */
#pragma once

#include "codegen/schedule/tile.h"

enum { MAX_SPAN = 9 };

typedef struct Winograd {
    int stride, side;
    int span, points;               /* Of a square's inputs: along a side, and in all. */
    int filter_span, filter_points; /* The same of G w G'. At stride 2, points share them. */
    Dim channels, columns;
    Shape squares; /* [batch, down, across] */
    Tile tile;
    Dim steps;     /* Of one point's panel. */
    Blocks blocks; /* Of tiles. */
    int64_t cycles;
    /* In the scratch, [points][squares of a block][channels or tile.columns]. The inputs count in
     * its elements, and the rest in words. */
    Dim inputs, input_pitch, products, product_pitch;
    Dim filter;   /* One row of G w G' if that is computed: [filter_span][steps][tile.columns]. */
    Value packed; /* G w G', or w if that is computed. */
} Winograd;

/* B' x and A' x. They replace the vectors at x[0], x[step], x[2 * step] and so on. */
void transform_input_line(Builder *b, const Winograd *w, Expr *x, ptrdiff_t step);
void transform_output_line(Builder *b, const Winograd *w, Expr *x, ptrdiff_t step);

/* Whether each task computes G w G' for itself. */
bool transforms_in_tasks(const Kernel *k);
/* Sets `packed` and `filter`. */
void plan_filter(Kernel *k, Winograd *w);
/* The panel of one of the filter's points, which must come in order. */
Panel find_point_panel(Kernel *k, const Winograd *w, Dim panel_number, Dim point);
/* What the tile with this number should fetch, as it multiplies by that panel. */
Prefetch prefetch_filter(const Kernel *k, const Winograd *w, const Panel *panel, Dim panel_number,
                         Dim point, Dim tile);
