#include "frontend/formulas.h"

#include "support/integers.h"

Value number_like(Graph *g, Value x, double value)
{
    return t_number(g, x->type, value);
}

Value dim_like(Graph *g, Value x, Dim value)
{
    return t_cast(g, t_dim(g, value), x->type);
}

Value zeros_of(Graph *g, Type type, Shape shape)
{
    return t_fill(g, type, scalar_of(type, 0), shape);
}

Value held(Graph *g, Value x)
{
    return t_cast(g, x, held_type(x->type));
}

Value rounded_as_declared(Graph *g, Value x)
{
    return t_cast(g, x, declared_type(x->type));
}

Value clamped(Graph *g, Value x, double least, double most)
{
    Value raised = t_binary(g, OP_MAX, x, number_like(g, x, least));
    return t_binary(g, OP_MIN, raised, number_like(g, x, most));
}

Value saturated_to(Graph *g, Value x, Type type)
{
    double largest = type_largest(type);
    return t_cast(g, clamped(g, as_real(g, x), -largest, largest), type);
}

Value as_real(Graph *g, Value x)
{
    return x->type == TYPE_F64 ? x : t_cast(g, x, TYPE_F32);
}

Value is_below(Graph *g, Value x, double limit)
{
    return t_binary(g, OP_LESS, x, number_like(g, x, limit));
}

Value is_above(Graph *g, Value x, double limit)
{
    return t_binary(g, OP_LESS, number_like(g, x, limit), x);
}

Value plus(Graph *g, Value x, double amount)
{
    return t_add(g, x, number_like(g, x, amount));
}

Value scaled(Graph *g, Value x, double factor)
{
    return factor == 1 ? x : t_mul(g, x, number_like(g, x, factor));
}

/* Sums the high and the low 32 bits apart, so that neither sum wraps, and then does a long
 * division: the remainder of the high digit goes in front of the low one. */
static Value mean_of_64_bits(Graph *g, Value x, AxisSet axes, Dim count)
{
    Value n = dim_like(g, x, count), bits = number_like(g, x, 32);
    Value mask = number_like(g, x, UINT32_MAX);
    Value high = t_reduce(g, OP_ADD, t_binary(g, OP_SHIFT_RIGHT, x, bits), axes);
    Value low = t_reduce(g, OP_ADD, t_binary(g, OP_AND, x, mask), axes);
    high = t_add(g, high, t_binary(g, OP_SHIFT_RIGHT, low, bits));
    Value left = floored_remainder(g, high, n);
    low = t_add(g, t_binary(g, OP_SHIFT_LEFT, left, bits), t_binary(g, OP_AND, low, mask));
    Value high_digit = t_binary(g, OP_SHIFT_LEFT, t_div(g, t_sub(g, high, left), n), bits);
    Value floored = t_add(g, high_digit, t_div(g, low, n));
    Value has_fraction = is_above(g, t_binary(g, OP_REM, low, n), 0);
    Value rounds_up = t_binary(g, OP_AND, is_below(g, high, 0), has_fraction);
    return t_add(g, floored, t_cast(g, rounds_up, x->type));
}

Value mean_over(Graph *g, Value x, AxisSet axes)
{
    Dim count = dim(1);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axes >> axis & 1)
            count = dim_mul(count, x->shape.dims[axis]);
    bool is_integer = type_is_integer(x->type);
    /* Dims skip this: the sum of a few sizes cannot overflow, and so their mean stays a Dim. */
    if (is_integer && type_bits(x->type) == 64 && x->primitive != T_DIMS)
        return mean_of_64_bits(g, x, axes, count);
    Value sum = t_reduce(g, OP_ADD, is_integer ? t_cast(g, x, TYPE_I64) : x, axes);
    return t_cast(g, t_div(g, sum, dim_like(g, sum, count)), x->type);
}

/* max(x, 0) + log(1 + exp(-|x|)) */
Value softplus(Graph *g, Value x)
{
    Value small = t_unary(g, OP_EXP, t_unary(g, OP_NEG, t_unary(g, OP_ABS, x)));
    Value large = t_binary(g, OP_MAX, x, number_like(g, x, 0));
    return t_add(g, large, t_unary(g, OP_LOG1P, small));
}

Value positions_along(Graph *g, Shape shape, int axis)
{
    Shape line = shape_with(shape_filled(shape.rank, dim(1)), axis, shape.dims[axis]);
    return t_reshape(g, t_iota(g, shape.dims[axis]), line);
}

Value flattened(Graph *g, Value x)
{
    return t_reshape(g, x, SHAPE(shape_count(x->shape)));
}

Value reversed(Graph *g, Value x, int axis)
{
    Dim extent = x->shape.dims[axis];
    return t_slice_axis(g, x, axis, dim_offset(extent, -1), extent, -1);
}

Value without_axes(Graph *g, Value x, AxisSet axes)
{
    Shape shape = SCALAR_SHAPE;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (!(axes >> axis & 1))
            shape_push(&shape, x->shape.dims[axis]);
    return t_reshape(g, x, shape);
}

Value floored_remainder(Graph *g, Value x, Value y)
{
    Value rest = t_binary(g, OP_REM, x, y);
    if (type_class(x->type) == CLASS_UNSIGNED)
        return rest;
    Value zero = number_like(g, x, 0), is_negative = is_below(g, y, 0);
    Value signs_differ = t_binary(g, OP_XOR, is_below(g, rest, 0), is_negative);
    Value is_zero = t_binary(g, OP_EQUAL, rest, zero);
    /* In this form, a Dim whose sign is provable folds to the plain remainder. */
    Value moves = t_binary(g, OP_AND, signs_differ, t_unary(g, OP_NOT, is_zero));
    Value moved = t_select(g, moves, t_add(g, rest, y), rest);
    if (!type_is_float(x->type))
        return moved;
    return t_select(g, is_zero, t_select(g, is_negative, number_like(g, x, -0.0), zero), moved);
}

/* The maximum adds exactly 1 to the sum. That 1 is kept apart, so it cannot absorb the small
 * terms. */
Value log_softmax(Graph *g, Value x, int axis)
{
    AxisSet axes = axis_range(axis, axis + 1);
    /* The sums take maximum - x, so that x - maximum has one reader and need not be stored. */
    Value maximum = t_reduce(g, OP_MAX, x, axes), below = t_sub(g, maximum, x);
    Value zero = number_like(g, x, 0), is_maximum = t_binary(g, OP_EQUAL, below, zero);
    Value maxima = t_reduce(g, OP_ADD, t_cast(g, is_maximum, x->type), axes);
    Value weights = t_unary(g, OP_EXP, t_unary(g, OP_NEG, below));
    Value rest = t_reduce(g, OP_ADD, t_select(g, is_maximum, zero, weights), axes);
    Value beyond_one = t_add(g, rest, t_sub(g, maxima, number_like(g, x, 1)));
    return t_sub(g, t_sub(g, x, maximum), t_unary(g, OP_LOG1P, beyond_one));
}

Range up_to(Dim limit)
{
    return (Range){0, smaller(dim_range(limit).max, DIM_LIMIT)};
}

Dim whole_quotient(Graph *g, Dim total, Dim part, const char *what)
{
    Dim quotient = dim_div(total, part);
    t_require_equal(g, total, dim_mul(quotient, part), what);
    return quotient;
}

Value checked_indices(Graph *g, Value indices, Dim extent)
{
    return t_cast(g, t_check_index(g, indices, extent), TYPE_I64);
}

Value checked_from_front(Graph *g, Value indices, Dim extent)
{
    indices = t_cast(g, indices, TYPE_I64);
    return checked_indices(g, t_select(g, is_below(g, indices, 0), t_dim(g, extent), indices),
                           extent);
}

Value offsets_at(Graph *g, Shape shape, const Value *positions, int count)
{
    Value offsets = positions[0];
    for (int axis = 1; axis < count; axis++)
        offsets = t_add(g, t_mul(g, offsets, t_dim(g, shape.dims[axis])), positions[axis]);
    return offsets;
}

Value gather_at(Graph *g, Value x, const Value *positions, int count)
{
    Value offsets = offsets_at(g, x->shape, positions, count);
    Shape rows = shape_insert(shape_part(x->shape, count, x->shape.rank), 0,
                              shape_count(shape_part(x->shape, 0, count)));
    return t_gather(g, t_reshape(g, x, rows), offsets, 0);
}
