/* Cutting, joining and padding. */
#include "frontend/node.h"

#include <inttypes.h>

/* A list of sizes: the input, or the attribute that it replaced in some opset. */
static Dims input_or_attribute(Graph *g, const OnnxNode *node, int input, Range range,
                               const char *name)
{
    return node->in[input] ? onnx_input_dims(node, input, range, name)
                           : dims_of_integers(g, onnx_ints(node, name));
}

/* A bound of Slice, counted from the front and clamped; the lower limit wins if the two cross. */
static Dim slice_bound(Dim bound, Dim extent, int64_t least, Dim most)
{
    /* Exporters write INT64_MAX, INT64_MIN and the like for "to the end". */
    if (dim_is_constant(bound) && !dim_is_constant(extent) && bound.constant >= DIM_LIMIT)
        return dim_max(most, dim(least));
    if (dim_is_constant(bound) && !dim_is_constant(extent) && bound.constant <= -DIM_LIMIT)
        return dim(least);
    Dim from_front = dim_madd(dim_test_less(bound, dim(0)), extent, bound);
    return dim_max(dim_min(from_front, most), dim(least));
}

static Value slice_axis(Graph *g, Value x, int axis, Dim start, Dim end, int64_t step)
{
    if (step == 0)
        return t_fail(g, "the step along axis %d is 0", axis);
    Dim extent = x->shape.dims[axis], span;
    if (step > 0) {
        Dim first = slice_bound(start, extent, 0, extent);
        /* Unless the span is empty, plain bounds need no clamps, which would double the formula. */
        bool is_head = dim_is_constant(start) && start.constant >= 0 && start.constant < DIM_LIMIT;
        bool trims =
            is_head && dim_is_constant(end) && end.constant < 0 && end.constant > -DIM_LIMIT;
        end = trims ? dim_add(extent, end) : slice_bound(end, extent, 0, extent);
        /* x[-k:] gets the same length formula as x[:k], which avoids a check where the two meet. */
        bool is_tail = dim_equal(end, extent) && dim_is_constant(start) && start.constant < 0 &&
                       start.constant > -DIM_LIMIT;
        span =
            is_tail ? dim_min(extent, dim(-start.constant)) : dim_sub(end, is_head ? start : first);
        start = first;
    } else {
        Dim last = dim_offset(extent, -1);
        start = dim_min(slice_bound(start, extent, 0, extent), last);
        span = dim_sub(start, slice_bound(end, extent, -1, last));
    }
    /* All steps longer than the axis are alike, so the step is clamped, and cannot overflow. */
    int64_t longest = dim_is_constant(extent) ? extent.constant + 1 : DIM_LIMIT;
    int64_t stride = step > longest || step < -longest ? longest : step < 0 ? -step : step;
    Dim count = dim_ceil_div(dim_max(span, dim(0)), dim(stride));
    return t_slice_axis(g, x, axis, start, count, step < 0 ? -stride : stride);
}

/* Bounds that are known only at run time are first clamped to just outside the longest axis. */
static Dims slice_bounds(Graph *g, OnnxNode *node, int input, const char *name)
{
    Value v = node->in[input];
    Range range = ANY_OFFSET;
    if (v && !onnx_input_is_known(node, input) && !t_as_dims(g, v) && type_is_integer(v->type)) {
        int64_t limit = 1;
        for (int axis = 0; axis < node->in[0]->shape.rank; axis++) {
            int64_t extent = dim_range(node->in[0]->shape.dims[axis]).max;
            limit = extent >= DIM_LIMIT ? DIM_LIMIT : extent >= limit ? extent + 1 : limit;
        }
        range = (Range){-limit, limit};
        v = t_binary(g, OP_MAX, v, number_like(g, v, (double)-limit));
        node->in[input] = t_binary(g, OP_MIN, v, number_like(g, v, (double)limit));
    }
    return input_or_attribute(g, node, input, range, name);
}

void lower_slice(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    if (!node->in[1])
        onnx_require(node, "starts");
    Dims starts = slice_bounds(g, node, 1, "starts");
    Dims ends = slice_bounds(g, node, 2, "ends");
    Axes axes = onnx_axes_or_all(node, onnx_input_or_ints(node, 3, "axes"), x->shape.rank);
    Integers steps = onnx_input_ints(node, 4, "steps");
    onnx_check_length(node, ends.count, starts.count, "ends");
    if (axes.is_given || starts.count > axes.count)
        onnx_check_length(node, starts.count, axes.count, "starts");
    if (steps.items)
        onnx_check_length(node, steps.count, starts.count, "steps");
    for (int i = 0; i < starts.count && !onnx_failed(node); i++)
        x = slice_axis(g, x, axes.items[i], starts.items[i], ends.items[i],
                       steps.items ? steps.items[i] : 1);
    node->out[0] = x;
}

/* Equal parts. With `num_outputs`, the last may be smaller. */
static Dims equal_parts(Graph *g, const OnnxNode *node, Dim extent)
{
    int count = node->output_count;
    if (onnx_int(node, "num_outputs", count) != count)
        t_fail(g, "num_outputs is %" PRId64 ", but it has %d outputs",
               onnx_int(node, "num_outputs", count), count);
    Dim *sizes = ARENA_ARRAY(g->arena, Dim, count);
    bool is_even = !onnx_has(node, "num_outputs");
    Dim size = is_even ? dim_div(extent, dim(count)) : dim_ceil_div(extent, dim(count));
    for (int i = 0; i < count; i++)
        sizes[i] = i < count - 1 || is_even ? size : dim_sub(extent, dim_scale(size, i));
    return (Dims){count, sizes};
}

void lower_split(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    int axis = onnx_axis(node, "axis", 0, x->shape.rank);
    Dim extent = x->shape.dims[axis], start = dim(0);
    if (node->opset < 2 && node->in[1]) /* There the sizes have the type of the data. */
        node->in[1] = t_cast(g, node->in[1], TYPE_I64);
    Dims sizes = input_or_attribute(g, node, 1, ANY_EXTENT, "split");
    if (sizes.count == 0)
        sizes = equal_parts(g, node, extent);
    if (!onnx_check_length(node, sizes.count, node->output_count, "split"))
        return;
    require_partition(g, extent, sizes);
    for (int i = 0; i < sizes.count; i++) {
        node->out[i] = t_slice_axis(g, x, axis, start, sizes.items[i], 1);
        start = dim_accumulate(start, sizes.items[i]);
    }
}

void lower_concat(Graph *g, OnnxNode *node)
{
    if (node->opset >= 4)
        onnx_require(node, "axis");
    int axis = onnx_axis(node, "axis", 1, node->in[0]->shape.rank);
    node->out[0] = t_concat(g, node->in, node->input_count, axis);
}

typedef enum PadMode { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } PadMode;

static Dim positive_part(Dim amount)
{
    return dim_max(amount, dim(0));
}

static Dim negative_part(Dim amount)
{
    return dim_max(dim_scale(amount, -1), dim(0));
}

/* Removes what negative amounts ask for. */
static Value cropped(Graph *g, Value x, int axis, Dim before, Dim after)
{
    Dim extent = x->shape.dims[axis], start = negative_part(before);
    Dim removed = dim_add(start, negative_part(after));
    t_require_at_most(g, removed, extent, "what negative pads remove");
    return t_slice_axis(g, x, axis, start, dim_sub(extent, removed), 1);
}

static Value pad_with_constant(Graph *g, Value x, Shape before, Shape after, Value fill)
{
    Shape added_before = before, added_after = after;
    for (int axis = 0; axis < before.rank; axis++) {
        added_before.dims[axis] = positive_part(before.dims[axis]);
        added_after.dims[axis] = positive_part(after.dims[axis]);
    }
    x = t_pad(g, x, added_before, added_after, fill);
    for (int axis = 0; axis < x->shape.rank; axis++)
        x = cropped(g, x, axis, before.dims[axis], after.dims[axis]);
    return x;
}

/* Which of `extent` elements stands at each position, however far outside that lies. */
static Value source_positions(Graph *g, PadMode mode, Value positions, Dim extent)
{
    if (mode == PAD_EDGE) {
        Value inside = t_binary(g, OP_MIN, positions, t_dim(g, dim_offset(extent, -1)));
        return t_binary(g, OP_MAX, inside, t_dim(g, dim(0)));
    }
    if (mode == PAD_WRAP) {
        Value period = t_dim(g, extent);
        return t_binary(g, OP_REM, t_add(g, t_binary(g, OP_REM, positions, period), period),
                        period);
    }
    Value period = t_dim(g, dim_max(dim_scale(dim_offset(extent, -1), 2), dim(1)));
    Value phase = t_binary(g, OP_REM, t_unary(g, OP_ABS, positions), period);
    return t_binary(g, OP_MIN, phase, t_sub(g, period, phase));
}

static Value pad_with_elements(Graph *g, Value x, int axis, Dim before, Dim after, PadMode mode)
{
    x = cropped(g, x, axis, before, after);
    before = positive_part(before);
    Dim extent = x->shape.dims[axis], added = dim_add(before, positive_part(after));
    if (dim_is(added, 0))
        return x;
    t_require_at_most(g, dim_min(added, dim(1)), extent, "the extent of a padded axis");
    Dim firsts[] = {dim_scale(before, -1), extent}, counts[] = {before, positive_part(after)};
    Value borders[2];
    for (int i = 0; i < 2; i++) {
        Value positions = t_add(g, t_iota(g, counts[i]), t_dim(g, firsts[i]));
        borders[i] = t_gather(g, x, source_positions(g, mode, positions, extent), axis);
    }
    return t_concat(g, (Value[]){borders[0], x, borders[1]}, 3, axis);
}

void lower_pad(Graph *g, OnnxNode *node)
{
    static const char *const modes[] = {"constant", "reflect", "edge", "wrap", NULL};
    Value x = node->in[0];
    int rank = x->shape.rank;
    PadMode mode = (PadMode)onnx_choice(node, "mode", modes);
    Dims pads = input_or_attribute(g, node, 1, ANY_OFFSET, node->opset < 2 ? "paddings" : "pads");
    Axes axes = onnx_axes_or_all(node, onnx_input_ints(node, 3, "axes"), rank);
    if (!onnx_check_length(node, pads.count, 2 * axes.count, "pads"))
        return;
    Shape before = shape_filled(rank, dim(0)), after = before;
    for (int i = 0; i < axes.count; i++) {
        before.dims[axes.items[i]] = pads.items[i];
        after.dims[axes.items[i]] = pads.items[axes.count + i];
    }
    for (int i = 0; i < pads.count; i++)
        if (dim_is_constant(pads.items[i]) &&
            (pads.items[i].constant > DIM_LIMIT || pads.items[i].constant < -DIM_LIMIT))
            t_fail(g, "a pad of %" PRId64 " is too large", pads.items[i].constant);

    if (mode == PAD_CONSTANT) {
        Value fill = node->in[2] ? onnx_input_scalar(node, 2, "constant_value")
                                 : number_like(g, x, onnx_float(node, "value", 0));
        x = pad_with_constant(g, x, before, after, fill);
    }
    for (int axis = rank - 1; mode != PAD_CONSTANT && axis >= 0; axis--)
        x = pad_with_elements(g, x, axis, before.dims[axis], after.dims[axis], mode);
    node->out[0] = x;
}

/* An odd difference leaves its extra element at the end. */
void lower_center_crop_pad(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    Shape wanted = onnx_input_shape(node, 1, ANY_EXTENT, "shape");
    Axes axes = onnx_axes_or_all(node, onnx_ints(node, "axes"), x->shape.rank);
    onnx_check_length(node, wanted.rank, axes.count, "shape");
    for (int i = 0; i < axes.count && !onnx_failed(node); i++) {
        int axis = axes.items[i];
        t_require_at_most(g, dim(0), wanted.dims[i], "an extent of the new shape");
        Dim growth = dim_sub(wanted.dims[i], x->shape.dims[axis]);
        Dim before = dim_div(positive_part(growth), dim(2));
        Dim after = dim_sub(positive_part(growth), before);
        Shape none = shape_filled(x->shape.rank, dim(0));
        x = t_pad(g, x, shape_with(none, axis, before), shape_with(none, axis, after),
                  number_like(g, x, 0));
        x = t_slice_axis(g, x, axis, dim_div(negative_part(growth), dim(2)), wanted.dims[i], 1);
    }
    node->out[0] = x;
}
