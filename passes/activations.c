/* Raises GELU and the sigmoid from the operators in which exporters spell them out. */
#include "passes/rewrite.h"

#include <float.h>
#include <math.h>

/* Whether v equals `wanted` up to the one or two roundings that exporters apply to a constant. */
static bool is_about(Value v, double wanted)
{
    double number, epsilon = v->type == TYPE_F32 ? FLT_EPSILON : DBL_EPSILON;
    return match_number(v, &number) && fabs(number - wanted) <= 2 * epsilon * wanted;
}

/* What f16 and bf16 both make of sqrt(2). */
static const double narrow_root_two = 1.4140625;

/* erf(stretch * x / sqrt(2)). The stretch is 1, unless the constant was rounded to a half. */
static bool is_scaled_erf(Value v, Value x, double *stretch)
{
    if (!is_op(v, OP_ERF))
        return false;
    Value scaled = v->operands[0];
    bool divides = is_op(scaled, OP_DIV);
    if ((!divides && !is_op(scaled, OP_MUL)) || scaled->operands[0] != x)
        return false;
    *stretch = 1;
    if (is_about(scaled->operands[1], divides ? M_SQRT2 : M_SQRT1_2))
        return true;
    *stretch = divides ? M_SQRT2 / narrow_root_two : narrow_root_two / M_SQRT2;
    return t_is_number(scaled->operands[1], divides ? narrow_root_two : narrow_root_two / 2);
}

/* 1 + erf(x / sqrt(2)) */
static bool is_twice_the_gate(Value v, Value x, double *stretch)
{
    Value erf;
    return match_with_number(v, OP_ADD, 1, &erf) && is_scaled_erf(erf, x, stretch);
}

/* (1 + erf) / 2, or erf / 2 + 1 / 2 */
static bool is_gate(Value v, Value x, double *stretch)
{
    Value inner, erf;
    if (match_with_number(v, OP_MUL, 0.5, &inner))
        return is_twice_the_gate(inner, x, stretch);
    return match_with_number(v, OP_ADD, 0.5, &inner) &&
           match_with_number(inner, OP_MUL, 0.5, &erf) && is_scaled_erf(erf, x, stretch);
}

/* The x of which v is the GELU, in any order of the three factors; otherwise NULL. */
static Value match_gelu(Value v, double *stretch)
{
    Value product = v, x;
    bool is_halved = match_with_number(v, OP_MUL, 0.5, &product);
    for (int i = 0; i < 2 && is_op(product, OP_MUL); i++) {
        Value factor = product->operands[i], other = product->operands[1 - i];
        if (is_halved ? is_twice_the_gate(other, factor, stretch) : is_gate(other, factor, stretch))
            return factor;
        if (!is_halved && match_with_number(factor, OP_MUL, 0.5, &x) &&
            is_twice_the_gate(other, x, stretch))
            return x;
    }
    return NULL;
}

/* x / 2 * (1 + erf(stretch * x / sqrt(2))) = gelu(stretch * x) / stretch */
static Value stretched_gelu(Graph *g, Value x, double stretch)
{
    if (stretch == 1)
        return t_unary(g, OP_GELU, x);
    Value gelu = t_unary(g, OP_GELU, t_mul(g, x, t_number(g, x->type, stretch)));
    return t_mul(g, gelu, t_number(g, x->type, 1 / stretch));
}

/* The x of a division by 1 + exp(-x); otherwise NULL. */
static Value match_sigmoid(Value v)
{
    Value exp, x;
    if (!is_op(v, OP_DIV) || !match_with_number(v->operands[1], OP_ADD, 1, &exp) ||
        !is_op(exp, OP_EXP))
        return NULL;
    Value negated = exp->operands[0];
    if (is_op(negated, OP_NEG))
        return negated->operands[0];
    return match_with_number(negated, OP_MUL, -1, &x) ? x : NULL;
}

static Value raise_activation(Rewriter *r, Value v)
{
    if (!is_wide_float(v->type))
        return v;
    double stretch;
    Value x = match_gelu(v, &stretch);
    if (x)
        return stretched_gelu(r->g, x, stretch);
    x = match_sigmoid(v);
    return x ? t_mul(r->g, v->operands[0], t_unary(r->g, OP_SIGMOID, x)) : v;
}

Graph *raise_activations(const Graph *g)
{
    return rewrite(g, raise_activation);
}
