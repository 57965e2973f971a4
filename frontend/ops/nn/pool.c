/* MaxPool, AveragePool, LpPool, and their global forms. */
#include "frontend/ops/nn/window.h"

static bool read_pool(const OnnxNode *node, PaddedWindow *padded)
{
    if (!check_image(node, node->in[0]))
        return false;
    *padded = read_window(node, NULL);
    slide_window(node->g, padded, node->in[0],
                 onnx_flag(node, "ceil_mode", false) ? SLIDE_POOL_CEILING : SLIDE_POOL);
    return !onnx_failed(node);
}

static Value integer(Graph *g, int64_t value)
{
    return t_dim(g, dim(value));
}

/* step * (0 .. count - 1), along one axis of a tensor of the given rank. */
static Value ramp(Graph *g, Dim count, Dim step, int axis, int rank)
{
    Value steps = t_mul(g, t_iota(g, count), t_dim(g, step));
    return t_reshape(g, steps, shape_with(shape_filled(rank, dim(1)), axis, count));
}

/*
 * The position that each tap reads along one axis, to be broadcast to [outputs..., taps...]. A tap
 * in the padding repeats the nearest one inside, which changes no maximum.
 */
static Value tap_positions(Graph *g, const Window *window, int axis, Dim length)
{
    int rank = 2 * window->rank;
    Value dilation = integer(g, window->dilation[axis]), last = t_dim(g, dim_offset(length, -1));
    Value starts = t_sub(g, ramp(g, window->output[axis], dim(window->stride[axis]), axis, rank),
                         t_dim(g, window->before[axis]));
    Value taps = ramp(g, window->size[axis], dim(1), window->rank + axis, rank);
    Value first_tap = t_div(g, t_sub(g, integer(g, window->dilation[axis] - 1), starts), dilation);
    Value last_tap = t_div(g, t_sub(g, last, starts), dilation);
    taps = t_binary(g, OP_MIN, t_binary(g, OP_MAX, taps, first_tap), last_tap);
    /* A window may lie wholly in the padding. */
    Value positions = t_add(g, starts, t_mul(g, taps, dilation));
    return t_binary(g, OP_MAX, t_binary(g, OP_MIN, positions, last), integer(g, 0));
}

/* The offset in one plane of the image that each tap reads: [outputs, taps]. */
static Value tap_offsets(Graph *g, const Window *window, Shape plane, bool column_major)
{
    Value offsets = integer(g, 0);
    Dim outputs = dim(1), taps = dim(1);
    for (int axis = 0; axis < plane.rank; axis++) {
        Dim stride = shape_count(column_major ? shape_part(plane, 0, axis)
                                              : shape_part(plane, axis + 1, plane.rank));
        Value positions = tap_positions(g, window, axis, plane.dims[axis]);
        offsets = t_add(g, offsets, t_mul(g, positions, t_dim(g, stride)));
        outputs = dim_mul(outputs, window->output[axis]);
        taps = dim_mul(taps, window->size[axis]);
    }
    return t_reshape(g, offsets, SHAPE(outputs, taps));
}

/* The offset in x of the first maximum of each window: [planes, outputs, 1]. */
static Value max_indices(Graph *g, Value x, const Window *window, bool column_major)
{
    Shape plane = shape_part(x->shape, 2, x->shape.rank);
    Dim planes = dim_mul(x->shape.dims[0], x->shape.dims[1]), area = shape_count(plane);
    t_require_at_most(g, dim(1), area, "the size of an image that has Indices");
    Value offsets = tap_offsets(g, window, plane, false);
    Dim outputs = offsets->shape.dims[0], taps = offsets->shape.dims[1];

    Value windows = t_gather(g, t_reshape(g, x, SHAPE(planes, area)), offsets, 1);
    Value best = t_arg_reduce(g, OP_MAX, windows, 2, false);
    best = t_add(g, best, ramp(g, outputs, taps, 1, 3));
    Value reported = tap_offsets(g, window, plane, column_major);
    reported = t_gather(g, t_reshape(g, reported, SHAPE(dim_mul(outputs, taps))), best, 0);
    return t_add(g, reported, ramp(g, planes, area, 0, 3));
}

void lower_max_pool(Graph *g, OnnxNode *node)
{
    PaddedWindow padded;
    if (!read_pool(node, &padded))
        return;
    Value x = node->in[0];
    node->out[0] = channels_first(g, t_pool(g, OP_MAX, channels_last(g, x), &padded.window));
    if (onnx_wants(node, 1)) {
        Value indices = max_indices(g, x, &padded.window, onnx_flag(node, "storage_order", false));
        node->out[1] = t_reshape(g, indices, node->out[0]->shape);
    }
}

/* How many elements each window averages: the same pool, over ones wherever an element counts.
 *
 * Does what ceil_mode adds beyond the pads count as padding? PyTorch and ONNX Runtime say no.
 * ONNX's one test of it says yes, for a dilated window, which PyTorch lacks. So it counts for
 * dilated windows only. */
static Value window_counts(Graph *g, Value x, PaddedWindow padded, bool padding_counts)
{
    Window *window = &padded.window;
    Shape shape = shape_filled(x->shape.rank, dim(1));
    Dim taps = dim(1);
    bool all_count = true, is_dilated = false;
    for (int axis = 0; axis < window->rank; axis++) {
        Dim length = x->shape.dims[axis + 1];
        if (padding_counts) {
            length = dim_add(dim_add(window->before[axis], length), padded.after[axis]);
            window->before[axis] = dim(0);
        }
        Dim span = window_span(window, axis);
        Dim fitting = dim_offset(dim_div(dim_sub(length, span), dim(window->stride[axis])), 1);
        all_count &=
            dim_is(window->before[axis], 0) && dim_proves_at_most(window->output[axis], fitting);
        is_dilated |= window->dilation[axis] > 1;
        shape.dims[axis + 1] = length;
        taps = dim_mul(taps, window->size[axis]);
    }
    if (all_count || (padding_counts && is_dilated))
        return dim_like(g, x, taps);
    Value one = number_like(g, x, 1);
    return t_binary(g, OP_MAX, t_pool(g, OP_ADD, t_broadcast(g, one, shape), window), one);
}

void lower_average_pool(Graph *g, OnnxNode *node)
{
    PaddedWindow padded;
    if (!onnx_check_float(node, node->in[0], "the input") || !read_pool(node, &padded))
        return;
    Value x = channels_last(g, node->in[0]);
    Value counts = window_counts(g, x, padded, onnx_flag(node, "count_include_pad", false));
    Value y = t_div(g, t_pool(g, OP_ADD, x, &padded.window), counts);
    node->out[0] = channels_first(g, y);
}

static double read_order(const OnnxNode *node)
{
    double p = node->opset < 2 ? onnx_float(node, "p", 2) : (double)onnx_int(node, "p", 2);
    if (!(p > 0))
        t_fail(node->g, "attribute 'p' is %g, but must be positive", p);
    return p;
}

/* |x| ** p */
static Value power(Graph *g, Value x, double p)
{
    if (p == 2)
        return t_mul(g, x, x);
    x = t_unary(g, OP_ABS, x);
    if (p == 0.5)
        return t_unary(g, OP_SQRT, x);
    return p == 1 ? x : t_binary(g, OP_POW, x, number_like(g, x, p));
}

void lower_lp_pool(Graph *g, OnnxNode *node)
{
    PaddedWindow padded;
    double p = read_order(node);
    if (!onnx_check_float(node, node->in[0], "the input") || !read_pool(node, &padded))
        return;
    Value x = channels_last(g, node->in[0]);
    Value y = power(g, t_pool(g, OP_ADD, power(g, x, p), &padded.window), 1 / p);
    node->out[0] = channels_first(g, y);
}

static AxisSet spatial_axes(const OnnxNode *node)
{
    Value x = node->in[0];
    return onnx_check_rank(node, x, 2, MAX_RANK, "the input") ? axis_range(2, x->shape.rank) : 0;
}

void lower_global_max_pool(Graph *g, OnnxNode *node)
{
    node->out[0] = t_reduce(g, OP_MAX, node->in[0], spatial_axes(node));
}

void lower_global_average_pool(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    AxisSet axes = spatial_axes(node);
    if (onnx_check_float(node, x, "the input"))
        node->out[0] = mean_over(g, x, axes);
}

void lower_global_lp_pool(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    AxisSet axes = spatial_axes(node);
    double p = read_order(node);
    if (!onnx_check_float(node, x, "the input"))
        return;
    Value sum = t_reduce(g, OP_ADD, power(g, x, p), axes);
    node->out[0] = power(g, sum, 1 / p);
}
