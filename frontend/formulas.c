/* The pieces that several operators share; see the end of frontend/node.h. */
#include "frontend/node.h"

Value number_like(Graph *g, Value x, double value)
{
    return t_number(g, x->type, value);
}

Value dim_like(Graph *g, Value x, Dim value)
{
    return t_cast(g, t_dim(g, value), x->type);
}

Value widened(Graph *g, Value x)
{
    return type_is_narrow_float(x->type) ? t_cast(g, x, TYPE_F32) : x;
}

Value clamped(Graph *g, Value x, double least, double most)
{
    Value raised = t_binary(g, OP_MAX, x, number_like(g, x, least));
    return t_binary(g, OP_MIN, raised, number_like(g, x, most));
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

Value scaled(Graph *g, Value x, double factor)
{
    return factor == 1 ? x : t_mul(g, x, number_like(g, x, factor));
}

Value mean_over(Graph *g, Value x, AxisSet axes)
{
    Dim count = dim(1);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axes >> axis & 1)
            count = dim_mul(count, x->shape.dims[axis]);
    Value sum = t_reduce(g, OP_ADD, widened(g, x), axes);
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

Value without_axes(Graph *g, Value x, AxisSet axes)
{
    Shape shape = SCALAR_SHAPE;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (!(axes >> axis & 1))
            shape_push(&shape, x->shape.dims[axis]);
    return t_reshape(g, x, shape);
}

Dim whole_quotient(Graph *g, Dim total, Dim part, const char *what)
{
    Dim quotient = dim_div(total, part);
    t_require_equal(g, total, dim_mul(quotient, part), what);
    return quotient;
}
