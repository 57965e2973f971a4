/* Conv, CausalConvWithState and ConvTranspose. */
#include "frontend/ops/nn/activation.h"
#include "frontend/ops/nn/window.h"

#include <inttypes.h>

/* Checks the operands' ranks and types. Returns the number of groups, or 0 after a failure. */
static int read_real_groups(const OnnxNode *node)
{
    int groups = read_groups(node, node->in[1]);
    bool ok = onnx_check_float(node, node->in[0], "the input") &&
              (!node->in[2] || onnx_check_rank(node, node->in[2], 1, 1, "the bias"));
    return ok ? groups : 0;
}

static Value read_bias(const OnnxNode *node, Dim channels)
{
    Value bias = node->in[2];
    t_require_equal(node->g, bias->shape.dims[0], channels,
                    "the length of the bias and the channels of the output");
    return bias;
}

void lower_conv(Graph *g, OnnxNode *node)
{
    int groups = read_real_groups(node);
    if (!groups)
        return;
    Value x = node->in[0], filter = node->in[1];
    PaddedWindow padded = read_window(node, filter);
    slide_window(g, &padded, x, SLIDE_FILTER);

    Value weights = filter_last(g, filter);
    Value y = t_conv(g, channels_last(g, x), weights, &padded.window, groups);
    if (node->in[2])
        y = t_add(g, y, read_bias(node, filter->shape.dims[0]));
    node->out[0] = channels_first(g, y);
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
    Value weights = t_transpose(g, filter, PERMUTATION(2, 1, 0));
    Value y = t_conv(g, channels_last(g, samples), weights, &window,
                     (int)dim_max(channels, dim(1)).constant);
    if (node->in[2] && onnx_check_rank(node, node->in[2], 1, 1, "the bias"))
        y = t_add(g, y, read_bias(node, channels));
    if (onnx_choice(node, "activation", activations))
        y = swish(g, y, 1);
    node->out[0] = channels_first(g, y);
    node->out[1] = t_slice_axis(g, samples, 2, length, history.dims[2], 1);
}

/*
 * A transposed convolution of stride s is s ordinary ones, one for each phase r of the output:
 *
 *     y[q * s + r] = sum over t of x[q - t] * filter[t * s + r]
 *
 * Neighbouring phases that read the same inputs run as one convolution, with the phases among its
 * output channels. All of them do if the stride divides the filter's size. They are then
 * interleaved.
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

/* Neighbouring phases of one axis that run as one convolution. Phase p of the run has the taps
 * first_tap + p + j * tap_step, for j < taps. */
typedef struct PhaseRun {
    int64_t phases, first_tap;
    Dim taps;
    Dim reach; /* How far the last tap's input lies before q */
} PhaseRun;

typedef struct PhasedAxis {
    LIST(PhaseRun) runs;
    int64_t tap_step;   /* From one tap of a phase to the next, in the filter */
    int64_t spacing;    /* The same, in the input */
    Dim skipped, count; /* The values of q that are computed */
} PhasedAxis;

typedef struct Transposed {
    Value x;
    Value filter; /* [groups, inputs, outputs, size...] */
    Value bias;   /* May be NULL */
    int rank, groups;
    PhasedAxis axes[MAX_SPATIAL_RANK];
} Transposed;

static PhaseRun run_from(const Window *window, int axis, const PhasedAxis *phased, int64_t phase)
{
    int64_t stride = window->stride[axis], dilation = window->dilation[axis];
    Dim size = window->size[axis];
    PhaseRun run = {1, dilation == 1 ? phase : 0};
    if (dilation == 1)
        run.phases = (phase < size.constant % stride ? size.constant % stride : stride) - phase;
    while (run.first_tap < phased->tap_step && run.first_tap * dilation % stride != phase)
        run.first_tap++;
    if (run.first_tap < phased->tap_step)
        run.taps =
            dim_max(dim_ceil_div(dim_offset(size, -run.first_tap), dim(phased->tap_step)), dim(0));
    run.reach = dim_offset(dim_scale(dim_offset(run.taps, -1), phased->spacing),
                           run.first_tap * dilation / stride);
    return run;
}

/* Also gives where the wanted output starts among the interleaved phases. */
static PhasedAxis split_phases(Graph *g, const Window *window, int axis, Dim *start)
{
    enum { MAX_DILATED_STRIDE = 16 };
    int64_t stride = window->stride[axis], dilation = window->dilation[axis];
    if (stride > 1 && !dim_is_constant(window->size[axis]))
        t_fail(g, "with a stride, the size of the filter must be fixed; fix it with --dim");
    if (stride > MAX_DILATED_STRIDE && dilation > 1)
        t_fail(g, "with a dilation, the stride may be at most %d", MAX_DILATED_STRIDE);
    int64_t common = dilation == 1 ? 1 : stride;
    while (!failed(g->diagnostic) && (stride % common || dilation % common))
        common--;
    PhasedAxis phased = {.tap_step = stride / common,
                         .spacing = dilation / common,
                         .skipped = dim_div(window->before[axis], dim(stride))};
    for (int64_t phase = 0; phase < stride && !failed(g->diagnostic);) {
        PhaseRun run = run_from(window, axis, &phased, phase);
        LIST_PUSH(g->arena, &phased.runs, run);
        if (!dim_is(run.taps, 0))
            phased.skipped = dim_min(phased.skipped, run.reach);
        phase += run.phases;
    }
    *start = dim_sub(window->before[axis], dim_scale(phased.skipped, stride));
    phased.count = dim_ceil_div(dim_add(*start, window->output[axis]), dim(stride));
    return phased;
}

/* [taps..., inputs, groups, phases..., outputs], with the taps reversed. */
static Value filter_of_runs(Graph *g, const Transposed *t, const PhaseRun *runs)
{
    Value filter = t->filter;
    Permutation order = {.rank = 2 * t->rank + 3};
    for (int axis = 0; axis < t->rank; axis++) {
        Shape shape = SHAPE(runs[axis].taps, dim(runs[axis].phases));
        Value back =
            t_sub(g, t_dim(g, dim_offset(runs[axis].taps, -1)), positions_along(g, shape, 0));
        Value first = t_add(g, positions_along(g, shape, 1), t_dim(g, dim(runs[axis].first_tap)));
        filter =
            t_gather(g, filter, t_add(g, first, scaled(g, back, (double)t->axes[axis].tap_step)),
                     3 + 2 * axis);
        order.axes[axis] = 3 + 2 * axis;
        order.axes[t->rank + 2 + axis] = 4 + 2 * axis;
    }
    order.axes[t->rank] = 1;
    order.axes[t->rank + 1] = 0;
    order.axes[2 * t->rank + 2] = 2;
    return t_transpose(g, filter, order);
}

/* One run along each axis, as [batch, positions..., groups, phases..., outputs]. */
static Value convolve_runs(Graph *g, const Transposed *t, const PhaseRun *runs)
{
    Value filter = filter_of_runs(g, t, runs);
    if (failed(g->diagnostic))
        return filter;
    Window window = {.rank = t->rank};
    Shape positions = SHAPE(t->x->shape.dims[0]);
    for (int axis = 0; axis < t->rank; axis++) {
        window.size[axis] = runs[axis].taps;
        window.stride[axis] = 1;
        window.dilation[axis] = t->axes[axis].spacing;
        window.before[axis] = dim_sub(runs[axis].reach, t->axes[axis].skipped);
        window.output[axis] = t->axes[axis].count;
        shape_push(&positions, window.output[axis]);
    }
    Shape terms = shape_part(filter->shape, 0, t->rank + 1);
    Shape columns = shape_part(filter->shape, t->rank + 1, filter->shape.rank),
          flat = SHAPE(shape_count(columns));
    Value y =
        dim_is(shape_count(terms), 0)
            ? t_broadcast(g, number_like(g, filter, 0), shape_join(positions, flat))
            : t_conv(g, t->x, t_reshape(g, filter, shape_join(terms, flat)), &window, t->groups);
    if (t->bias) {
        Shape each = shape_with(shape_filled(columns.rank, dim(1)), 0, columns.dims[0]);
        Value bias = t_reshape(g, t->bias, shape_with(each, columns.rank - 1, shape_last(columns)));
        y = t_add(g, y, t_reshape(g, t_broadcast(g, bias, columns), flat));
    }
    return t_reshape(g, y, shape_join(positions, columns));
}

/* Every phase of the axes from `axis` on, for the given runs of those before it. */
static Value convolve_phases(Graph *g, const Transposed *t, PhaseRun *runs, int axis)
{
    if (axis == t->rank || axis == MAX_SPATIAL_RANK)
        return convolve_runs(g, t, runs);
    Values parts = {0};
    for (int i = 0; i < t->axes[axis].runs.count; i++) {
        runs[axis] = t->axes[axis].runs.items[i];
        Value part = convolve_phases(g, t, runs, axis + 1);
        LIST_PUSH(g->arena, &parts, part);
    }
    return t_concat(g, parts.items, parts.count, t->rank + 2 + axis);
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

void lower_conv_transpose(Graph *g, OnnxNode *node)
{
    int groups = read_real_groups(node);
    if (!groups)
        return;
    Value x = node->in[0], filter = node->in[1];
    int rank = x->shape.rank - 2;
    PaddedWindow padded = read_window(node, filter);
    crop_transposed(node, &padded);
    Dim inputs = whole_quotient(g, filter->shape.dims[0], dim(groups),
                                "the channels of the groups and of the filter");
    Dim channels = dim_scale(filter->shape.dims[1], groups);
    Transposed transposed = {channels_last(g, x), .rank = rank, .groups = groups};
    transposed.filter =
        t_reshape(g, filter, shape_insert(shape_with(filter->shape, 0, inputs), 0, dim(groups)));
    transposed.bias = node->in[2] ? read_bias(node, channels) : NULL;
    Slice crop = {0};
    for (int axis = 0; axis < rank; axis++)
        transposed.axes[axis] = split_phases(g, &padded.window, axis, &crop.starts[axis + 1]);
    PhaseRun runs[MAX_SPATIAL_RANK] = {0};
    Value y = convolve_phases(g, &transposed, runs, 0);
    if (onnx_failed(node))
        return;

    y = interleave_phases(g, y, rank, channels);
    Shape shape = y->shape;
    for (int axis = 0; axis < rank; axis++)
        shape.dims[axis + 1] = padded.window.output[axis];
    for (int axis = 0; axis < shape.rank; axis++)
        crop.steps[axis] = dim(1);
    node->out[0] = channels_first(g, t_slice(g, y, &crop, shape));
}
