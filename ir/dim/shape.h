/* Shapes and permutations. A Shape also serves as a position: an index tuple, one Dim per axis. */
#pragma once

#include "ir/dim/dim.h"

enum { MAX_RANK = 12 };
/* The limit on the elements of one tensor. */
#define MAX_ELEMENTS ((int64_t)1 << 40)

typedef struct Shape {
    int rank;
    Dim dims[MAX_RANK];
} Shape;

#define SHAPE(...) ((Shape){(int)(sizeof((Dim[]){__VA_ARGS__}) / sizeof(Dim)), {__VA_ARGS__}})
#define SCALAR_SHAPE ((Shape){0})

/* Bit i stands for axis i. */
typedef unsigned AxisSet;

/* Result axis i is source axis axes[i]. */
typedef struct Permutation {
    int rank;
    int axes[MAX_RANK];
} Permutation;

#define PERMUTATION(...) \
    ((Permutation){(int)(sizeof((int[]){__VA_ARGS__}) / sizeof(int)), {__VA_ARGS__}})

Shape shape_filled(int rank, Dim value);
/* These may grow a shape past MAX_RANK. It then has rank MAX_RANK + 1, which builders refuse. */
void shape_push(Shape *shape, Dim value);
Shape shape_join(Shape first, Shape second);
Shape shape_insert(Shape shape, int axis, Dim value);
Shape shape_remove(Shape shape, int axis);
Shape shape_with(Shape shape, int axis, Dim value);
Shape shape_part(Shape shape, int begin, int end);
Shape shape_permute(Shape shape, Permutation permutation);

Dim shape_count(Shape shape);
Dim shape_count_along(Shape shape, AxisSet axes);
Dim shape_last(Shape shape);
bool shape_equal(Shape a, Shape b);
bool shape_is_constant(Shape shape);

/* Convert between a position and its offset in row-major order. */
Dim shape_linearize(Shape shape, Shape position);
Shape shape_delinearize(Shape shape, Dim offset);
/* The same element's position after a reshape. */
Shape shape_reposition(Shape from, Shape to, Shape position);

/* "[1, seq, 384]". */
const char *shape_string(Arena *arena, Shape shape);

AxisSet axis_range(int begin, int end);

Permutation permutation_identity(int rank);
/* Takes axis `from` out and puts it at `to`. */
Permutation permutation_move(int rank, int from, int to);
/* Appends the axes of the set, in ascending order. */
void permutation_append(Permutation *permutation, AxisSet axes);
Permutation permutation_invert(Permutation permutation);
/* Permuting by `first` and then by `second`. */
Permutation permutation_compose(Permutation first, Permutation second);

/* The number of elements if the shape is constant, and otherwise INT64_MAX. */
int64_t constant_count(Shape shape);
/* The values that an extent can have. The maximum is DIM_LIMIT or more if it has no bound. */
Range extent_range(Dim extent);
/* Whether the shape provably has no elements. */
bool shape_is_empty(Shape shape);
