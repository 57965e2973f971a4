/* Conv, CausalConvWithState and ConvTranspose. */
#include "frontend/window.h"

#include <inttypes.h>

/* Checks the operands' ranks and types. Returns the number of groups, or 0 after a failure. */
static int read_groups(const OnnxNode *node)
{
    Value x = node->in[0], filter = node->in[1], bias = node->in[2];
    int64_t groups = onnx_int(node, "group", 1);
    if (groups < 1 || groups > DIM_LIMIT)
        t_fail(node->g, "attribute 'group' is %" PRId64 ", but must be a count of groups", groups);
    bool ok = check_image(node, x) && onnx_check_float(node, x, "the input") &&
              onnx_check_rank(node, filter, x->shape.rank, x->shape.rank, "the filter") &&
              (!bias || onnx_check_rank(node, bias, 1, 1, "the bias"));
    return ok ? (int)groups : 0;
}

static Value read_bias(const OnnxNode *node, Dim channels)
{
    Value bias = node->in[2];
    t_require_equal(node->g, bias->shape.dims[0], channels,
                    "the length of the bias and the channels of the output");
    return widened(node->g, bias);
}

void lower_conv(Graph *g, OnnxNode *node)
{
    int groups = read_groups(node);
    if (!groups)
        return;
    Value x = node->in[0], filter = node->in[1];
    PaddedWindow padded = read_window(node, filter);
    slide_window(g, &padded, x, false);

    /* [output channels, input channels, window...] -> [window..., input, output] */
    int last = x->shape.rank - 1;
    Value weights = t_move_axis(g, channels_last(g, widened(g, filter)), 0, last);
    Value y = t_conv(g, channels_last(g, widened(g, x)), weights, &padded.window, groups);
    if (node->in[2])
        y = t_add(g, y, read_bias(node, filter->shape.dims[0]));
    node->out[0] = channels_first(g, t_cast(g, y, x->type));
}

/* A depthwise convolution along the past samples and the new ones. The last of them are kept. */
void lower_causal_conv(Graph *g, OnnxNode *node)
{
    static const char *const activations[] = {"none", "silu", "swish", NULL};
    Value x = node->in[0], filter = node->in[1], past = node->in[3];
    int64_t dilation = onnx_int(node, "dilation", 1);
    if (dilation < 1 || dilation > DIM_LIMIT)
        t_fail(g, "attribute 'dilation' is %" PRId64 ", but must be at least 1", dilation);
    if (!onnx_check_rank(node, x, 3, 3, "the input") ||
        !onnx_check_rank(node, filter, 3, 3, "the filter"))
        return;
    Dim channels = filter->shape.dims[0], length = x->shape.dims[2];
    if (!dim_is_constant(channels) || channels.constant > DIM_LIMIT)
        t_fail(g, "the number of the filter's channels must be fixed; fix it with --dim");
    t_require_at_most(g, dim(1), filter->shape.dims[2], "the size of the filter");
    Window window = {1, {filter->shape.dims[2]}, {1}, {dilation}, {dim(0)}, {length}};
    Shape history = shape_with(x->shape, 2, dim_offset(window_span(&window, 0), -1));
    if (onnx_failed(node) || (past && !onnx_check_shape(node, past, history, "the past state")))
        return;

    Value parts[] = {past ? past : t_broadcast(g, number_like(g, x, 0), history), x};
    Value samples = t_concat(g, parts, 2, 2);
    Value weights = t_transpose(g, widened(g, filter), PERMUTATION(2, 1, 0));
    Value y = t_conv(g, channels_last(g, widened(g, samples)), weights, &window,
                     (int)dim_max(channels, dim(1)).constant);
    if (node->in[2] && onnx_check_rank(node, node->in[2], 1, 1, "the bias"))
        y = t_add(g, y, read_bias(node, channels));
    if (onnx_choice(node, "activation", activations))
        y = t_mul(g, y, t_unary(g, OP_SIGMOID, y));
    node->out[0] = channels_first(g, t_cast(g, y, x->type));
    node->out[1] = t_slice_axis(g, samples, 2, length, history.dims[2], 1);
}

/*
 * A transposed convolution of stride s is s ordinary ones, one for each phase r of the output:
 *
 *     y[q * s + r] = sum over t of x[q - t] * filter[t * s + r]
 *
 * They run as one convolution with the phases among its output channels, and are then interleaved.
 */

/* Sets the window's `output`, and as `before` how much is cut from the front of the full result. */
static void crop_transposed(const OnnxNode *node, PaddedWindow *padded)
{
    Window *window = &padded->window;
    int64_t extra[MAX_SPATIAL_RANK], sizes[MAX_SPATIAL_RANK + 2];
    /* Some exporters list the batch and the channels too. */
    int listed = onnx_ints(node, "output_shape").count;
    int skipped = listed == window->rank + 2 ? 2 : 0;
    read_axis_list(node, "output_shape", window->rank + skipped, 0, sizes);
    read_axis_list(node, "output_padding", window->rank, 0, extra);
    bool is_same = padded->auto_pad == PAD_SAME_UPPER || padded->auto_pad == PAD_SAME_LOWER;

    for (int axis = 0; axis < window->rank; axis++) {
        Dim stretched = dim_scale(node->in[0]->shape.dims[axis + 2], window->stride[axis]);
        Dim full = dim_offset(dim_add(stretched, window_span(window, axis)),
                              extra[axis] - window->stride[axis]);
        if (listed || is_same) {
            window->output[axis] = listed ? dim(sizes[axis + skipped]) : stretched;
            Dim total = dim_max(dim_sub(full, window->output[axis]), dim(0));
            window->before[axis] = padding_before(padded->auto_pad, total);
        } else {
            Dim total = dim_add(window->before[axis], padded->after[axis]);
            t_require_at_most(node->g, total, full, "the padding cut from the output");
            window->output[axis] = dim_sub(full, total);
        }
    }
}

/* The ordinary convolution that computes every phase, and where the wanted output starts in it. */
static Window phase_window(const Window *transposed, Slice *crop)
{
    Window window = {.rank = transposed->rank};
    for (int axis = 0; axis < window.rank; axis++) {
        Dim stride = dim(transposed->stride[axis]);
        /* With a single phase, the taps can stay as far apart as they are. */
        bool is_single = dim_is(stride, 1);
        window.size[axis] = is_single ? transposed->size[axis]
                                      : dim_ceil_div(window_span(transposed, axis), stride);
        window.dilation[axis] = is_single ? transposed->dilation[axis] : 1;
        window.stride[axis] = 1;

        Dim reach = dim_offset(window_span(&window, axis), -1);
        Dim skipped = dim_min(dim_div(transposed->before[axis], stride), reach);
        Dim start = dim_sub(transposed->before[axis], dim_mul(skipped, stride));
        window.before[axis] = dim_sub(reach, skipped);
        window.output[axis] = dim_ceil_div(dim_add(start, transposed->output[axis]), stride);
        crop->starts[axis + 1] = start;
    }
    return window;
}

static Value pad_axis_to(Graph *g, Value x, int axis, Dim length)
{
    Shape none = shape_filled(x->shape.rank, dim(0));
    Shape after = shape_with(none, axis, dim_sub(length, x->shape.dims[axis]));
    return t_pad(g, x, none, after, number_like(g, x, 0));
}

/* Spreads an axis of the filter with zeros, and splits it into [taps, reversed][phases]. */
static Value split_phases(Graph *g, Value filter, int axis, int64_t spread, Dim taps, Dim phases)
{
    Shape shape = filter->shape;
    Dim spread_size = dim_scale(shape.dims[axis], spread), size = dim_mul(taps, phases);
    filter = pad_axis_to(g, t_insert_axis(g, filter, axis + 1), axis + 1, dim(spread));
    filter = t_reshape(g, filter, shape_with(shape, axis, spread_size));
    filter = t_slice_axis(g, filter, axis, dim(0), dim_min(spread_size, size), 1);
    filter = pad_axis_to(g, filter, axis, size);
    filter = t_reshape(g, filter, shape_insert(shape_with(shape, axis, phases), axis, taps));
    return t_slice_axis(g, filter, axis, dim_offset(taps, -1), taps, -1);
}

/* [inputs, outputs / groups, size...] -> [taps..., inputs / groups, groups, phases..., outputs] */
static Value phase_filter(Graph *g, Value filter, const Window *transposed, const Window *window,
                          int groups)
{
    int rank = window->rank;
    Dim inputs = dim_div(filter->shape.dims[0], dim(groups));
    t_require_equal(g, dim_scale(inputs, groups), filter->shape.dims[0],
                    "the channels of the groups and of the filter");
    filter =
        t_reshape(g, filter, shape_insert(shape_with(filter->shape, 0, inputs), 0, dim(groups)));

    Permutation order = {.rank = 2 * rank + 3};
    for (int axis = 0; axis < rank && !failed(g->diagnostic); axis++) {
        int64_t spread = transposed->dilation[axis] / window->dilation[axis];
        filter = split_phases(g, filter, 3 + 2 * axis, spread, window->size[axis],
                              dim(transposed->stride[axis]));
        order.axes[axis] = 3 + 2 * axis;
        order.axes[rank + 2 + axis] = 4 + 2 * axis;
    }
    order.axes[rank] = 1;
    order.axes[rank + 1] = 0;
    order.axes[2 * rank + 2] = 2;
    return t_transpose(g, filter, order);
}

/* [batch, positions..., groups, phases..., outputs] -> [batch, positions * phases..., channels] */
static Value interleave_phases(Graph *g, Value y, int rank, Dim channels)
{
    Permutation order = {.rank = 2 * rank + 3};
    Shape shape = SHAPE(y->shape.dims[0]);
    for (int axis = 0; axis < rank; axis++) {
        order.axes[1 + 2 * axis] = 1 + axis;
        order.axes[2 + 2 * axis] = rank + 2 + axis;
        shape_push(&shape, dim_mul(y->shape.dims[1 + axis], y->shape.dims[rank + 2 + axis]));
    }
    order.axes[2 * rank + 1] = rank + 1;
    order.axes[2 * rank + 2] = 2 * rank + 2;
    shape_push(&shape, channels);
    return t_reshape(g, t_transpose(g, y, order), shape);
}

/* The bias once for each phase, so that it is added before the phases are interleaved. */
static Value phase_bias(Graph *g, Value bias, Shape columns)
{
    Shape shape = shape_with(shape_filled(columns.rank, dim(1)), 0, columns.dims[0]);
    bias = t_reshape(g, bias, shape_with(shape, columns.rank - 1, shape_last(columns)));
    return t_reshape(g, t_broadcast(g, bias, columns), SHAPE(shape_count(columns)));
}

void lower_conv_transpose(Graph *g, OnnxNode *node)
{
    int groups = read_groups(node);
    if (!groups)
        return;
    Value x = node->in[0];
    int rank = x->shape.rank - 2;
    PaddedWindow padded = read_window(node, node->in[1]);
    crop_transposed(node, &padded);
    Slice crop = {0};
    Window window = phase_window(&padded.window, &crop);
    Value filter = phase_filter(g, widened(g, node->in[1]), &padded.window, &window, groups);
    if (onnx_failed(node))
        return;

    Shape columns = shape_part(filter->shape, rank + 1, filter->shape.rank);
    Dim channels = dim_scale(shape_last(columns), groups);
    filter = t_reshape(
        g, filter, shape_join(shape_part(filter->shape, 0, rank + 1), SHAPE(shape_count(columns))));
    Value y = t_conv(g, channels_last(g, widened(g, x)), filter, &window, groups);
    if (node->in[2])
        y = t_add(g, y, phase_bias(g, read_bias(node, channels), columns));
    if (onnx_failed(node))
        return;

    y = t_reshape(g, t_cast(g, y, x->type), shape_join(shape_part(y->shape, 0, rank + 1), columns));
    y = interleave_phases(g, y, rank, channels);
    Shape shape = y->shape;
    for (int axis = 0; axis < rank; axis++)
        shape.dims[axis + 1] = padded.window.output[axis];
    for (int axis = 0; axis < shape.rank; axis++)
        crop.steps[axis] = 1;
    node->out[0] = channels_first(g, t_slice(g, y, &crop, shape));
}
