/* Reads vectors across the axis that is contiguous in memory, by transposing in registers. */
#pragma once

#include "codegen/lower/access/kernel.h"

/* The side of the squares that are transposed: 128 bits, within which every CPU shuffles well. */
enum { QUAD = 4 };

/* QUAD rows by a vector of four or more columns. A position mentions the lanes of both. */
typedef struct Patch {
    Lanes rows, columns;
} Patch;

/* The position in one row. */
Shape patch_row(Patch patch, Shape position, int row);
/* Whether v's elements lie together along the rows, and apart along the columns. */
bool lies_transposed(Kernel *k, Value v, Shape position, Patch patch);
/* What kernel_read gives for each row. */
void kernel_read_patch(Kernel *k, Value v, Shape position, Patch patch, Expr rows[QUAD]);

/* The same two for a patch along v's last two axes. */
bool suits_transposed_reads(Kernel *k, Value v, int width);
void kernel_read_transposed(Kernel *k, Value v, Shape position, Lanes lanes, Expr rows[QUAD]);
