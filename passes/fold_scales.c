/*
 * Folds constant arithmetic on the channels of a convolution or a matrix product into its weights
 * and one bias. BatchNorm is the main case: (x * w + b - mean) * s + c -> x * (w * s) + b'.
 * Both keep their output channels on the last axis of the weights, so one rule serves both.
 */
#include "ir/evaluate/evaluate.h"
#include "passes/rewrite.h"

#include <math.h>

typedef struct Affine {
    Value anchor;
    Value bias; /* Or NULL. */
} Affine;

static bool has_known_weights(Value v)
{
    return (v->primitive == T_CONV || v->primitive == T_MATMUL) && v->operands[1]->is_known;
}

static bool is_per_channel(Value constant)
{
    return constant->is_known &&
           dim_equal(shape_count(constant->shape), shape_last(constant->shape));
}

static bool has_per_channel_operand(Value v, ScalarOp op)
{
    return is_op(v, op) && is_per_channel(v->operands[1]) &&
           shape_equal(v->operands[0]->shape, v->shape);
}

static bool match_affine(const Rewriter *r, Value v, Affine *affine)
{
    bool has_bias = has_per_channel_operand(v, OP_ADD);
    *affine = has_bias ? (Affine){v->operands[0], v->operands[1]} : (Affine){v, NULL};
    return has_known_weights(affine->anchor) && is_single_use(r, v) &&
           is_single_use(r, affine->anchor);
}

/* Whether something else reads these large weights too, as a gather does tied embeddings. */
static bool are_shared(const Rewriter *r, Value weights)
{
    if (constant_count(weights->shape) <= MAX_SMALL_ELEMENTS)
        return false;
    while (is_single_use(r, weights) &&
           (weights->primitive == T_RESHAPE || weights->primitive == T_TRANSPOSE))
        weights = weights->operands[0];
    return !is_single_use(r, weights);
}

/* Scaled f16 weights would need a second rounding, or f32 storage, and shared ones a second copy.
 */
static bool can_scale_weights(const Rewriter *r, Value anchor)
{
    Value weights = anchor->operands[1];
    return !type_is_half(t_source_type(weights)) && !are_shared(r, weights);
}

/* An infinite factor does not distribute over a sum, and a huge or tiny one may overflow in it. */
static bool is_tame_factor(double factor, void *may_vanish)
{
    const double limit = 0x1p40;
    return fabs(factor) <= limit && (fabs(factor) >= 1 / limit || *(bool *)may_vanish);
}

static bool is_tame(const Graph *g, Value scale, ScalarOp op)
{
    /* Trained BatchNorms have dead channels, whose tiny scales may safely underflow. */
    bool may_vanish = op == OP_MUL && scale->shape.rank > 0;
    return evaluate_all(g, scale, is_tame_factor, &may_vanish);
}

static Value with_weights(Graph *g, Value anchor, Value x, ScalarOp op, Value scale)
{
    return t_rebuild(g, anchor, (Value[]){x, t_binary(g, op, anchor->operands[1], scale)});
}

static Value fold_scale(Rewriter *r, Value v, Affine affine)
{
    Graph *g = r->g;
    ScalarOp op = v->attributes.op;
    Value scale = v->operands[1];
    if (!can_scale_weights(r, affine.anchor) || !is_tame(g, scale, op))
        return v;
    Value anchor = with_weights(g, affine.anchor, affine.anchor->operands[0], op, scale);
    return affine.bias ? t_add(g, anchor, t_binary(g, op, affine.bias, scale)) : anchor;
}

static Value fold_shift(Graph *g, Value v, Affine affine)
{
    Value shift = is_op(v, OP_SUB) ? t_unary(g, OP_NEG, v->operands[1]) : v->operands[1];
    return t_add(g, affine.anchor, affine.bias ? t_add(g, affine.bias, shift) : shift);
}

/* (x * number) * w -> x * (w * number) */
static Value fold_input_scale(Rewriter *r, Value anchor)
{
    Value scaled = anchor->operands[0];
    if ((!is_op(scaled, OP_MUL) && !is_op(scaled, OP_DIV)) || !is_single_use(r, scaled))
        return anchor;
    ScalarOp op = scaled->attributes.op;
    Value scale = scaled->operands[1];
    if (!scale->is_known || scale->shape.rank > 0 || !is_tame(r->g, scale, op))
        return anchor;
    return with_weights(r->g, anchor, scaled->operands[0], op, scale);
}

static Value fold(Rewriter *r, Value v)
{
    if (!is_wide_float(v->type) || v->is_known)
        return v;
    if (has_known_weights(v))
        return can_scale_weights(r, v) ? fold_input_scale(r, v) : v;
    bool scales = has_per_channel_operand(v, OP_MUL) || has_per_channel_operand(v, OP_DIV);
    bool shifts = has_per_channel_operand(v, OP_ADD) || has_per_channel_operand(v, OP_SUB);
    Affine affine;
    if ((!scales && !shifts) || !match_affine(r, v->operands[0], &affine))
        return v;
    return scales ? fold_scale(r, v, affine) : fold_shift(r->g, v, affine);
}

Graph *fold_scales(const Graph *g)
{
    return rewrite(g, fold);
}
