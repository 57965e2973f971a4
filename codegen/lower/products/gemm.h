/* What the files of the GEMM schedule share. gemm.c has the loop nest; read that first. */
#pragma once

#include "codegen/lower/access/gemm_shape.h"
#include "codegen/lower/products/tile.h"

enum { MAX_ABREAST = 8 };

typedef struct GemmPlan {
    GemmShape m;       /* With stages_image, `outer` selects an image and `rows` are its pixels. */
    bool stages_image; /* A convolution that reads a padded copy of its input */
    Dim depth_run;     /* The elements of K that are contiguous in the lhs */

    const GemmForm *form;
    Tile tile;
    Dim steps;   /* Of the K loop, and so of one panel */
    Dim panels;  /* Along N */
    int abreast; /* How many of them a task takes at once: more than one only for very few rows */
    /* Along M, in units of block_unit rows: lines of the image with stages_image, or else tiles. */
    Blocks blocks;
    Dim block_unit;

    Value packed;       /* NULL if the rhs is not constant, so that tasks pack it */
    bool decodes_panel; /* Each task decodes its packed panel into the scratch. */
    /* For packed integers, one i32 a column, or NULL where the zero points do not need it: */
    Value column_sums;    /* The sum of its weights */
    Value column_offsets; /* weights_shift, minus the zero point of its weights */

    Dim staged_panel; /* A word of the scratch */
    Dim staged_lhs;   /* An element of the scratch */
    Shape pitches;    /* There, from one staged row to the next, or along each axis of the image */
} GemmPlan;

/* One block of rows, by `abreast` panels from `panel` on. */
typedef struct GemmTask {
    Shape outer;
    Dim group, panel, first_row, row_count;
} GemmTask;

/* gemm_plan.c */

/* Chooses the tile and the blocks, packs the weights and reserves the scratch. */
GemmPlan plan_gemm(Kernel *k);
/* Whether the weights stay in the L2 cache, so that it costs nothing to read them for each block.
 */
bool weights_fit_l2(const Kernel *k, const GemmPlan *p);
/* The taps of the filter at which a depth_run begins. */
Shape run_taps(const GemmPlan *p);
/* Whether the staged rows of a tile are a fixed distance apart, which saves a register for each. */
bool has_uniform_row_stride(const GemmPlan *p);

/* gemm_stage.c */

/* Copies the task's rows of the lhs to the scratch. */
void stage_rows(Kernel *k, const GemmPlan *p, const GemmTask *work);
/* Copies, with its padding, the part of the image that so many lines of the output read. */
void stage_lines(Kernel *k, const GemmPlan *p, const GemmTask *work, Dim first, Dim lines);
/* Where a row lies in the lhs, without stages_image. */
Shape row_position(const GemmPlan *p, const GemmTask *work, Dim row);

/* gemv.c, which attention uses too */

/* A few rows by some columns of an rhs that is read in place. */
typedef struct Band {
    GemmShape m;
    Shape outer; /* The task's position in m.outer */
    Dim rows, first_column, columns;
    Dim acc, pitch;     /* In the scratch: [rows][pitch] */
    Dim lhs, lhs_pitch; /* The same of the lhs, if m.lhs is NULL */
    int lead;           /* If not 0, it prefetches the rows of the rhs so far ahead. */
} Band;

/* Sets the accumulators to the sums over begin <= k < end. */
void multiply_band(Kernel *k, const Band *band, Dim begin, Dim end);
Expr band_sums(Kernel *k, const Band *band, Dim row, Lanes columns);
