/* Reads vectors across the axis that is contiguous in memory, by transposing in registers. */
#pragma once

#include "codegen/lower/access/kernel.h"

/* The side of the squares that are transposed: 128 bits, within which every CPU shuffles well. */
enum { QUAD = 4 };

/* Whether it is faster to read v's last axis with kernel_read_transposed than with kernel_read. */
bool suits_transposed_reads(Kernel *k, Value v, int width);
/*
 * What kernel_read gives at `position`, and at the next three along v's last axis but one. The
 * lanes lie along the last, and must be four or more.
 */
void kernel_read_transposed(Kernel *k, Value v, Shape position, Lanes lanes, Expr vectors[QUAD]);
