/* The builders of reductions, matmuls, convolutions, pools, and the operators along the last
 * axis. */
#include "ir/tensor/internal.h"

static Value build_unary(Graph *g, Primitive primitive, Value x, Shape shape, Attributes attributes)
{
    return build(g, (Node){primitive, x->type, shape, 1, &x, .attributes = attributes});
}

static bool check_rank(Graph *g, Value x, int least, const char *what)
{
    if (!poisoned(g) && x->shape.rank < least)
        t_fail(g, "%s must have at least %d %s, but has the shape %s", what, least,
               least == 1 ? "axis" : "axes", shape_string(g->arena, x->shape));
    return !poisoned(g);
}

static bool check_float(Graph *g, Value x)
{
    if (!poisoned(g) && !type_is_float(x->type))
        t_fail(g, "the input must have a floating-point type, but is %s", type_name(x->type));
    return !poisoned(g);
}

static Value relabel_axis(Graph *g, Value x, int axis, Dim extent)
{
    return poisoned(g) ? poison(g) : relabel(g, x, shape_with(x->shape, axis, extent));
}

/* Reductions. */

Value t_reduce(Graph *g, ScalarOp op, Value x, AxisSet axes)
{
    if (poisoned(g) || !check_accepts(g, op, x->type))
        return poison(g);
    if (axes >> x->shape.rank)
        return t_fail(g, "a tensor of shape %s lacks an axis that is to be reduced",
                      shape_string(g->arena, x->shape));
    Shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (dim_is(shape.dims[axis], 1))
            axes &= ~(1U << axis);
        if (axes >> axis & 1)
            shape.dims[axis] = dim(1);
    }
    if (!axes)
        return x;
    if (shape_is_empty(x->shape))
        return t_fill(g, x->type, scalar_identity(op, x->type), shape);
    return build_unary(g, T_REDUCE, x, shape, (Attributes){.op = op, .axes = axes});
}

Value t_arg_reduce(Graph *g, ScalarOp op, Value x, int axis, bool last_wins)
{
    if (!check_axis(g, x, axis) || !check_accepts(g, op, x->type))
        return poison(g);
    Shape shape = shape_with(x->shape, axis, dim(1));
    if (dim_range(x->shape.dims[axis]).max <= 1)
        return t_fill(g, TYPE_I64, (Scalar){0}, shape);
    return build(g, (Node){T_ARG_REDUCE, TYPE_I64, shape, 1, &x,
                           .attributes = {.op = op, .axis = axis, .last_wins = last_wins}});
}

Value t_cumulate(Graph *g, ScalarOp op, Value x, int axis)
{
    if (!check_axis(g, x, axis) || !check_accepts(g, op, x->type))
        return poison(g);
    if (dim_is(x->shape.dims[axis], 1))
        return x;
    return build_unary(g, T_CUMULATE, x, x->shape, (Attributes){.op = op, .axis = axis});
}

/* Products. */

static Shape batch_of(Value x)
{
    return shape_part(x->shape, 0, x->shape.rank - 2);
}

static Dim rows_of(Value x)
{
    return x->shape.dims[x->shape.rank - 2];
}

static Dim columns_of(Value x)
{
    return shape_last(x->shape);
}

static Shape matrices(Shape batch, Dim rows, Dim columns)
{
    return shape_join(batch, SHAPE(rows, columns));
}

/* x as matrices of exactly these extents, with batch axes that are those of `batch` or 1. */
static Value as_matrices(Graph *g, Value x, Shape batch, Dim rows, Dim columns)
{
    x = relabel(g, x, matrices(batch_of(x), rows, columns));
    return align_with(g, x, matrices(batch, rows, columns));
}

bool is_integer_product(Value v)
{
    return (v->primitive == T_MATMUL || v->primitive == T_CONV) && v->operand_count == 4;
}

/* The operands of a matmul or a conv, and for an integer one their zero points. */
typedef struct Factors {
    Value operands[4];
    int count;
} Factors;

static bool check_factors(Graph *g, const Factors *factors)
{
    const Value *operands = factors->operands;
    if (factors->count == 2)
        return check_same_type(g, operands[0], operands[1]) &&
               check_accepts(g, OP_MUL, operands[0]->type);
    for (int i = 0; i < 2 && check_same_type(g, operands[i], operands[i + 2]); i++)
        if (!type_is_integer(operands[i]->type) || type_bytes(operands[i]->type) > 1)
            t_fail(g, "a factor must hold integers of at most 8 bits, but is %s",
                   type_name(operands[i]->type));
    return !poisoned(g);
}

static Type sum_type(const Factors *factors)
{
    return factors->count == 2 ? factors->operands[0]->type : TYPE_I32;
}

/* Gives factor i its final form, and aligns its zero point, which must not vary along `summed`. */
static void set_factor(Graph *g, Factors *factors, int i, Value factor, AxisSet summed)
{
    factors->operands[i] = factor;
    Value *zero = &factors->operands[i + 2];
    if (factors->count == 2 || poisoned(g) || (*zero)->shape.rank == 0)
        return;
    Shape shape = factor->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = summed >> axis & 1 ? dim(1) : shape.dims[axis];
    Scalar uniform;
    *zero = align_with(g, *zero, shape);
    if (t_as_scalar(*zero, &uniform))
        *zero = t_scalar(g, factor->type, uniform);
    else if (dim_is(shape_count((*zero)->shape), 1))
        *zero = t_reshape(g, *zero, SCALAR_SHAPE);
}

static Value build_matmul(Graph *g, Factors factors)
{
    Value x = factors.operands[0], y = factors.operands[1];
    if (!check_factors(g, &factors) || !check_rank(g, x, 2, "a factor") ||
        !check_rank(g, y, 2, "a factor"))
        return poison(g);
    Dim m = rows_of(x), n = columns_of(y);
    Dim k = t_require_equal(g, columns_of(x), rows_of(y),
                            "the columns of the first matrix and the rows of the second");
    Shape batch = t_broadcast_shapes(g, batch_of(x), batch_of(y)), shape = matrices(batch, m, n);
    Type type = sum_type(&factors);
    if (dim_is(k, 0))
        return t_fill(g, type, scalar_of(type, 0), shape);
    set_factor(g, &factors, 0, as_matrices(g, x, batch, m, k), 2U << batch.rank);
    set_factor(g, &factors, 1, as_matrices(g, y, batch, k, n), 1U << batch.rank);
    return build(g, (Node){T_MATMUL, type, shape, factors.count, .operands = factors.operands});
}

Value t_matmul(Graph *g, Value x, Value y)
{
    return build_matmul(g, (Factors){{x, y}, 2});
}

Value t_integer_matmul(Graph *g, Value x, Value y, Value x_zero, Value y_zero)
{
    return build_matmul(g, (Factors){{x, y, x_zero, y_zero}, 4});
}

/* Windows. */

static bool check_window(Graph *g, Value x, const Window *window)
{
    if (window->rank < 0 || window->rank > MAX_SPATIAL_RANK)
        t_fail(g, "a window may have at most %d axes", MAX_SPATIAL_RANK);
    if (!poisoned(g) && x->shape.rank != window->rank + 2)
        t_fail(g, "a window with %d axes needs an input with %d, but it has %d", window->rank,
               window->rank + 2, x->shape.rank);
    for (int axis = 0; axis < window->rank && !poisoned(g); axis++) {
        if (window->stride[axis] < 1 || window->dilation[axis] < 1 ||
            dim_range(window->size[axis]).max < 1)
            t_fail(g, "a window's size, stride and dilation must be at least 1");
        if (dim_range(window->output[axis]).max < 0)
            t_fail(g, "the window is larger than the padded input");
    }
    return !poisoned(g);
}

static Shape window_shape(Value x, const Window *window, Dim channels)
{
    Shape shape = shape_with(x->shape, window->rank + 1, channels);
    for (int axis = 0; axis < window->rank; axis++)
        shape.dims[axis + 1] = window->output[axis];
    return shape;
}

static Value build_conv(Graph *g, Factors factors, const Window *window, int groups)
{
    Value x = factors.operands[0], filter = factors.operands[1];
    if (!check_factors(g, &factors) || !check_window(g, x, window))
        return poison(g);
    if (filter->shape.rank != x->shape.rank)
        return t_fail(g, "the input and the filter must have as many axes, but have %d and %d",
                      x->shape.rank, filter->shape.rank);
    if (groups < 1)
        return t_fail(g, "the number of groups must be at least 1, but is %d", groups);

    Window own = *window;
    Shape wanted = filter->shape;
    for (int axis = 0; axis < own.rank; axis++)
        own.size[axis] = wanted.dims[axis] = t_require_equal(
            g, wanted.dims[axis], own.size[axis], "the sizes of the filter and the window");
    Dim *inputs = &wanted.dims[own.rank], *outputs = &wanted.dims[own.rank + 1];
    Dim channels = t_require_equal(g, dim_scale(*inputs, groups), shape_last(x->shape),
                                   "the channels of the filter and the input");
    *inputs = dim_div(channels, dim(groups));
    t_require_equal(g, dim_mod(*outputs, dim(groups)), dim(0),
                    "the output channels left over from the groups and zero");

    Type type = sum_type(&factors);
    Shape shape = window_shape(x, &own, *outputs);
    if (shape_is_empty(wanted))
        return t_fill(g, type, scalar_of(type, 0), shape);
    set_factor(g, &factors, 0, relabel_axis(g, x, own.rank + 1, dim_scale(*inputs, groups)),
               axis_range(0, shape.rank));
    set_factor(g, &factors, 1, relabel(g, filter, wanted), axis_range(0, shape.rank - 1));
    return build(g, (Node){T_CONV, type, shape, factors.count, factors.operands,
                           .attributes = {.number = groups, .window = &own}});
}

Value t_conv(Graph *g, Value x, Value filter, const Window *window, int groups)
{
    return build_conv(g, (Factors){{x, filter}, 2}, window, groups);
}

Value t_integer_conv(Graph *g, Value x, Value filter, Value x_zero, Value filter_zero,
                     const Window *window, int groups)
{
    return build_conv(g, (Factors){{x, filter, x_zero, filter_zero}, 4}, window, groups);
}

Value t_pool(Graph *g, ScalarOp op, Value x, const Window *window)
{
    if (poisoned(g) || !check_accepts(g, op, x->type) || !check_window(g, x, window))
        return poison(g);
    return build_unary(g, T_POOL, x, window_shape(x, window, shape_last(x->shape)),
                       (Attributes){.op = op, .window = window});
}

/* Along the last axis. */

Value t_softmax(Graph *g, Value x)
{
    if (!check_float(g, x) || !check_rank(g, x, 1, "the input"))
        return poison(g);
    return build_unary(g, T_SOFTMAX, x, x->shape, (Attributes){0});
}

Value t_normalize(Graph *g, Value x, double epsilon, bool centered)
{
    if (!check_float(g, x) || !check_rank(g, x, 1, "the input"))
        return poison(g);
    return build_unary(g, T_NORMALIZE, x, x->shape,
                       (Attributes){.epsilon = epsilon, .centered = centered});
}

static Value as_whole_batch(Graph *g, Value x, Shape batch, Dim rows, Dim columns)
{
    return t_broadcast(g, as_matrices(g, x, batch, rows, columns), matrices(batch, rows, columns));
}

Value t_attention(Graph *g, Value query, Value key, Value value, Value bias, bool zero_nan)
{
    if (!check_float(g, query) || !check_same_type(g, query, key) ||
        !check_same_type(g, query, value) || (bias && !check_same_type(g, query, bias)) ||
        !check_rank(g, query, 2, "the query") || !check_rank(g, key, 2, "the key") ||
        !check_rank(g, value, 2, "the value"))
        return poison(g);
    Dim m = rows_of(query), e = columns_of(value);
    Dim d = t_require_equal(g, columns_of(query), rows_of(key), "the query's and the key's depths");
    Dim n = t_require_equal(g, columns_of(key), rows_of(value), "the numbers of keys and values");
    Shape batch = t_broadcast_shapes(g, batch_of(query), batch_of(key));
    batch = t_broadcast_shapes(g, batch, batch_of(value));

    Type type = query->type;
    Value operands[4];
    operands[0] = as_whole_batch(g, query, batch, m, d);
    operands[1] = as_whole_batch(g, key, batch, d, n);
    operands[2] = as_whole_batch(g, value, batch, n, e);
    if (bias) {
        bias = align_with(g, bias, matrices(batch, m, n));
        operands[3] = bias->primitive == T_BROADCAST ? bias->operands[0] : bias;
    }
    return build(g, (Node){T_ATTENTION, type, matrices(batch, m, e), bias ? 4 : 3, operands,
                           .attributes.zero_nan = zero_nan});
}

Value t_group_heads(Graph *g, Value x, Shape shape, Dim groups, Dim group)
{
    x = t_with_rank(g, x, shape.rank);
    if (dim_is(group, 1) || failed(g->diagnostic))
        return x;
    int heads = shape.rank - 3, rows = heads + 1;
    bool is_per_head = !dim_is(x->shape.dims[heads], 1);
    Shape full = x->shape, grouped = x->shape;
    full.dims[heads] = is_per_head ? shape.dims[heads] : group;
    full.dims[rows] = shape.dims[rows];
    grouped.dims[heads] = is_per_head ? groups : dim(1);
    grouped.dims[rows] = dim_mul(group, shape.dims[rows]);
    return t_reshape(g, t_broadcast(g, x, full), grouped);
}
