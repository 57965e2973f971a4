/* ONNX's operators on quantized tensors. */
#include "frontend/ops/nn/quantize.h"

#include "frontend/ops/nn/window.h"
#include "ir/tensor/sums.h"

#include <inttypes.h>

/* Scales and zero points. */

static bool is_single(Value v)
{
    return dim_is(shape_count(v->shape), 1);
}

/* A scale or a zero point: one number is per-tensor, and a vector is per-axis. */
static Value along_axis(const OnnxNode *node, Value v, Value x, int64_t axis, const char *what)
{
    Graph *g = node->g;
    if (is_single(v))
        return t_reshape(g, v, SCALAR_SHAPE);
    int own = onnx_resolve_axis(node, axis, x->shape.rank);
    if (!onnx_check_rank(node, v, 1, 1, what))
        return v;
    Dim extent = t_require_equal(g, v->shape.dims[0], x->shape.dims[own],
                                 arena_format(g->arena, "the lengths of %s and its axis", what));
    return t_reshape(g, v, shape_with(shape_filled(x->shape.rank, dim(1)), own, extent));
}

Value zero_or_default(const OnnxNode *node, int input, Type type)
{
    Value zero = node->in[input];
    if (zero && zero->type != type)
        return t_fail(node->g, "the zero point is %s, but the quantized tensor is %s",
                      type_name(zero->type), type_name(type));
    return zero ? zero : t_number(node->g, type, 0);
}

Value read_scale(const OnnxNode *node, int input)
{
    if (!node->in[input])
        return t_fail(node->g, "input %d, a scale, is missing", input);
    return t_cast(node->g, node->in[input], TYPE_F32);
}

Steps read_steps(const OnnxNode *node, int input, Type type)
{
    Value scale = read_scale(node, input), zero = zero_or_default(node, input + 1, type);
    if (!is_single(scale) || !is_single(zero))
        t_fail(node->g, "inputs %d and %d, a scale and a zero point, must be single numbers", input,
               input + 1);
    return (Steps){t_reshape(node->g, scale, SCALAR_SHAPE), t_reshape(node->g, zero, SCALAR_SHAPE)};
}

/* QuantizeLinear and DequantizeLinear. */

typedef Value (*Conversion)(const OnnxNode *node, Value x, Steps steps);

static Value per_block(const OnnxNode *node, Value v, Shape blocked, int axis, const char *what)
{
    Shape shape = shape_remove(blocked, axis + 1);
    if (is_single(v) || !onnx_check_rank(node, v, shape.rank, shape.rank, what))
        return t_reshape(node->g, v, SCALAR_SHAPE);
    /* ONNX's reference evaluator ignores surplus blocks. */
    t_require_at_most(node->g, shape.dims[axis], v->shape.dims[axis], "the number of blocks");
    if (!onnx_failed(node))
        v = t_slice_axis(node->g, v, axis, dim(0), shape.dims[axis], 1);
    for (int i = 0; i < shape.rank && !onnx_failed(node); i++)
        t_require_equal(node->g, v->shape.dims[i], shape.dims[i],
                        arena_format(node->g->arena, "the extents of %s and the tensor", what));
    return t_reshape(node->g, v, shape_with(blocked, axis + 1, dim(1)));
}

/* The axis is split into blocks, so that the scales broadcast and need not be repeated. */
static Value convert_blocks(const OnnxNode *node, Value x, Steps steps, int axis, int64_t size,
                            Conversion convert)
{
    Graph *g = node->g;
    if (onnx_failed(node))
        return x;
    Dim extent = x->shape.dims[axis], blocks = dim_ceil_div(extent, dim(size));
    Shape none = shape_filled(x->shape.rank, dim(0));
    x = t_pad(g, x, none, shape_with(none, axis, dim_sub(dim_scale(blocks, size), extent)),
              number_like(g, x, 0));
    Shape blocked = shape_insert(shape_with(x->shape, axis, blocks), axis + 1, dim(size));
    steps.scale = per_block(node, steps.scale, blocked, axis, "the scale");
    steps.zero = per_block(node, steps.zero, blocked, axis, "the zero point");
    Value y = t_reshape(g, convert(node, t_reshape(g, x, blocked), steps), x->shape);
    return t_slice_axis(g, y, axis, dim(0), extent, 1);
}

static Value convert_input(const OnnxNode *node, Type quantized, Conversion convert)
{
    Value x = node->in[0];
    Steps steps = {node->in[1], zero_or_default(node, 2, quantized)};
    int64_t size = onnx_int(node, "block_size", 0), axis = onnx_int(node, "axis", 1);
    if (size < 0 || size > DIM_LIMIT)
        return t_fail(node->g, "attribute 'block_size' is %" PRId64 ", but must be a size or 0",
                      size);
    if (size > 0)
        return convert_blocks(node, x, steps, onnx_resolve_axis(node, axis, x->shape.rank), size,
                              convert);
    steps.scale = along_axis(node, steps.scale, x, axis, "the scale");
    steps.zero = along_axis(node, steps.zero, x, axis, "the zero point");
    return convert(node, x, steps);
}

/* An attribute that names a type, or holds 0 for none. */
static Type optional_type(const OnnxNode *node, const char *name, Type fallback)
{
    return onnx_int(node, name, 0) ? onnx_type(node, name, fallback) : fallback;
}

static Value quantize(const OnnxNode *node, Value x, Steps steps)
{
    Graph *g = node->g;
    Type precision = computed_type(optional_type(node, "precision", TYPE_F32));
    Type type = steps.zero->type;
    x = t_div(g, t_cast(g, x, precision), t_cast(g, steps.scale, precision));
    x = t_cast(g, x, TYPE_F32);
    if (!type_is_narrow_float(type))
        return t_quantize(g, x, steps.zero);
    x = t_add(g, x, t_cast(g, steps.zero, TYPE_F32));
    return onnx_flag(node, "saturate", true) ? saturated_to(g, x, type) : t_cast(g, x, type);
}

void lower_quantize(Graph *g, OnnxNode *node)
{
    Type type = optional_type(node, "output_dtype", node->in[2] ? node->in[2]->type : TYPE_U8);
    if (type_is_float(type) ? type_bytes(type) > 1 : type_bytes(type) > 2 || type == TYPE_BOOL)
        t_fail(g, "a tensor cannot be quantized to %s", type_name(type));
    else
        node->out[0] = convert_input(node, type, quantize);
}

/* x - y as an f32. The difference of two i32 needs 33 bits. */
static Value wide_difference(Graph *g, Value x, Value y)
{
    return t_cast(g, t_sub(g, t_cast(g, x, TYPE_I64), t_cast(g, y, TYPE_I64)), TYPE_F32);
}

Value dequantized(Graph *g, Value x, Steps steps)
{
    Value scale = t_cast(g, steps.scale, TYPE_F32);
    if (type_is_float(x->type))
        return t_mul(g, t_sub(g, t_cast(g, x, TYPE_F32), t_cast(g, steps.zero, TYPE_F32)), scale);
    if (x->type == TYPE_I32 && !t_is_number(steps.zero, 0))
        return t_mul(g, wide_difference(g, x, steps.zero), scale);
    return t_dequantize(g, scale, x, steps.zero);
}

static Value dequantize(const OnnxNode *node, Value x, Steps steps)
{
    return dequantized(node->g, x, steps);
}

Value dequantized_in_blocks(const OnnxNode *node, Value x, Steps steps, int axis, int64_t size)
{
    return convert_blocks(node, x, steps, axis, size, dequantize);
}

void lower_dequantize(Graph *g, OnnxNode *node)
{
    Value x = node->in[0], scale = node->in[1];
    if (type_bytes(x->type) > 4)
        t_fail(g, "a tensor of %s cannot be dequantized", type_name(x->type));
    if (!onnx_check_float(node, scale, "the scale"))
        return;
    Type own = type_bytes(scale->type) > 1 ? scale->type : TYPE_F32;
    Value y = convert_input(node, x->type, dequantize);
    node->out[0] = t_cast(g, y, optional_type(node, "output_dtype", own));
}

static Value extreme_or_zero(Graph *g, ScalarOp op, Value x)
{
    Value extreme = t_reshape(g, t_reduce(g, op, x, axis_range(0, x->shape.rank)), SCALAR_SHAPE);
    return t_binary(g, op, extreme, number_like(g, x, 0));
}

Factor quantized_dynamically(Graph *g, Value x)
{
    x = t_cast(g, x, TYPE_F32);
    Value least = extreme_or_zero(g, OP_MIN, x), most = extreme_or_zero(g, OP_MAX, x);
    Value scale = t_div(g, t_sub(g, most, least), number_like(g, x, UINT8_MAX));
    scale = t_select(g, t_binary(g, OP_EQUAL, least, most), number_like(g, x, 1), scale);
    Value zero = t_quantize(g, t_unary(g, OP_NEG, t_div(g, least, scale)), t_number(g, TYPE_U8, 0));
    return (Factor){t_quantize(g, t_div(g, x, scale), zero), {scale, zero}};
}

void lower_dynamic_quantize(Graph *g, OnnxNode *node)
{
    if (!onnx_check_float(node, node->in[0], "the input"))
        return;
    Factor y = quantized_dynamically(g, node->in[0]);
    node->out[0] = y.integers;
    node->out[1] = y.steps.scale;
    node->out[2] = y.steps.zero;
}

/* Products. */

Factor read_factor(const OnnxNode *node, int input)
{
    Value x = node->in[input], scale = read_scale(node, input + 1);
    return (Factor){x, {scale, zero_or_default(node, input + 2, x->type)}};
}

/* An operand of MatMulInteger or ConvInteger, whose zero point comes two inputs later. */
static Factor read_unscaled_factor(const OnnxNode *node, int input)
{
    Value x = node->in[input];
    return (Factor){x, {.zero = zero_or_default(node, input + 2, x->type)}};
}

Value requantize(const OnnxNode *node, Value sum, Value scale, int input, Type type)
{
    Graph *g = node->g;
    Steps steps = read_steps(node, input, node->in[input + 1] ? node->in[input + 1]->type : type);
    Value multiplier = t_div(g, scale, steps.scale);
    return t_quantize(g, t_mul(g, sum, multiplier), steps.zero);
}

/* A vector is per-row or per-column; any other scale or zero point broadcasts as it is. */
static Value per_line(const OnnxNode *node, Value v, Value matrices, int axis, const char *what)
{
    return v->shape.rank > 1 && !is_single(v) ? v : along_axis(node, v, matrices, axis, what);
}

enum { ROWS = -2, COLUMNS = -1 };

IntegerProduct multiply_factors(const OnnxNode *node, Factor a, Factor b)
{
    Graph *g = node->g;
    Value left = a.integers, right = b.integers;
    onnx_check_rank(node, left, 1, MAX_RANK, "A");
    onnx_check_rank(node, right, 1, MAX_RANK, "B");
    AxisSet added = (left->shape.rank == 1 ? 1U : 0U) | (right->shape.rank == 1 ? 2U : 0U);
    left = added & 1 ? t_insert_axis(g, left, 0) : left;
    right = added & 2 ? t_insert_axis(g, right, 1) : right;
    Value left_zero = per_line(node, a.steps.zero, left, ROWS, "the zero point");
    Value right_zero = per_line(node, b.steps.zero, right, COLUMNS, "the zero point");
    IntegerProduct product = {t_integer_matmul(g, left, right, left_zero, right_zero)};
    if (a.steps.scale) {
        Value rows = per_line(node, a.steps.scale, left, ROWS, "the scale");
        product.scale = t_mul(g, rows, per_line(node, b.steps.scale, right, COLUMNS, "the scale"));
    }
    product.added_axes = onnx_failed(node) ? 0 : added << (product.sum->shape.rank - 2);
    return product;
}

void lower_matmul_integer(Graph *g, OnnxNode *node)
{
    Factor a = read_unscaled_factor(node, 0);
    IntegerProduct product = multiply_factors(node, a, read_unscaled_factor(node, 1));
    node->out[0] = without_axes(g, product.sum, product.added_axes);
}

void lower_qlinear_matmul(Graph *g, OnnxNode *node)
{
    Factor a = read_factor(node, 0);
    IntegerProduct product = multiply_factors(node, a, read_factor(node, 3));
    Value sum = t_sum_as_real(g, product.sum, NULL);
    Value y = requantize(node, sum, product.scale, 6, a.integers->type);
    node->out[0] = without_axes(g, y, product.added_axes);
}

/* The i32 accumulators, in NHWC. NULL after a failure. */
static Value convolve(const OnnxNode *node, Factor weights)
{
    Graph *g = node->g;
    Value x = node->in[0], filter = weights.integers;
    int groups = read_groups(node, filter);
    if (!groups)
        return NULL;
    PaddedWindow padded = read_window(node, filter);
    slide_window(g, &padded, x, SLIDE_FILTER);
    filter = filter_last(g, filter);
    Value x_zero = node->in[2] ? onnx_input_scalar(node, 2, "x_zero_point") : number_like(g, x, 0);
    Value filter_zero = per_line(node, weights.steps.zero, filter, COLUMNS, "the zero point");
    Value sum =
        t_integer_conv(g, channels_last(g, x), filter, x_zero, filter_zero, &padded.window, groups);
    return onnx_failed(node) ? NULL : sum;
}

void lower_conv_integer(Graph *g, OnnxNode *node)
{
    Value sum = convolve(node, read_unscaled_factor(node, 1));
    if (sum)
        node->out[0] = channels_first(g, sum);
}

void lower_qlinear_conv(Graph *g, OnnxNode *node)
{
    Factor weights = read_factor(node, 3);
    Value sum = convolve(node, weights);
    if (!sum)
        return;
    Value bias = node->in[8] ? along_axis(node, node->in[8], sum, COLUMNS, "the bias") : NULL;
    sum = t_sum_as_real(g, sum, bias);
    Value scale = read_steps(node, 1, node->in[0]->type).scale;
    scale = t_mul(g, scale, along_axis(node, weights.steps.scale, sum, COLUMNS, "the scale"));
    node->out[0] = channels_first(g, requantize(node, sum, scale, 6, node->in[0]->type));
}
