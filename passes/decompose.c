#include "passes/decompose.h"

typedef struct Rows {
    Graph *g;
    AxisSet axes;
    Reducer reduce;
    Dim length;
    Dim groups; /* Of the last axis, each of which is a row too; 0 if that axis has none. */
} Rows;

/* The rows' sums, in a shape that broadcasts to x. */
static Value sum(const Rows *rows, Value x)
{
    Graph *g = rows->g;
    Value sums = rows->reduce(g, OP_ADD, x, rows->axes);
    if (dim_is(rows->groups, 0))
        return sums;
    Shape grouped =
        SHAPE(x->shape.dims[0], rows->groups, dim_div(shape_last(x->shape), rows->groups));
    Value totals = t_reduce(g, OP_ADD, t_reshape(g, sums, grouped), axis_range(2, 3));
    return t_reshape(g, t_broadcast(g, totals, grouped), sums->shape);
}

static Value average(const Rows *rows, Value x)
{
    Graph *g = rows->g;
    return t_div(g, sum(rows, x), t_cast(g, t_dim(g, rows->length), x->type));
}

/* x / divisor, with one division for each row. */
static Value over(Graph *g, Value x, Value divisor)
{
    return t_mul(g, x, t_div(g, t_number(g, x->type, 1), divisor));
}

static Value softmax(const Rows *rows, Value x)
{
    Graph *g = rows->g;
    Value weights = t_unary(g, OP_EXP, t_sub(g, x, rows->reduce(g, OP_MAX, x, rows->axes)));
    return over(g, weights, sum(rows, weights));
}

/* The variance takes mean - x, so that x - mean has one reader and need not be stored. */
static Value normalize(const Rows *rows, const Attributes *attributes, Value x)
{
    Graph *g = rows->g;
    Value mean = attributes->centered ? average(rows, x) : NULL;
    Value deviation = mean ? t_sub(g, mean, x) : x;
    Value variance = average(rows, t_mul(g, deviation, deviation));
    variance = t_add(g, variance, t_number(g, x->type, attributes->epsilon));
    return over(g, mean ? t_sub(g, x, mean) : x, t_unary(g, OP_SQRT, variance));
}

Value decompose_rows(Graph *g, Value like, Value x, int axis, Reducer reduce)
{
    Rows rows = {g, 1U << axis, reduce, shape_last(like->shape)};
    return like->primitive == T_SOFTMAX ? softmax(&rows, x)
                                        : normalize(&rows, &like->attributes, x);
}

Value decompose_group_norm(Graph *g, Value like, Value x, Dim groups)
{
    Rows rows = {g, axis_range(1, x->shape.rank - 1), t_reduce, shape_last(like->shape), groups};
    return normalize(&rows, &like->attributes, x);
}
