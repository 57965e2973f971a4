/* Sorting and selecting, for any type. Every target gives one result. */
#pragma once

#include "ir/tensor/tensor.h"

/*
 * For each row of x[rows, n], the i32 positions of its first `count` elements in sorted order.
 * Equal elements keep their order, the two zeros are equal, and NaN is the greatest.
 * The caller vouches that count <= n.
 */
Value t_sort(Graph *g, Value x, Dim count, bool descending);

/* The i64 positions of the true elements of a vector. Defines a symbol for their number. */
Value t_true_positions(Graph *g, Value mask, const char *what);

/* [rows, n] to [rows, blocks, size], filling the last block. */
Value t_in_blocks(Graph *g, Value x, int size, Scalar fill);

/* For mask[rows, n], how many of a row's elements up to and including each are true, as i32. */
Value t_running_count(Graph *g, Value mask);

/* y[row, i, ...] = x[row, positions[row, i], ...], under t_gather's rule. */
Value t_gather_in_rows(Graph *g, Value x, Value positions);
