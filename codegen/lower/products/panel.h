/*
 * A panel is a K x NR slice of a GEMM's rhs, packed in the order in which the microkernel reads it:
 * for each step, one word for each of its NR columns. Constant weights are packed at compile time,
 * and any other rhs by each task, into the scratch. Weights that several kernels read are stored in
 * panels of one width (access/packing.h), so a tile's own may be a few of those, or a part of one.
 */
#pragma once

#include "codegen/lower/access/packing.h"
#include "codegen/lower/products/gemm_form.h"

enum { MAX_TILE_VECTORS = 8 };

/* The shape of a microkernel. MR is `rows`, and NR is `columns`. */
typedef struct Tile {
    int rows, vectors, lanes;
    int columns;    /* vectors * lanes: the width of a panel */
    int64_t cycles; /* Of the whole GEMM, by the cost model */
    const GemmForm *form;
    Packing packing; /* Of the rhs, if that is constant */
} Tile;

/* Unless `packed` is NULL, each step prefetches its element start + step * stride. */
typedef struct Prefetch {
    Value packed;
    Dim start, stride;
} Prefetch;

typedef struct Panel {
    Value packed; /* All the panels, or NULL if this one is in the scratch */
    Dim start;    /* In elements of `packed`, or in words of the scratch */
    Dim pitch;    /* In `packed`, from a stored panel to the one that has the next columns */
    Prefetch ahead;
    Expr offsets[MAX_TILE_VECTORS]; /* NULL, or zero-point corrections that each load adds */
} Panel;

/* Packs a [matrices, 1, columns] of i32, with the padding of the tile's weights. */
Value pack_column_vector(Graph *g, Value row, Tile tile);
/* The panel from `column` on, counting the padded columns of all matrices. Each has `steps`. */
Panel packed_panel(Value packed, Tile tile, Dim steps, Dim column);
/* The rest of a panel, after so many steps. */
Panel panel_after(Panel panel, Tile tile, Dim steps);
/* Where one vector of a packed panel's words lies, at so many words along K. */
Dim packed_vector_index(const Panel *panel, Tile tile, int vector, Dim word);
/* One vector of one step. Where a word holds several steps, the Dim must tell which this is. */
Expr panel_vector(Kernel *k, const Panel *panel, Tile tile, int vector, Dim step);

/* Whether each read of these weights from a packed panel costs arithmetic. */
bool panels_need_decoding(const Kernel *k, Value weights, const GemmForm *form);
/* Whether so many tiles read each panel that decoding it once, into the scratch, is faster. */
bool pays_to_decode(const Kernel *k, Value packed, Tile tile, Dim steps, Dim tiles);
/* Decodes a packed panel to the word `start` of the scratch, and returns the copy. */
Panel decode_panel(Kernel *k, const Panel *panel, Tile tile, Dim steps, Dim start);

/* The panel that follows this one in memory. */
Panel panel_beyond(Panel panel, Tile tile, Dim steps);
/* Each of the `tiles` that read a panel prefetches its share of the next. This is tile `number`. */
Prefetch prefetch_share(const Panel *next, Tile tile, Dim steps, Dim number, int64_t tiles);
/* Emits the prefetches of `count` steps from `first` on: of the next panel, and of this one. */
void prefetch_steps(Kernel *k, const Panel *panel, Tile tile, Dim first, int count);

/* The columns first .. first + count - 1 of a value, at `outer` and along the axes of `depth`. */
typedef struct PanelSource {
    Value value;
    Shape outer, depth;
    Dim first, count;
    int lead; /* If not 0, a source that is transposed prefetches the columns so far ahead. */
} PanelSource;

/* Packs a panel of floats as the model runs, to the word `start`. */
void pack_panel_to_scratch(Kernel *k, const PanelSource *source, Tile tile, Dim start);
/* The same for the anchor's integers. Each `depth_run` elements of K are padded on their own. */
void pack_integer_panel_to_scratch(Kernel *k, const PanelSource *source, Tile tile, Dim depth_run,
                                   Dim start);
