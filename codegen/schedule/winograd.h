/* What the files of Winograd's method share. winograd.c has the formula. */
#pragma once

#include "codegen/schedule/tile.h"

enum { MAX_SPAN = 6 };

typedef struct Winograd {
    int side, span, points;
    Dim channels, columns;
    Shape squares; /* [batch, down, across] */
    Tile tile;
    Dim steps;     /* Of one point's panel. */
    Blocks blocks; /* Of tiles. */
    int64_t cycles;
    /* In the scratch, [points][squares of a block][channels or tile.columns]. The inputs count in
     * its elements, and the rest in words. */
    Dim inputs, input_pitch, products, product_pitch;
    Dim filter;   /* One row of G w G' if that is computed: [span][steps][tile.columns]. */
    Value packed; /* G w G', or w if that is computed. */
} Winograd;

/* Whether each task computes G w G' for itself. */
bool transforms_in_tasks(const Kernel *k);
/* Sets `packed` and `filter`. */
void plan_filter(Kernel *k, Winograd *w);
/* The panel of one point. The points must come in order. */
Panel find_point_panel(Kernel *k, const Winograd *w, Dim panel_number, Dim point);
/* What the tile with this number should fetch, as it multiplies by that panel. */
Prefetch prefetch_filter(const Kernel *k, const Winograd *w, const Panel *panel, Dim panel_number,
                         Dim point, Dim tile);
