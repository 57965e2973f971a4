/*
 * Raises spelled-out LayerNorm and RMSNorm: y / sqrt(mean(y * y) + epsilon), where y may be
 * x - mean(x). The scale and the bias that follow stay elementwise.
 */
#include "passes/rewrite.h"

/* The sum of which v is the mean, or NULL. */
static Value match_mean(Graph *g, Value v)
{
    if (!is_op(v, OP_DIV) && !is_op(v, OP_MUL))
        return NULL;
    Value sum = v->operands[0], by = v->operands[1];
    if (sum->primitive != T_REDUCE || sum->attributes.op != OP_ADD)
        return NULL;
    Dim terms = shape_count_along(sum->operands[0]->shape, sum->attributes.axes);
    Value count = t_cast(g, t_dim(g, terms), v->type);
    Value expected = is_op(v, OP_DIV) ? count : t_div(g, t_number(g, v->type, 1), count);
    return by == expected ? sum : NULL;
}

/* If v is 1 / sqrt(x), returns x; otherwise NULL. */
static Value match_inverse_root(Value v)
{
    Value x;
    if (is_op(v, OP_DIV) && t_is_number(v->operands[0], 1) && is_op(v->operands[1], OP_SQRT))
        return v->operands[1]->operands[0];
    return match_with_number(v, OP_POW, -0.5, &x) ? x : NULL;
}

/* If v is *y / sqrt(x), returns x; otherwise NULL. */
static Value match_division_by_root(Value v, Value *y)
{
    if (is_op(v, OP_DIV) && is_op(v->operands[1], OP_SQRT)) {
        *y = v->operands[0];
        return v->operands[1]->operands[0];
    }
    for (int i = 0; i < 2 && is_op(v, OP_MUL); i++) {
        Value x = match_inverse_root(v->operands[i]);
        *y = v->operands[1 - i];
        if (x)
            return x;
    }
    return NULL;
}

static bool is_square_of(Value v, Value y)
{
    return is_op(v, OP_MUL) && v->operands[0] == y && v->operands[1] == y;
}

static bool is_centered(Graph *g, Value y, AxisSet axes)
{
    Value sum = is_op(y, OP_SUB) ? match_mean(g, y->operands[1]) : NULL;
    return sum && sum->operands[0] == y->operands[0] && sum->attributes.axes == axes;
}

/* Moves the axes to the end and merges them, normalizes, and puts them back. */
static Value normalize_axes(Graph *g, Value x, AxisSet axes, double epsilon, bool centered)
{
    Permutation order = {0};
    permutation_append(&order, axis_range(0, x->shape.rank) & ~axes);
    int kept = order.rank;
    permutation_append(&order, axes);

    Value moved = t_transpose(g, x, order);
    Shape rows = shape_part(moved->shape, 0, kept);
    shape_push(&rows, shape_count_along(x->shape, axes));
    Value normalized = t_normalize(g, t_reshape(g, moved, rows), epsilon, centered);
    return t_transpose(g, t_reshape(g, normalized, moved->shape), permutation_invert(order));
}

static Value raise_one(Rewriter *r, Value v)
{
    Value y = NULL;
    Value variance = is_wide_float(v->type) ? match_division_by_root(v, &y) : NULL;
    if (!variance)
        return v;
    double epsilon = 0;
    if (is_op(variance, OP_ADD) && match_number(variance->operands[1], &epsilon))
        variance = variance->operands[0];
    Value sum = match_mean(r->g, variance);
    if (!sum || !is_square_of(sum->operands[0], y))
        return v;
    AxisSet axes = sum->attributes.axes;
    bool centered = is_centered(r->g, y, axes);
    return normalize_axes(r->g, centered ? y->operands[0] : y, axes, epsilon, centered);
}

Graph *raise_normalize(const Graph *g)
{
    return rewrite(g, raise_one);
}
