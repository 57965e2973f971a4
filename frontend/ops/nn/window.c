#include "frontend/ops/nn/window.h"

#include <inttypes.h>

bool check_image(const OnnxNode *node, Value x)
{
    return onnx_check_rank(node, x, 3, MAX_SPATIAL_RANK + 2, "the input");
}

int read_groups(const OnnxNode *node, Value filter)
{
    int rank = node->in[0]->shape.rank;
    int64_t groups = onnx_int(node, "group", 1);
    if (groups < 1 || groups > DIM_LIMIT)
        t_fail(node->g, "attribute 'group' is %" PRId64 ", but must be a count of groups", groups);
    bool ok =
        check_image(node, node->in[0]) && onnx_check_rank(node, filter, rank, rank, "the filter");
    return ok ? (int)groups : 0;
}

void read_axis_list(const OnnxNode *node, const char *name, int count, int least, int64_t *values)
{
    Integers list = onnx_ints(node, name);
    if (list.count != 0 && list.count != count)
        t_fail(node->g, "attribute '%s' has %d values, but this input needs %d", name, list.count,
               count);
    for (int i = 0; i < count; i++) {
        values[i] = i < list.count ? list.items[i] : least;
        if (values[i] < least || values[i] > DIM_LIMIT) {
            t_fail(node->g, "attribute '%s' holds %" PRId64 ", which is outside %d..%" PRId64, name,
                   values[i], least, DIM_LIMIT);
            values[i] = least;
        }
    }
}

static void read_size(const OnnxNode *node, Value filter, Window *window)
{
    enum { MAX_TAPS = 1 << 24 };
    double taps = 1;
    int64_t declared[MAX_SPATIAL_RANK];
    bool is_declared =
        filter ? onnx_ints(node, "kernel_shape").count > 0 : onnx_require(node, "kernel_shape");
    read_axis_list(node, "kernel_shape", window->rank, 1, declared);
    for (int axis = 0; axis < window->rank; axis++) {
        Dim size = filter ? filter->shape.dims[axis + 2] : dim(declared[axis]);
        if (is_declared)
            size = t_require_equal(node->g, size, dim(declared[axis]),
                                   "the size of the filter and kernel_shape");
        t_require_at_most(node->g, dim(1), size, "the size of the filter");
        window->size[axis] = size;
        taps *= dim_is_constant(size) ? (double)size.constant : 1;
    }
    if (taps > MAX_TAPS)
        t_fail(node->g, "its window has %.0f elements, and the limit is %d", taps, MAX_TAPS);
}

PaddedWindow read_window(const OnnxNode *node, Value filter)
{
    static const char *const auto_pads[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", NULL};
    int rank = node->in[0]->shape.rank - 2;
    PaddedWindow padded = {.window.rank = rank};
    /* Some exporters write an empty string for the default. */
    if (*onnx_string(node, "auto_pad", ""))
        padded.auto_pad = (AutoPad)onnx_choice(node, "auto_pad", auto_pads);
    read_size(node, filter, &padded.window);
    read_axis_list(node, "strides", rank, 1, padded.window.stride);
    read_axis_list(node, "dilations", rank, 1, padded.window.dilation);

    int64_t pads[2 * MAX_SPATIAL_RANK] = {0};
    if (padded.auto_pad == PAD_EXPLICIT)
        read_axis_list(node, "pads", 2 * rank, 0, pads);
    else
        onnx_ignore(node, "pads");
    for (int axis = 0; axis < rank; axis++) {
        padded.window.before[axis] = dim(pads[axis]);
        padded.after[axis] = dim(pads[axis + rank]);
    }
    return padded;
}

Dim window_span(const Window *window, int axis)
{
    return dim_offset(dim_scale(dim_offset(window->size[axis], -1), window->dilation[axis]), 1);
}

Dim padding_before(AutoPad auto_pad, Dim total)
{
    return auto_pad == PAD_SAME_UPPER ? dim_div(total, dim(2)) : dim_ceil_div(total, dim(2));
}

static void slide_same(PaddedWindow *padded, int axis, Dim length)
{
    Window *window = &padded->window;
    window->output[axis] = dim_ceil_div(length, dim(window->stride[axis]));
    Dim last_start = dim_scale(dim_offset(window->output[axis], -1), window->stride[axis]);
    Dim total = dim_max(dim_sub(dim_add(last_start, window_span(window, axis)), length), dim(0));
    window->before[axis] = padding_before(padded->auto_pad, total);
    padded->after[axis] = dim_sub(total, window->before[axis]);
}

/*
 * ONNX Runtime rounds a pool's count of windows toward zero, and text recognizers rely on that. So
 * a window that overhangs its input by less than a stride still gives a row, and a longer one none.
 */
static Dim count_overhanging(Graph *g, Dim slack, int64_t stride, bool ceil_mode)
{
    if (!ceil_mode)
        slack = dim_madd(dim_test_less(slack, dim(0)), dim(stride - 1), slack);
    t_require_at_most(g, dim(-stride), slack, "the room for a window in the padded input");
    return dim_alias("size", dim_max(dim_offset(dim_div(slack, dim(stride)), 1), dim(0)));
}

static void slide_explicit(Graph *g, PaddedWindow *padded, int axis, Shape shape, Sliding sliding)
{
    Dim length = shape.dims[axis + 2];
    Window *window = &padded->window;
    Dim span = window_span(window, axis), after = padded->after[axis];
    bool ceil_mode = sliding == SLIDE_POOL_CEILING && padded->auto_pad != PAD_VALID;
    /* With ceil_mode the last window may overhang the padding, but must not start in it. */
    if (ceil_mode)
        after = dim_min(dim_offset(after, window->stride[axis] - 1), dim_offset(span, -1));
    Dim room = dim_add(dim_add(window->before[axis], length), after), slack = dim_sub(room, span);
    /* A window that fits any input but an empty one never overhangs. */
    bool may_overhang = sliding != SLIDE_FILTER && !t_knows_at_most(g, span, room) &&
                        !dim_proves_at_most(span, dim_offset(dim_sub(room, length), 1));
    if (may_overhang && (dim_is_constant(slack) || !t_assumes(g, AMPLE_EXTENTS))) {
        /* An empty batch may have empty images. */
        t_require_at_most(g, dim_min(shape.dims[0], dim(1)), length, "the extent of a pooled axis");
        window->output[axis] = count_overhanging(g, slack, window->stride[axis], ceil_mode);
        return;
    }
    t_require_at_most(g, span, room, "the window's extent in the padded input");
    window->output[axis] = dim_offset(dim_div(slack, dim(window->stride[axis])), 1);
}

void slide_window(Graph *g, PaddedWindow *padded, Value x, Sliding sliding)
{
    for (int axis = 0; axis < padded->window.rank; axis++) {
        if (padded->auto_pad == PAD_SAME_UPPER || padded->auto_pad == PAD_SAME_LOWER)
            slide_same(padded, axis, x->shape.dims[axis + 2]);
        else
            slide_explicit(g, padded, axis, x->shape, sliding);
    }
}

Value channels_last(Graph *g, Value x)
{
    return t_move_axis(g, x, 1, x->shape.rank - 1);
}

Value channels_first(Graph *g, Value x)
{
    return t_move_axis(g, x, x->shape.rank - 1, 1);
}

Value filter_last(Graph *g, Value filter)
{
    return t_move_axis(g, channels_last(g, filter), 0, filter->shape.rank - 1);
}
