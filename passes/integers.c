/*
 * A quantized model is written as a float one, with each operator between DequantizeLinear and
 * QuantizeLinear. Here each dequantization sinks until it meets the next quantization:
 *
 *     view(s * (x - z))             ->  s * (view(x) - z), and likewise pads and maxima
 *     s * (x - z) by t * (w - u)    ->  (s * t) * sum, where the sum of products is exact
 *     s * sum + s * bias            ->  s * (sum + bias)
 *     the sum of s * (x - z)        ->  s * sum, in a mean or an average pool
 *     quantize(s * sum / t)         ->  quantize(f32(sum) * (s / t))
 *     quantize(s * (x - z) / s, z)  ->  x
 *
 * What is left, such as an Add, is elementwise. It runs in registers, between 8-bit loads and
 * stores, and rounds exactly as the model says.
 */
#include "ir/tensor/sums.h"
#include "passes/quantized.h"

#include <math.h>

enum { MAX_NESTING = 8 }; /* Keeps the pass linear */

static bool varies_along(Quantized x, int begin, int end)
{
    Value steps[] = {x.scale, x.zero};
    for (int i = 0; i < COUNT_OF(steps); i++)
        if (steps[i]->shape.rank &&
            !dim_is(shape_count(shape_part(steps[i]->shape, begin, end)), 1))
            return true;
    return false;
}

/* Block quantization leaves a reshape, and perhaps other views, after the dequantization. */
static bool is_view_of_dequantized(Value v)
{
    return is_op(t_behind_views(v), OP_DEQUANTIZE);
}

static Value integer_product(Graph *g, Value like, Quantized x, Quantized y)
{
    const Attributes *a = &like->attributes;
    if (like->primitive == T_CONV)
        return t_integer_conv(g, x.integers, y.integers, x.zero, y.zero, a->window, a->number);
    return t_integer_matmul(g, x.integers, y.integers, x.zero, y.zero);
}

const char *why_float_product(Graph *g, Value product)
{
    Quantized x, y;
    int rank = product->shape.rank, first = product->primitive == T_CONV ? 0 : rank - 2;
    if (!is_view_of_dequantized(product->operands[0]))
        return "its first input is not a dequantized integer tensor";
    if (!is_view_of_dequantized(product->operands[1]))
        return "its second input is not a dequantized integer tensor";
    if (!match_dequantized(g, product->operands[0], &x) ||
        !match_dequantized(g, product->operands[1], &y) || varies_along(y, first, rank - 1) ||
        varies_along(x, product->primitive == T_CONV ? 0 : rank - 1, rank))
        return "a scale or a zero point varies within each sum";
    if (type_bytes(x.integers->type) > 1 || type_bytes(y.integers->type) > 1)
        return "an input has more than 8 bits, so a sum could overflow 32";
    /* Detecting a wrapped accumulator would take a second convolution in floats, so it must not
     * wrap. */
    if (product->primitive == T_CONV &&
        !sum_always_fits(g, integer_product(g, product, x, y), NULL))
        return "its sums are so long that they could overflow 32 bits";
    return NULL;
}

static Value raise_product(Graph *g, Value v)
{
    Quantized x, y;
    if (why_float_product(g, v) || !match_dequantized(g, v->operands[0], &x) ||
        !match_dequantized(g, v->operands[1], &y))
        return v;
    Value sum = integer_product(g, v, x, y);
    Value scale = t_mul(g, x.scale, y.scale);
    if (!sum_always_fits(g, sum, NULL))
        return t_mul(g, t_sum_as_real(g, sum, NULL), scale);
    return t_dequantize(g, scale, sum, t_number(g, TYPE_I32, 0));
}

static bool match_sum(Graph *g, Value v, Quantized *sum)
{
    return match_dequantized(g, v, sum) && sum->integers->type == TYPE_I32 &&
           t_is_number(sum->zero, 0);
}

/* Adds the bias to the i32 accumulator. Its scale need only nearly equal the sum's, since
 * quantizers compute it in various precisions. A huge bias is left alone: quantizers saturate
 * those. */
static Value add_bias(Graph *g, Value v)
{
    const double slack = 0x1p-21, largest = 0x1p30;
    Quantized sum, bias;
    if (!match_sum(g, v->operands[0], &sum) || !match_sum(g, v->operands[1], &bias) ||
        !is_known_between(g, bias.integers, -largest, largest) ||
        !sum_always_fits(g, t_behind_views(sum.integers), bias.integers) ||
        !is_known_between(g, t_div(g, sum.scale, bias.scale), 1 - slack, 1 + slack))
        return v;
    sum.integers = t_add(g, sum.integers, bias.integers);
    return dequantize(g, sum);
}

/* The exact sums of a reduction's or a pool's integers, less their zero point; or NULL. */
static Value add_up_integers(Graph *g, Value v, Quantized x)
{
    const int64_t most_terms = INT32_MAX / UINT8_MAX;
    const Window *window = v->attributes.window;
    if (!window) {
        Dim terms = shape_count_along(x.integers->shape, v->attributes.axes);
        if (dim_range(terms).max > most_terms)
            return NULL;
        Value sum = t_reduce(g, OP_ADD, t_cast(g, x.integers, TYPE_I32), v->attributes.axes);
        Value count = t_dims(g, TYPE_I32, SCALAR_SHAPE, &terms);
        return t_sub(g, sum, t_mul(g, count, t_cast(g, x.zero, TYPE_I32)));
    }
    /* A convolution by ones, since its padding stands for the zero point. */
    Shape filter = {0};
    for (int i = 0; i < window->rank; i++)
        shape_push(&filter, window->size[i]);
    Dim channels = shape_last(v->shape);
    filter = shape_join(filter, SHAPE(dim(1), channels));
    if (constant_count(filter) > MAX_FREE_ELEMENTS || shape_is_empty(filter))
        return NULL;
    return t_integer_conv(g, x.integers, t_broadcast(g, t_number(g, TYPE_I8, 1), filter), x.zero,
                          t_number(g, TYPE_I8, 0), window, (int)channels.constant);
}

static Value raise_sum(Graph *g, Value v)
{
    Quantized x;
    if (!match_dequantized(g, v->operands[0], &x) || !is_per_tensor(x) ||
        type_bits(x.integers->type) != 8 || !is_known_between(g, x.scale, 0, INFINITY))
        return v;
    Value sum = add_up_integers(g, v, x);
    return sum ? t_dequantize(g, x.scale, sum, t_number(g, TYPE_I32, 0)) : v;
}

static bool comes_from_raise_sum(Graph *g, Value sum)
{
    sum = is_op(sum, OP_SUB) ? sum->operands[0] : sum;
    return sum->primitive == T_REDUCE ||
           (sum->primitive == T_CONV && is_known_between(g, sum->operands[1], 0, 2));
}

/* Takes a mean's division by its count into the scale of its sum. */
static Value fold_count(Graph *g, Value v)
{
    Quantized sum;
    if (!match_sum(g, v->operands[0], &sum) || !comes_from_raise_sum(g, sum.integers) ||
        !is_known_between(g, v->operands[1], 0, INFINITY) ||
        !shape_equal(sum.integers->shape, v->shape))
        return v;
    sum.scale = t_binary(g, v->attributes.op, sum.scale, v->operands[1]);
    return dequantize(g, sum);
}

/* Whether v is *real * *scale, where *real is an accumulator converted to f32. */
static bool match_scaled_sum(Graph *g, Value v, Value *real, Value *scale)
{
    Quantized sum;
    if (match_sum(g, v, &sum)) {
        *real = t_cast(g, sum.integers, TYPE_F32);
        *scale = sum.scale;
        return true;
    }
    /* The builder has dropped a scale of 1. */
    bool is_scaled = is_op(v, OP_MUL);
    *real = is_scaled ? v->operands[0] : v;
    *scale = is_scaled ? v->operands[1] : t_number(g, TYPE_F32, 1);
    return is_unwrapped_sum(*real);
}

/* Whether x is an accumulator behind any views and clamps. */
static bool leads_to_sum(Graph *g, Value x)
{
    Value real, scale;
    for (int i = 0; i < MAX_NESTING && (primitive_class(x->primitive) == VIEW || is_clamp(x)); i++)
        x = x->operands[0];
    return match_scaled_sum(g, x, &real, &scale);
}

/* x / scale, folded into an accumulator's one multiplier, also through views, Relu and Clip. */
static Value divide(Graph *g, Value x, Value scale)
{
    Value real, own_scale;
    if (match_scaled_sum(g, x, &real, &own_scale))
        return t_mul(g, real, t_div(g, own_scale, scale));
    if (scale->shape.rank > 0 || !leads_to_sum(g, x) || !is_known_between(g, scale, 0, INFINITY))
        return t_div(g, x, scale);
    Value inner = divide(g, x->operands[0], scale);
    return t_rebuild(g, x, (Value[]){inner, is_clamp(x) ? t_div(g, x->operands[1], scale) : NULL});
}

/* Within these bounds no step underflows or overflows. */
static bool is_round_trip(Graph *g, Quantized from, Quantized to)
{
    const double limit = 0x1p100;
    return from.scale == to.scale && from.zero == to.zero &&
           is_known_between(g, to.scale, 1 / limit, limit);
}

/* Whether to quantize v's operands instead of v. Before a slice that may be wasted work, so it is
 * done only for accumulators, which would otherwise be stored as floats. */
static bool quantizes_operands(Rewriter *r, Value v)
{
    if (v->primitive == T_SLICE)
        return is_single_use(r, v->operands[0]) && leads_to_sum(r->g, v);
    return v->primitive == T_CONCAT || v->primitive == T_PAD || v->primitive == T_RESHAPE ||
           v->primitive == T_TRANSPOSE;
}

/* Quantizing the parts of a concat or a pad avoids a copy in floats. */
static Value quantize(Rewriter *r, Value x, Quantized to, int nesting)
{
    Graph *g = r->g;
    Quantized from;
    if (match_dequantized(g, x, &from) && is_round_trip(g, from, to))
        return from.integers;
    if (nesting == MAX_NESTING || !is_per_tensor(to) || !is_single_use(r, x) ||
        !quantizes_operands(r, x))
        return t_quantize(g, divide(g, x, to.scale), to.zero);
    Value *operands = ARENA_ARRAY(g->arena, Value, x->operand_count);
    for (int i = 0; i < x->operand_count; i++)
        operands[i] = quantize(r, x->operands[i], to, nesting + 1);
    return t_rebuild(g, x, operands);
}

static Value raise_value(Rewriter *r, Value v)
{
    Value real;
    Quantized to;
    if (match_quantized(r->g, v, &real, &to))
        return quantize(r, real, to, 0);
    if (v->type != TYPE_F32)
        return v;
    if (v->primitive == T_MATMUL || v->primitive == T_CONV)
        return raise_product(r->g, v);
    if ((v->primitive == T_REDUCE || v->primitive == T_POOL) && v->attributes.op == OP_ADD)
        return raise_sum(r->g, v);
    if (is_op(v, OP_MUL) || is_op(v, OP_DIV))
        return fold_count(r->g, v);
    return is_op(v, OP_ADD) ? add_bias(r->g, v) : sink_dequantize(r->g, v);
}

Graph *raise_integers(const Graph *g)
{
    return rewrite(g, raise_value);
}
