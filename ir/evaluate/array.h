/*
 * The evaluator's tensors, and the primitives on them. Each primitive fills a result whose type,
 * extents and storage the caller has set. Only the evaluator includes this.
 */
#pragma once

#include "ir/graph/graph.h"

/* Row-major elements with their extents. */
typedef struct Array {
    Type type;
    int rank;
    int64_t extents[MAX_RANK];
    void *elements;
} Array;

/* The product of the extents of the axes begin .. end - 1. */
int64_t array_span(const Array *array, int begin, int end);
int64_t array_count(const Array *array);
size_t array_bytes(const Array *array);

/* Where each position lies, in elements: at offset + the sum of position[i] * strides[i]. */
typedef struct Layout {
    int64_t offset;
    int64_t strides[MAX_RANK];
} Layout;

/* The array as it is seen when broadcast to `rank` axes: an extent of 1 has stride 0. */
Layout array_layout(const Array *array, int rank);

enum { MAX_LAYOUTS = 4 };

/*
 * Visits every position of an array, in several layouts at once, as runs of `length` elements. In
 * layout k, the run starts at offsets[k] and advances by steps[k].
 */
typedef struct Walk {
    bool more;
    int64_t length;
    int64_t offsets[MAX_LAYOUTS], steps[MAX_LAYOUTS];

    int rank, layout_count;
    int64_t extents[MAX_RANK], position[MAX_RANK], strides[MAX_RANK][MAX_LAYOUTS];
} Walk;

Walk walk_start(const Array *space, const Layout *layouts, int layout_count);
void walk_next(Walk *walk);

/* Arithmetic works on runs of Scalars, which are as wide as any type. */
void array_load(const Array *array, int64_t offset, int64_t step, int64_t count, Scalar *values);
void array_store(Array *array, int64_t offset, int64_t count, const Scalar *values);

/* A Window whose Dims have been evaluated to numbers. */
typedef struct Taps {
    int rank;
    int64_t size[MAX_SPATIAL_RANK], stride[MAX_SPATIAL_RANK];
    int64_t dilation[MAX_SPATIAL_RANK], before[MAX_SPATIAL_RANK];
} Taps;

/* array_move.c */
void array_transpose(Array *result, const Array *x, Permutation permutation);
void array_broadcast(Array *result, const Array *x);
void array_slice(Array *result, const Array *x, const int64_t *starts, const int64_t *steps);
/* Writes x into the result, with its first element at the position `corner`. */
void array_place(Array *result, const Array *x, const int64_t *corner);
/* The primitives that return a bool fail if an index or a count is out of range. */
bool array_gather(Array *result, const Array *x, const Array *indices, int axis);

/* array_arithmetic.c */
void array_elementwise(Array *result, ScalarOp op, const Array *const *operands);
void array_reduce(Array *result, ScalarOp op, const Array *x);
void array_arg_reduce(Array *result, ScalarOp op, const Array *x, int axis, bool last_wins);
void array_cumulate(Array *result, ScalarOp op, const Array *x, int axis);
void array_softmax(Array *result, const Array *x, bool zero_nan);
void array_normalize(Array *result, const Array *x, double epsilon, bool centered);
/* x[i] = op(x[i], y[i]) for a binary operator on one type, without narrowing floats. */
void scalars_combine(ScalarOp op, Type type, Scalar *x, const Scalar *y, int64_t count);

/* array_order.c */
bool array_scatter(Array *result, ScalarOp op, const Array *x, const Array *indices,
                   const Array *updates);
void array_sort(Array *result, const Array *keys);
void array_survivors(Array *result, const Array *const *operands);
void array_merge(Array *result, const Array *x, const Array *level, int64_t limit);
bool array_compact(Array *result, const Array *mask);
void array_suppress(Array *result, const Array *const *operands, int64_t block);

/* array_forest.c */
void array_forest(Array *result, ScalarOp op, const Array *const *operands, int column_bits);

/* array_product.c */
/* A matmul or, with taps, a conv. The third and fourth operands, the zero points, may be NULL. */
void array_product(Array *result, const Array *const *operands, const Taps *taps, int groups);
void array_pool(Array *result, ScalarOp op, const Array *x, const Taps *taps);
void array_attention(Array *result, const Array *query, const Array *key, const Array *value,
                     const Array *bias, bool zero_nan);

/* Uninitialized memory, to be released with free. */
void *allocate_elements(int64_t count, size_t size);
