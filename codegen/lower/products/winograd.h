/* What the files of Winograd's method share. winograd.c has the formula. */
#pragma once

#include "codegen/lower/products/tile.h"

enum { MAX_PATCH_SIZE = 9 };

typedef struct Winograd {
    /*
     * A square is out_size x out_size outputs, and its patch is the inputs that they read. A point
     * is a position in the transformed patch.
     */
    int stride, out_size;
    int patch_size, points;         /* Points along one axis, and in all. */
    int filter_size, filter_points; /* The same for G g G^T. Fewer at stride 2. */
    /* Down, a 1-D filter has 1 of each. Other filters have as many as across. */
    int out_height, patch_height, filter_height;
    int taps;          /* Of a slice: 3 or 9. */
    int repeated_taps; /* Those that a 1-D filter's last slice shares with the one before. */
    Dim slices;
    Dim channels, columns; /* K and N: the input channels of all slices, and the output's. */
    Shape squares;         /* How many lie along each axis of the output but its channels. */
    Tile tile;             /* The GEMM microkernel's. */
    Dim steps;             /* K-loop iterations per point. */
    Blocks blocks;         /* M blocking, counted in tiles. */
    int64_t cycles;        /* The cost model's estimate. */
    /*
     * Scratch offsets, and strides between points, of the transformed inputs [points][squares of a
     * block][channels] and of the GEMMs' results [points][squares of a block][tile.columns]. The
     * inputs' are counted in elements, and all others in words.
     */
    Dim inputs, input_pitch, products, product_pitch;
    /* If tasks transform the filter: the offset of one row, [filter_size][steps][tile.columns]. */
    Dim filter_scratch;
    Value packed;     /* G g G^T in panels, or g itself if tasks transform it. */
    Value raw_filter; /* g, for the squares that are convolved directly. */
    Dim is_direct;    /* Scratch offset of one flag per square of a block. */
} Winograd;

/* winograd_choice.c */

/* Sets the fields up to `cycles`. */
Winograd plan_winograd(const Kernel *k, int out_size);

/* Statistics of the anchor's float filter. */
typedef struct FilterSurvey {
    float largest;          /* Magnitude; infinite if there is a NaN. */
    float *channel_largest; /* The same for each input channel. */
    /* Not trained: it has few distinct values, or only integers, or connects few channels. */
    bool is_handcrafted;
} FilterSurvey;

const FilterSurvey *survey_filter(const Kernel *k);

/* The anchor's filter as [taps, channels, columns]. Repeated taps are zero. */
Value flat_filter(const Kernel *k);

/* winograd.c. An `axis` is 0 for down and 1 for across. */

/* The output at offset `i` along one axis of a square. Those of a square lie a dilation apart. */
Dim square_output(const Kernel *k, const Winograd *w, int axis, Shape square, Dim i);
/* The input at offset `i` along one axis of its patch, which may be in the padding. */
Dim patch_input(const Kernel *k, const Winograd *w, int axis, Shape square, Dim slice, Dim i);
/* The image that a slice of the patch reads: [batch] or [batch, depth], perhaps in the padding. */
Shape patch_image(const Kernel *k, Shape square, Dim slice);
/* A pixel of that image. A 1-D image has no y. */
Shape pixel_of(const Winograd *w, Shape image, Dim y, Dim x);

/* winograd_transforms.c */

/* B^T x and A^T x, in place, on the vectors at x[0], x[step], x[2 * step] and so on. */
void transform_input_1d(Builder *b, const Winograd *w, Expr *x, ptrdiff_t step);
void transform_output_1d(Builder *b, const Winograd *w, Expr *x, ptrdiff_t step);

/* winograd_filter.c */

/* Whether each task computes G g G^T for itself. */
bool transforms_in_tasks(const Kernel *k);
/* Sets `packed`, `raw_filter` and `filter_scratch`. */
void plan_filter(Kernel *k, Winograd *w);
/* The panel for one of the filter's points. A task must ask for the points in order. */
Panel find_point_panel(Kernel *k, const Winograd *w, Dim panel_number, Dim point);
/* One vector of the untransformed float filter. */
Expr read_tap(Kernel *k, const Winograd *w, Dim panel_number, Dim tap, Dim channel, int vector);
/* What M tile number `tile` should prefetch while it multiplies by `panel`. */
Prefetch prefetch_filter(const Kernel *k, const Winograd *w, const Panel *panel, Dim panel_number,
                         Dim point, Dim tile);

/* winograd_guard.c */

enum { GUARD_REGIONS = 5 };

/*
 * Tracks the largest magnitudes in a patch as it is loaded. They are compared as integer bits, so
 * that a NaN is the largest. Region 0 is the pixels in no core, and the others are the cores.
 */
typedef struct Guard {
    int regions;
    const Variable *largest[GUARD_REGIONS]; /* Weighted, over the channels so far. */
    Expr pending[GUARD_REGIONS];            /* Over this vector of channels; NULL before any. */
} Guard;

void guard_begin(Builder *b, const Winograd *w, Guard *guard, int lanes);
/* Takes in one vector of channels of the patch's pixel (i, j)... */
void guard_see(Builder *b, const Winograd *w, Guard *guard, int i, int j, Expr pixel);
/* ...and this follows the last pixel of each such vector. */
void guard_end_vector(Kernel *k, const Winograd *w, Guard *guard, Dim slice, Lanes lanes);
/* After the last channel: whether the square must be convolved directly. */
Expr guard_needs_direct(Kernel *k, const Winograd *w, const Guard *guard);

/* Copies a square's untransformed patch, with its padding, to where its points would lie. */
void stage_patch(Kernel *k, const Winograd *w, Shape square, Dim to);
/* Convolves that copy, at `from`, directly. The outputs take the first points' places at `to`. */
void convolve_patch(Kernel *k, const Winograd *w, Dim panel_number, Dim from, Dim to);
