#include "ir/dim/shape.h"

/* How many dims a shape really holds, if it has grown too long. */
static int held(const Shape *shape)
{
    return shape->rank < MAX_RANK ? shape->rank : MAX_RANK;
}

Shape shape_filled(int rank, Dim value)
{
    Shape shape = {0};
    for (int i = 0; i < rank && i <= MAX_RANK; i++)
        shape_push(&shape, value);
    return shape;
}

void shape_push(Shape *shape, Dim value)
{
    if (shape->rank < MAX_RANK)
        shape->dims[shape->rank] = value;
    shape->rank = held(shape) + 1;
}

Shape shape_join(Shape first, Shape second)
{
    for (int i = 0; i < second.rank; i++)
        shape_push(&first, i < MAX_RANK ? second.dims[i] : dim(1));
    return first;
}

Shape shape_part(Shape shape, int begin, int end)
{
    if (shape.rank > MAX_RANK)
        return shape;
    Shape part = {0};
    for (int i = begin; i < end; i++)
        shape_push(&part, shape.dims[i]);
    return part;
}

Shape shape_insert(Shape shape, int axis, Dim value)
{
    Shape front = shape_part(shape, 0, axis);
    shape_push(&front, value);
    return shape_join(front, shape_part(shape, axis, shape.rank));
}

Shape shape_remove(Shape shape, int axis)
{
    return shape_join(shape_part(shape, 0, axis), shape_part(shape, axis + 1, shape.rank));
}

Shape shape_with(Shape shape, int axis, Dim value)
{
    if (axis < MAX_RANK)
        shape.dims[axis] = value;
    return shape;
}

Shape shape_permute(Shape shape, Permutation permutation)
{
    Shape permuted = {0};
    for (int i = 0; i < permutation.rank; i++)
        shape_push(&permuted, shape.dims[permutation.axes[i]]);
    return permuted;
}

Dim shape_count_along(Shape shape, AxisSet axes)
{
    Dim count = dim(1);
    for (int i = 0; i < held(&shape); i++)
        if (axes >> i & 1)
            count = dim_mul(count, shape.dims[i]);
    return count;
}

Dim shape_count(Shape shape)
{
    return shape_count_along(shape, axis_range(0, MAX_RANK));
}

Dim shape_last(Shape shape)
{
    return shape.rank ? shape.dims[held(&shape) - 1] : dim(1);
}

bool shape_equal(Shape a, Shape b)
{
    if (a.rank != b.rank)
        return false;
    for (int i = 0; i < held(&a); i++)
        if (!dim_equal(a.dims[i], b.dims[i]))
            return false;
    return true;
}

bool shape_is_constant(Shape shape)
{
    for (int i = 0; i < held(&shape); i++)
        if (!dim_is_constant(shape.dims[i]))
            return false;
    return true;
}

Dim shape_linearize(Shape shape, Shape position)
{
    Dim offset = dim(0);
    for (int i = 0; i < shape.rank; i++)
        offset = dim_madd(offset, shape.dims[i], position.dims[i]);
    return offset;
}

Shape shape_delinearize(Shape shape, Dim offset)
{
    Shape position = shape_filled(shape.rank, dim(0));
    int first = 0;
    while (first < shape.rank && dim_is(shape.dims[first], 1))
        first++;
    for (int i = shape.rank - 1; i > first; i--) {
        position.dims[i] = dim_mod(offset, shape.dims[i]);
        offset = dim_div(offset, shape.dims[i]);
    }
    if (first < shape.rank)
        position.dims[first] = offset;
    return position;
}

/* Each run of axes with equal counts on both sides is handled alone, which saves divisions. */
Shape shape_reposition(Shape from, Shape to, Shape position)
{
    Shape result = {0};
    for (int i = 0, j = 0; j < to.rank;) {
        int from_begin = i, to_begin = j;
        Dim from_count = dim(1), to_count = to.dims[j++];
        while (!dim_equal(from_count, to_count) && (i < from.rank || j < to.rank)) {
            if (j == to.rank || (i < from.rank && dim_typical(from_count) <= dim_typical(to_count)))
                from_count = dim_mul(from_count, from.dims[i++]);
            else
                to_count = dim_mul(to_count, to.dims[j++]);
        }
        Dim offset =
            shape_linearize(shape_part(from, from_begin, i), shape_part(position, from_begin, i));
        result = shape_join(result, shape_delinearize(shape_part(to, to_begin, j), offset));
    }
    return result;
}

const char *shape_string(Arena *arena, Shape shape)
{
    Text text = {.arena = arena};
    text_put(&text, "[");
    for (int i = 0; i < held(&shape); i++) {
        text_put(&text, i ? ", " : "");
        dim_print(&text, shape.dims[i]);
    }
    text_put(&text, "]");
    return text_string(&text);
}

AxisSet axis_range(int begin, int end)
{
    return begin < end ? (1U << end) - (1U << begin) : 0;
}

Permutation permutation_identity(int rank)
{
    Permutation permutation = {.rank = rank};
    for (int i = 0; i < rank && i < MAX_RANK; i++)
        permutation.axes[i] = i;
    return permutation;
}

Permutation permutation_move(int rank, int from, int to)
{
    Permutation permutation = {.rank = rank};
    for (int i = 0, next = 0; i < rank && i < MAX_RANK; i++) {
        next += next == from;
        permutation.axes[i] = i == to ? from : next++;
    }
    return permutation;
}

void permutation_append(Permutation *permutation, AxisSet axes)
{
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (axes >> axis & 1)
            permutation->axes[permutation->rank++] = axis;
}

Permutation permutation_invert(Permutation permutation)
{
    Permutation inverse = {.rank = permutation.rank};
    for (int i = 0; i < permutation.rank; i++)
        inverse.axes[permutation.axes[i]] = i;
    return inverse;
}

Permutation permutation_compose(Permutation first, Permutation second)
{
    Permutation both = {.rank = second.rank};
    for (int i = 0; i < second.rank; i++)
        both.axes[i] = first.axes[second.axes[i]];
    return both;
}

int64_t constant_count(Shape shape)
{
    return shape_is_constant(shape) ? shape_count(shape).constant : INT64_MAX;
}

Range extent_range(Dim extent)
{
    Range range = dim_range(extent);
    return (Range){range.min < 0 ? 0 : range.min, dim_is_bounded(extent) ? range.max : DIM_LIMIT};
}

bool shape_is_empty(Shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        if (dim_is(shape.dims[axis], 0))
            return true;
    return false;
}
