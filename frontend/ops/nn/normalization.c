/* The normalizations. */
#include "frontend/ops/nn/normalization.h"

#include <inttypes.h>

static double read_epsilon(const OnnxNode *node)
{
    return onnx_float(node, "epsilon", 1e-5F);
}

/* The first input, which holds floats; NULL after a failure. */
static Value read_input(const OnnxNode *node, int least_rank)
{
    Value x = node->in[0];
    bool ok = onnx_check_float(node, x, "the input") &&
              onnx_check_rank(node, x, least_rank, MAX_RANK, "the input");
    return ok ? x : NULL;
}

static Value square(Graph *g, Value x)
{
    return t_mul(g, x, x);
}

/* An input with a value for each channel (axis 1) of x, shaped to broadcast over x. */
static Value per_channel(const OnnxNode *node, int input, Value x)
{
    Graph *g = node->g;
    Value v = node->in[input];
    /* With spatial = 0, an old BatchNormalization has one for each position as well. */
    if (!onnx_check_rank(node, v, 1, x->shape.rank - 1, "a parameter"))
        return v;
    Shape shape = shape_filled(x->shape.rank, dim(1));
    for (int axis = 0; axis < v->shape.rank; axis++) {
        t_require_equal(g, v->shape.dims[axis], x->shape.dims[axis + 1],
                        "the length of a parameter and the channels of the input");
        shape.dims[axis + 1] = x->shape.dims[axis + 1];
    }
    return t_reshape(g, t_cast(g, v, x->type), shape);
}

/* Applies the node's second and third inputs as a scale and a bias for each channel. */
static Value scale_channels(const OnnxNode *node, Value x)
{
    Value scale = per_channel(node, 1, x);
    Value bias = per_channel(node, 2, x);
    return t_add(node->g, t_mul(node->g, x, scale), bias);
}

/* The running statistic in `input`, moved toward that of this batch. */
static Value update_statistic(const OnnxNode *node, int input, Value running, Value current)
{
    Graph *g = node->g;
    double momentum = onnx_float(node, "momentum", 0.9F);
    Value updated = t_add(g, t_mul(g, running, number_like(g, running, momentum)),
                          t_mul(g, current, number_like(g, current, 1 - momentum)));
    return t_reshape(g, t_cast(g, updated, node->in[input]->type), node->in[input]->shape);
}

void lower_batch_normalization(Graph *g, OnnxNode *node)
{
    Value x = read_input(node, 1);
    if (!x)
        return;
    if (x->shape.rank == 1)
        x = t_insert_axis(g, x, 1);
    Value scale = per_channel(node, 1, x);
    Value bias = per_channel(node, 2, x);
    Value mean = per_channel(node, 3, x);
    Value variance = per_channel(node, 4, x);

    if (onnx_flag(node, "training_mode", false)) {
        AxisSet others = axis_range(0, x->shape.rank) & ~axis_range(1, 2);
        Value batch_mean = mean_over(g, x, others);
        Value batch_variance = mean_over(g, square(g, t_sub(g, x, batch_mean)), others);
        node->out[1] = update_statistic(node, 3, mean, batch_mean);
        node->out[2] = update_statistic(node, 4, variance, batch_variance);
        mean = batch_mean;
        variance = batch_variance;
    } else if (onnx_wants(node, 1) || onnx_wants(node, 2)) {
        t_fail(g, "only training_mode, from opset 14, gives running statistics; export the model "
                  "for inference");
    }
    scale = t_div(g, scale, t_unary(g, OP_SQRT, plus(g, variance, read_epsilon(node))));
    Value y = t_add(g, t_mul(g, x, scale), t_sub(g, bias, t_mul(g, mean, scale)));
    node->out[0] = t_reshape(g, y, node->in[0]->shape);
}

/* Normalizes over `axis` and every axis after it. */
static Value normalize_from(const OnnxNode *node, Value x, int axis, double epsilon, bool centered)
{
    Graph *g = node->g;
    if (onnx_failed(node))
        return x;
    Dim spanned = shape_count(shape_part(x->shape, axis, x->shape.rank));
    Value rows = t_reshape(g, x, shape_join(shape_part(x->shape, 0, axis), SHAPE(spanned)));
    Value y = t_normalize(g, onnx_in_precision(node, "stash_type", rows), epsilon, centered);
    return t_reshape(g, t_cast(g, y, x->type), x->shape);
}

void lower_instance_normalization(Graph *g, OnnxNode *node)
{
    (void)g;
    Value x = read_input(node, 2);
    if (x)
        node->out[0] = scale_channels(node, normalize_from(node, x, 2, read_epsilon(node), true));
}

Value normalize_groups(const OnnxNode *node, Value x, int64_t groups, bool scales_channels)
{
    Graph *g = node->g;
    Dim per_group = whole_quotient(g, x->shape.dims[1], dim(groups),
                                   "the channels of the groups and of the input");
    Value y = t_reshape(g, x, shape_insert(shape_with(x->shape, 1, per_group), 1, dim(groups)));
    y = normalize_from(node, y, 2, read_epsilon(node), true);
    return scales_channels ? scale_channels(node, t_reshape(g, y, x->shape))
                           : t_reshape(g, scale_channels(node, y), x->shape);
}

void lower_group_normalization(Graph *g, OnnxNode *node)
{
    onnx_require(node, "num_groups");
    int64_t groups = onnx_int(node, "num_groups", 1);
    if (groups < 1 || groups > DIM_LIMIT)
        t_fail(g, "attribute 'num_groups' is %" PRId64 ", but must be a count of groups", groups);
    Value x = read_input(node, 2);
    if (x)
        node->out[0] = normalize_groups(node, x, groups, node->opset >= 21);
}

/* y op parameter, where only the parameter may broadcast. */
static Value apply_parameter(Graph *g, ScalarOp op, Value y, Value parameter)
{
    Value result = t_binary(g, op, y, t_cast(g, parameter, y->type));
    return t_broadcast(g, result, y->shape);
}

Normalized normalize_layer(const OnnxNode *node, Value x, const LayerNorm *norm)
{
    Graph *g = node->g;
    Value y = normalize_from(node, x, norm->axis, norm->epsilon, norm->is_centered);
    y = apply_parameter(g, OP_MUL, y, norm->scale);
    if (norm->bias)
        y = apply_parameter(g, OP_ADD, y, norm->bias);
    Normalized result = {t_cast(g, y, norm->scale->type)};
    if (!onnx_wants(node, 1) && !onnx_wants(node, 2))
        return result;

    Type stash = onnx_type(node, "stash_type", TYPE_F32);
    AxisSet axes = axis_range(norm->axis, x->shape.rank);
    x = onnx_in_precision(node, "stash_type", x);
    Value mean = mean_over(g, x, axes);
    if (!norm->is_centered)
        mean = zeros_of(g, mean->type, mean->shape);
    Value variance = mean_over(g, square(g, t_sub(g, x, mean)), axes);
    Value deviation = t_unary(g, OP_SQRT, plus(g, variance, norm->epsilon));
    result.mean = t_cast(g, mean, stash);
    result.inverse_deviation = t_cast(g, t_div(g, number_like(g, x, 1), deviation), stash);
    return result;
}

static Normalized normalize_input(const OnnxNode *node, bool is_centered)
{
    LayerNorm norm = {node->in[1], node->in[2], read_epsilon(node), is_centered,
                      onnx_axis(node, "axis", -1, node->in[0]->shape.rank)};
    Value x = read_input(node, 1);
    return x ? normalize_layer(node, x, &norm) : (Normalized){0};
}

void lower_layer_normalization(Graph *g, OnnxNode *node)
{
    (void)g;
    Normalized result = normalize_input(node, true);
    node->out[0] = result.output;
    node->out[1] = result.mean;
    node->out[2] = result.inverse_deviation;
}

/* Only ONNX Runtime's SimplifiedLayerNormalization has the second output. */
void lower_rms_normalization(Graph *g, OnnxNode *node)
{
    (void)g;
    Normalized result = normalize_input(node, false);
    node->out[0] = result.output;
    node->out[1] = result.inverse_deviation;
}

static Value divide_or_zero(Graph *g, Value x, Value divisor)
{
    Value is_zero = t_binary(g, OP_EQUAL, divisor, number_like(g, x, 0));
    return t_div(g, x, t_select(g, is_zero, number_like(g, x, 1), divisor));
}

void lower_lp_normalization(Graph *g, OnnxNode *node)
{
    int axis = onnx_axis(node, "axis", -1, node->in[0]->shape.rank);
    int64_t p = onnx_int(node, "p", 2);
    if (p != 1 && p != 2)
        t_fail(g, "attribute 'p' is %" PRId64 ", but must be 1 or 2", p);
    Value x = read_input(node, 1);
    if (!x)
        return;
    Value terms = p == 1 ? t_unary(g, OP_ABS, x) : square(g, x);
    Value sum = t_reduce(g, OP_ADD, terms, axis_range(axis, axis + 1));
    node->out[0] = divide_or_zero(g, x, p == 1 ? sum : t_unary(g, OP_SQRT, sum));
}

void lower_mean_variance_normalization(Graph *g, OnnxNode *node)
{
    static const int64_t all_but_channels[] = {0, 2, 3};
    Integers listed = onnx_ints(node, "axes");
    if (!listed.items)
        listed = (Integers){COUNT_OF(all_but_channels), all_but_channels};
    int rank = node->in[0]->shape.rank;
    AxisSet axes = listed.count ? onnx_resolve_axes(node, listed, rank).set : axis_range(0, rank);
    Value x = read_input(node, 0);
    if (!x)
        return;
    Value centered = t_sub(g, x, mean_over(g, x, axes));
    Value deviation = t_unary(g, OP_SQRT, mean_over(g, square(g, centered), axes));
    node->out[0] = t_div(g, centered, plus(g, deviation, onnx_float(node, "epsilon", 1e-9F)));
}

/* x / (bias + alpha * the mean of x * x over neighbouring channels) ** beta */
void lower_lrn(Graph *g, OnnxNode *node)
{
    onnx_require(node, "size");
    int64_t size = onnx_int(node, "size", 1);
    if (size < 1 || size > DIM_LIMIT)
        t_fail(g, "attribute 'size' is %" PRId64 ", but must be a count of channels", size);
    double alpha = onnx_float(node, "alpha", 1e-4F), beta = onnx_float(node, "beta", 0.75);
    Value x = read_input(node, 2);
    if (!x)
        return;
    /* A 1-D sum pool along the channels, with the pixels in the role of its channels. */
    Dim channels = x->shape.dims[1], pixels = shape_count(shape_part(x->shape, 2, x->shape.rank));
    Window window = {1, {dim(size)}, {1}, {1}, {dim((size - 1) / 2)}, {channels}};
    Value squares = t_reshape(g, square(g, x), SHAPE(x->shape.dims[0], channels, pixels));
    Value sums = t_reshape(g, t_pool(g, OP_ADD, squares, &window), x->shape);
    Value base = t_mul(g, sums, number_like(g, x, alpha / (double)size));
    base = plus(g, base, onnx_float(node, "bias", 1));
    node->out[0] = t_div(g, x, t_binary(g, OP_POW, base, number_like(g, x, beta)));
}
