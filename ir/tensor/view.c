/*
 * The builders of views. Views of one kind merge, and a broadcast moves outward through the others,
 * so that what it stretches stays small for as long as it can.
 */
#include "ir/tensor/internal.h"

static bool is_unit(Shape shape, int axis)
{
    return dim_is(shape.dims[axis], 1);
}

static Value build_view(Graph *g, Primitive primitive, Value x, Shape shape, Attributes attributes)
{
    Scalar uniform;
    if (t_as_scalar(x, &uniform))
        return t_fill(g, x->type, uniform, shape);
    return build(g, (Node){primitive, x->type, shape, 1, &x, .attributes = attributes});
}

/* reshape(broadcast(x)) -> broadcast(reshape(x)), if only unit axes come and go; otherwise NULL. */
static Value reshape_broadcast(Graph *g, Value broadcast, Shape shape)
{
    Value x = broadcast->operands[0];
    Shape from = broadcast->shape, inner = shape;
    int source = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (is_unit(shape, axis))
            continue;
        while (source < from.rank && is_unit(from, source))
            source++;
        if (source == from.rank || !dim_equal(from.dims[source], shape.dims[axis]))
            return NULL;
        inner.dims[axis] = x->shape.dims[source++];
    }
    return t_broadcast(g, t_reshape(g, x, inner), shape);
}

Value t_reshape(Graph *g, Value x, Shape shape)
{
    if (!check_shape(g, shape))
        return poison(g);
    Dim count = shape_count(x->shape), wanted = shape_count(shape);
    if (dim_proves_unequal(count, wanted))
        return t_fail(g, "a tensor of shape %s cannot be reshaped to %s",
                      shape_string(g->arena, x->shape), shape_string(g->arena, shape));
    if (!dim_equal(count, wanted)) {
        t_require_equal(g, count, wanted, "the numbers of elements before and after a reshape");
        x = relabel(g, t_reshape(g, x, SHAPE(count)), SHAPE(wanted));
    }

    if (x->primitive == T_RESHAPE)
        x = x->operands[0];
    if (shape_equal(x->shape, shape))
        return x;
    if (x->primitive == T_CONSTANT && shape_is_constant(shape))
        return t_constant(g, x->type, shape, x->attributes.elements);
    Value moved = x->primitive == T_BROADCAST ? reshape_broadcast(g, x, shape) : NULL;
    return moved ? moved : build_view(g, T_RESHAPE, x, shape, (Attributes){0});
}

static bool is_permutation_of(Permutation permutation, int rank)
{
    if (permutation.rank != rank)
        return false;
    AxisSet seen = 0;
    for (int i = 0; i < rank; i++)
        if (permutation.axes[i] >= 0 && permutation.axes[i] < rank)
            seen |= 1U << permutation.axes[i];
    return seen == axis_range(0, rank);
}

static bool moves_only_unit_axes(Shape shape, Permutation permutation)
{
    int previous = -1;
    for (int i = 0; i < permutation.rank; i++) {
        int axis = permutation.axes[i];
        if (is_unit(shape, axis))
            continue;
        if (axis < previous)
            return false;
        previous = axis;
    }
    return true;
}

Value t_transpose(Graph *g, Value x, Permutation permutation)
{
    if (poisoned(g))
        return poison(g);
    if (!is_permutation_of(permutation, x->shape.rank))
        return t_fail(g, "the permutation must name each of the input's %d axes once",
                      x->shape.rank);
    if (x->primitive == T_TRANSPOSE) {
        permutation = permutation_compose(x->attributes.permutation, permutation);
        x = x->operands[0];
    }
    Shape shape = shape_permute(x->shape, permutation);
    if (moves_only_unit_axes(x->shape, permutation))
        return t_reshape(g, x, shape);
    if (x->primitive == T_BROADCAST)
        return t_broadcast(g, t_transpose(g, x->operands[0], permutation), shape);
    return build_view(g, T_TRANSPOSE, x, shape, (Attributes){.permutation = permutation});
}

Value t_broadcast(Graph *g, Value x, Shape shape)
{
    if (!check_shape(g, shape))
        return poison(g);
    x = align_with(g, x, shape);
    if (poisoned(g) || shape_equal(x->shape, shape))
        return x;
    if (x->primitive == T_BROADCAST)
        x = x->operands[0];
    return build_view(g, T_BROADCAST, x, shape, (Attributes){0});
}

static bool is_whole(const Slice *slice, Shape from, Shape to)
{
    for (int axis = 0; axis < to.rank; axis++)
        if (!dim_is(slice->starts[axis], 0) || !dim_is(slice->steps[axis], 1))
            return false;
    return shape_equal(from, to);
}

/* If x is a slice: its operand, with `slice` changed to match. Otherwise NULL. */
static Value enter_slice(Value x, Slice *slice)
{
    if (x->primitive != T_SLICE)
        return NULL;
    const Slice *inner = x->attributes.slice;
    Slice merged = *slice;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        merged.starts[axis] =
            dim_accumulate(inner->starts[axis], dim_mul(slice->starts[axis], inner->steps[axis]));
        if (__builtin_mul_overflow(slice->steps[axis].constant, inner->steps[axis].constant,
                                   &(int64_t){0}))
            return NULL;
        merged.steps[axis] = dim_mul(slice->steps[axis], inner->steps[axis]);
        merged.steps[axis] = dim_alias("step", merged.steps[axis]);
    }
    *slice = merged;
    return x->operands[0];
}

/* If x is a concat and one part holds the whole slice: that part, likewise. */
static Value enter_part(Value x, Slice *slice, Shape shape)
{
    int axis = x->attributes.axis;
    if (x->primitive != T_CONCAT || !dim_is(slice->steps[axis], 1))
        return NULL;
    Dim start = slice->starts[axis];
    for (int i = 0; i < x->operand_count && dim_proves_at_most(dim(0), start); i++) {
        Dim extent = x->operands[i]->shape.dims[axis];
        if (dim_proves_at_most(dim_add(start, shape.dims[axis]), extent)) {
            slice->starts[axis] = start;
            return x->operands[i];
        }
        start = dim_sub(start, extent);
    }
    return NULL;
}

static Value slice_broadcast(Graph *g, Value x, Slice slice, Shape shape)
{
    Shape inner = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (is_unit(x->shape, axis)) {
            inner.dims[axis] = dim(1);
            slice.starts[axis] = dim(0);
        }
    }
    return t_broadcast(g, t_slice(g, x, &slice, inner), shape);
}

/* A slice that is valid only after a run-time check can merge with others into a constant one,
 * which would be folded out of bounds before that check could fail. */
static bool is_plainly_outside(const Slice *slice, Shape from, Shape to)
{
    if (!shape_is_constant(to) || shape_is_empty(to))
        return false;
    for (int axis = 0; axis < to.rank; axis++) {
        Dim first = slice->starts[axis], extent = from.dims[axis];
        Dim last = dim_madd(dim_offset(to.dims[axis], -1), slice->steps[axis], first);
        if (dim_is_constant(first) && dim_is_constant(last) && dim_is_constant(extent) &&
            (dim_min(first, last).constant < 0 || dim_max(first, last).constant >= extent.constant))
            return true;
    }
    return false;
}

Value t_slice(Graph *g, Value x, const Slice *slice, Shape shape)
{
    if (!check_shape(g, shape))
        return poison(g);
    ASSERT(shape.rank == x->shape.rank);
    Slice own = *slice;
    for (Value inner = x; inner;) {
        x = inner;
        for (int axis = 0; axis < shape.rank; axis++)
            if (dim_range(shape.dims[axis]).max <= 1)
                own.steps[axis] = dim(1);
        if (is_whole(&own, x->shape, shape))
            return x;
        inner = x->primitive == T_CONCAT ? enter_part(x, &own, shape) : enter_slice(x, &own);
    }
    if (is_plainly_outside(&own, x->shape, shape))
        return t_fail(g, "a slice reaches outside its tensor, of shape %s",
                      shape_string(g->arena, x->shape));
    if (x->primitive == T_BROADCAST)
        return slice_broadcast(g, x->operands[0], own, shape);
    return build_view(g, T_SLICE, x, shape, (Attributes){.slice = &own});
}

Value relabel(Graph *g, Value x, Shape shape)
{
    Slice slice = slice_of_all();
    return t_slice(g, x, &slice, shape);
}

Value t_slice_axis(Graph *g, Value x, int axis, Dim start, Dim count, int64_t step)
{
    if (!check_axis(g, x, axis))
        return poison(g);
    Slice slice = slice_of_all();
    slice.starts[axis] = start;
    slice.steps[axis] = dim(step);
    return t_slice(g, x, &slice, shape_with(x->shape, axis, count));
}

Value t_pick(Graph *g, Value x, int axis, Dim index)
{
    if (!check_axis(g, x, axis))
        return poison(g);
    return t_reshape(g, t_slice_axis(g, x, axis, index, dim(1), 1), shape_remove(x->shape, axis));
}

Value t_move_axis(Graph *g, Value x, int from, int to)
{
    if (!check_axis(g, x, from) || !check_axis(g, x, to))
        return poison(g);
    return t_transpose(g, x, permutation_move(x->shape.rank, from, to));
}

Value t_insert_axis(Graph *g, Value x, int axis)
{
    if (poisoned(g) || (axis != x->shape.rank && !check_axis(g, x, axis)))
        return poison(g);
    return t_reshape(g, x, shape_insert(x->shape, axis, dim(1)));
}

Value t_with_rank(Graph *g, Value x, int rank)
{
    if (poisoned(g))
        return poison(g);
    Shape shape = x->shape;
    while (shape.rank < rank && shape.rank <= MAX_RANK)
        shape = shape_insert(shape, 0, dim(1));
    return t_reshape(g, x, shape);
}

Value t_behind_views(Value v)
{
    while (primitive_class(v->primitive) == VIEW)
        v = v->operands[0];
    return v;
}

Shape broadcast_position(Value operand, Shape position)
{
    position = shape_part(position, position.rank - operand->shape.rank, position.rank);
    for (int i = 0; i < position.rank; i++)
        if (dim_is(operand->shape.dims[i], 1))
            position.dims[i] = dim(0);
    return position;
}

Shape position_behind_slice(const Slice *slice, Shape position)
{
    for (int i = 0; i < position.rank; i++)
        position.dims[i] = dim_madd(position.dims[i], slice->steps[i], slice->starts[i]);
    return position;
}

Shape t_position_in_operand(Value view, Shape position)
{
    if (view->primitive == T_RESHAPE)
        return shape_reposition(view->shape, view->operands[0]->shape, position);
    if (view->primitive == T_TRANSPOSE)
        return shape_permute(position, permutation_invert(view->attributes.permutation));
    if (view->primitive == T_BROADCAST)
        return broadcast_position(view->operands[0], position);
    return position_behind_slice(view->attributes.slice, position);
}
