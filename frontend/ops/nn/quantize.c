/* The operators on quantized tensors: ONNX's own, and those that ONNX Runtime's quantizer adds. */
#include "frontend/ops/nn/window.h"
#include "ir/tensor/sums.h"

#include <inttypes.h>

/* Scales and zero points. */

/* A tensor's quantization parameters: its scale and zero point. Both broadcast to it. */
typedef struct Steps {
    Value scale, zero;
} Steps;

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

static Value zero_or_default(const OnnxNode *node, int input, Type type)
{
    Value zero = node->in[input];
    if (zero && zero->type != type)
        return t_fail(node->g, "the zero point is %s, but the quantized tensor is %s",
                      type_name(zero->type), type_name(type));
    return zero ? zero : t_number(node->g, type, 0);
}

static Value read_scale(const OnnxNode *node, int input)
{
    if (!node->in[input])
        return t_fail(node->g, "input %d, a scale, is missing", input);
    return t_cast(node->g, node->in[input], TYPE_F32);
}

/* The scale at `input` and the zero point after it, for a whole tensor. */
static Steps read_steps(const OnnxNode *node, int input, Type type)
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
static Value convert_blocks(const OnnxNode *node, Steps steps, int64_t size, Conversion convert)
{
    Graph *g = node->g;
    Value x = node->in[0];
    int axis = onnx_axis(node, "axis", 1, x->shape.rank);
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

static void lower_conversion(OnnxNode *node, Type quantized, Conversion convert)
{
    Value x = node->in[0];
    Steps steps = {node->in[1], zero_or_default(node, 2, quantized)};
    int64_t size = onnx_int(node, "block_size", 0), axis = onnx_int(node, "axis", 1);
    if (size < 0 || size > DIM_LIMIT) {
        t_fail(node->g, "attribute 'block_size' is %" PRId64 ", but must be a size or 0", size);
    } else if (size > 0) {
        node->out[0] = convert_blocks(node, steps, size, convert);
    } else {
        steps.scale = along_axis(node, steps.scale, x, axis, "the scale");
        steps.zero = along_axis(node, steps.zero, x, axis, "the zero point");
        node->out[0] = convert(node, x, steps);
    }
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
        lower_conversion(node, type, quantize);
}

/* x - y as an f32. The difference of two i32 needs 33 bits. */
static Value wide_difference(Graph *g, Value x, Value y)
{
    return t_cast(g, t_sub(g, t_cast(g, x, TYPE_I64), t_cast(g, y, TYPE_I64)), TYPE_F32);
}

static Value dequantize(const OnnxNode *node, Value x, Steps steps)
{
    Graph *g = node->g;
    Type own = type_bytes(steps.scale->type) > 1 ? steps.scale->type : TYPE_F32;
    Value scale = t_cast(g, steps.scale, TYPE_F32);
    if (type_is_float(x->type))
        x = t_mul(g, t_sub(g, t_cast(g, x, TYPE_F32), t_cast(g, steps.zero, TYPE_F32)), scale);
    else if (x->type == TYPE_I32 && !t_is_number(steps.zero, 0))
        x = t_mul(g, wide_difference(g, x, steps.zero), scale);
    else
        x = t_dequantize(g, scale, x, steps.zero);
    return t_cast(g, x, optional_type(node, "output_dtype", own));
}

void lower_dequantize(Graph *g, OnnxNode *node)
{
    if (type_bytes(node->in[0]->type) > 4)
        t_fail(g, "a tensor of %s cannot be dequantized", type_name(node->in[0]->type));
    else if (onnx_check_float(node, node->in[1], "the scale"))
        lower_conversion(node, node->in[0]->type, dequantize);
}

static Value extreme_or_zero(Graph *g, ScalarOp op, Value x)
{
    Value extreme = t_reshape(g, t_reduce(g, op, x, axis_range(0, x->shape.rank)), SCALAR_SHAPE);
    return t_binary(g, op, extreme, number_like(g, x, 0));
}

/* The scale and zero point are chosen so that u8's range covers the elements and zero. */
void lower_dynamic_quantize(Graph *g, OnnxNode *node)
{
    if (!onnx_check_float(node, node->in[0], "the input"))
        return;
    Value x = t_cast(g, node->in[0], TYPE_F32);
    Value least = extreme_or_zero(g, OP_MIN, x), most = extreme_or_zero(g, OP_MAX, x);
    Value scale = t_div(g, t_sub(g, most, least), number_like(g, x, UINT8_MAX));
    scale = t_select(g, t_binary(g, OP_EQUAL, least, most), number_like(g, x, 1), scale);
    Value zero = t_quantize(g, t_unary(g, OP_NEG, t_div(g, least, scale)), t_number(g, TYPE_U8, 0));
    node->out[0] = t_quantize(g, t_div(g, x, scale), zero);
    node->out[1] = scale;
    node->out[2] = zero;
}

/* Products. */

/* The node's inputs that hold an operand and its zero point. Any scale comes just before that. */
typedef struct Factor {
    int integers, zero;
} Factor;

/* saturate(round(sum * (scale / output's scale)) + zero point), with the output's at `input` */
static Value requantize(const OnnxNode *node, Value sum, Value scale, int input, Type type)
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

static Value line_zero(const OnnxNode *node, int input, Value matrices, int axis)
{
    return per_line(node, zero_or_default(node, input, matrices->type), matrices, axis,
                    "the zero point");
}

static Value product_scale(const OnnxNode *node, Value a, Value b, Factor left, Factor right)
{
    Value rows = per_line(node, read_scale(node, left.zero - 1), a, ROWS, "the scale");
    Value columns = per_line(node, read_scale(node, right.zero - 1), b, COLUMNS, "the scale");
    return t_mul(node->g, rows, columns);
}

/* As numpy's matmul: a vector is a row on the left and a column on the right. */
static void lower_product(OnnxNode *node, Factor left, Factor right, int output_scale)
{
    Graph *g = node->g;
    Value a = node->in[left.integers], b = node->in[right.integers];
    if (!onnx_check_rank(node, a, 1, MAX_RANK, "A") || !onnx_check_rank(node, b, 1, MAX_RANK, "B"))
        return;
    AxisSet added = (a->shape.rank == 1 ? 1U : 0U) | (b->shape.rank == 1 ? 2U : 0U);
    a = added & 1 ? t_insert_axis(g, a, 0) : a;
    b = added & 2 ? t_insert_axis(g, b, 1) : b;
    Value a_zero = line_zero(node, left.zero, a, ROWS);
    Value y = t_integer_matmul(g, a, b, a_zero, line_zero(node, right.zero, b, COLUMNS));
    if (output_scale) {
        Value scale = product_scale(node, a, b, left, right);
        y = requantize(node, t_sum_as_real(g, y, NULL), scale, output_scale, a->type);
    }
    if (!onnx_failed(node))
        node->out[0] = without_axes(g, y, added << (y->shape.rank - 2));
}

void lower_matmul_integer(Graph *g, OnnxNode *node)
{
    (void)g;
    lower_product(node, (Factor){0, 2}, (Factor){1, 3}, 0);
}

void lower_qlinear_matmul(Graph *g, OnnxNode *node)
{
    (void)g;
    lower_product(node, (Factor){0, 2}, (Factor){3, 5}, 6);
}

/* The bias has the accumulator's scale. Without an output scale, the result is f32. */
void lower_qgemm(Graph *g, OnnxNode *node)
{
    Factor left = {0, 2}, right = {3, 5};
    Value a = node->in[left.integers], b = node->in[right.integers], bias = node->in[6];
    if (!onnx_check_rank(node, a, 2, 2, "A") || !onnx_check_rank(node, b, 2, 2, "B"))
        return;
    a = onnx_flag(node, "transA", false) ? t_move_axis(g, a, 0, 1) : a;
    b = onnx_flag(node, "transB", false) ? t_move_axis(g, b, 0, 1) : b;
    Value a_zero = line_zero(node, left.zero, a, ROWS);
    Value sum = t_integer_matmul(g, a, b, a_zero, line_zero(node, right.zero, b, COLUMNS));
    sum = t_sum_as_real(g, sum, bias);
    Value scale = scaled(g, product_scale(node, a, b, left, right), onnx_float(node, "alpha", 1));
    node->out[0] = node->in[7] ? requantize(node, sum, scale, 7, a->type) : t_mul(g, sum, scale);
}

/* The i32 accumulators, in NHWC. NULL after a failure. */
static Value convolve(const OnnxNode *node, Factor image, Factor weights)
{
    Graph *g = node->g;
    Value x = node->in[image.integers], filter = node->in[weights.integers];
    int groups = read_groups(node, filter);
    if (!groups)
        return NULL;
    PaddedWindow padded = read_window(node, filter);
    slide_window(g, &padded, x, false);
    filter = filter_last(g, filter);
    Value x_zero = node->in[image.zero] ? onnx_input_scalar(node, image.zero, "x_zero_point")
                                        : number_like(g, x, 0);
    Value filter_zero = line_zero(node, weights.zero, filter, COLUMNS);
    Value sum =
        t_integer_conv(g, channels_last(g, x), filter, x_zero, filter_zero, &padded.window, groups);
    return onnx_failed(node) ? NULL : sum;
}

void lower_conv_integer(Graph *g, OnnxNode *node)
{
    Value sum = convolve(node, (Factor){0, 2}, (Factor){1, 3});
    if (sum)
        node->out[0] = channels_first(g, sum);
}

void lower_qlinear_conv(Graph *g, OnnxNode *node)
{
    Value sum = convolve(node, (Factor){0, 2}, (Factor){3, 5});
    if (!sum)
        return;
    Value bias = node->in[8] ? along_axis(node, node->in[8], sum, COLUMNS, "the bias") : NULL;
    sum = t_sum_as_real(g, sum, bias);
    Value scale = read_steps(node, 1, node->in[0]->type).scale;
    scale = t_mul(g, scale, along_axis(node, read_scale(node, 4), sum, COLUMNS, "the scale"));
    node->out[0] = channels_first(g, requantize(node, sum, scale, 6, node->in[0]->type));
}

/*
 * ONNX Runtime's other QLinear operators are a float one between DequantizeLinear and its inverse.
 */

/* The tensor at `input`, whose scale and zero point follow it. */
static Value read_real(const OnnxNode *node, int input)
{
    Value x = node->in[input];
    if (!x)
        return t_fail(node->g, "input %d, a quantized tensor, is missing", input);
    Steps steps = read_steps(node, input + 1, x->type);
    return t_dequantize(node->g, steps.scale, x, steps.zero);
}

static void write_real(OnnxNode *node, Value y, int scale, Value like)
{
    if (onnx_failed(node))
        return;
    Steps steps = read_steps(node, scale, like->type);
    node->out[0] = t_quantize(node->g, t_div(node->g, y, steps.scale), steps.zero);
}

static void lower_between(OnnxNode *node, void (*lowering)(Graph *, OnnxNode *))
{
    Graph *g = node->g;
    Value in[NODE_SLOTS] = {read_real(node, 0)}, out[NODE_SLOTS] = {0};
    bool is_last = onnx_flag(node, "channels_last", false);
    in[0] = is_last ? channels_first(g, in[0]) : in[0];
    OnnxNode inner = *node;
    /* Whatever opset QLinearSoftmax names, its default axis is the last, as in Softmax from 13. */
    int opset = (int)onnx_int(node, "opset", node->opset);
    inner.opset = onnx_has(node, "axis") ? opset : 13;
    inner.input_count = 1;
    inner.in = in;
    inner.out = out;
    if (!onnx_failed(node))
        lowering(g, &inner);
    write_real(node, is_last && out[0] ? channels_last(g, out[0]) : out[0], 3, node->in[0]);
}

void lower_qlinear_average_pool(Graph *g, OnnxNode *node)
{
    (void)g;
    lower_between(node, lower_average_pool);
}

void lower_qlinear_global_average_pool(Graph *g, OnnxNode *node)
{
    (void)g;
    lower_between(node, lower_global_average_pool);
}

void lower_qlinear_leaky_relu(Graph *g, OnnxNode *node)
{
    (void)g;
    lower_between(node, lower_leaky_relu);
}

void lower_qlinear_softmax(Graph *g, OnnxNode *node)
{
    (void)g;
    lower_between(node, lower_softmax);
}

void lower_qlinear_unary(Graph *g, OnnxNode *node)
{
    write_real(node, t_unary(g, node->op, read_real(node, 0)), 3, node->in[0]);
}

void lower_qlinear_binary(Graph *g, OnnxNode *node)
{
    Value a = read_real(node, 0);
    write_real(node, t_binary(g, node->op, a, read_real(node, 3)), 6, node->in[0]);
}

void lower_qlinear_where(Graph *g, OnnxNode *node)
{
    Value x = read_real(node, 1);
    write_real(node, t_select(g, node->in[0], x, read_real(node, 4)), 7, node->in[1]);
}

/* The output's scale and zero point come first, and then three inputs per part. */
void lower_qlinear_concat(Graph *g, OnnxNode *node)
{
    Values parts = {0};
    for (int input = 2; input < node->input_count; input += 3)
        LIST_PUSH(g->arena, &parts, read_real(node, input));
    if (!onnx_require(node, "axis") || !parts.count)
        return;
    int axis = onnx_axis(node, "axis", 0, parts.items[0]->shape.rank);
    write_real(node, t_concat(g, parts.items, parts.count, axis), 0, node->in[2]);
}
