/* Operators that sample images at computed positions: grids, regions and deformed windows. */
#include "frontend/ops/nn/interpolate.h"
#include "frontend/ops/nn/window.h"
#include "ir/tensor/repeat.h"

#include <inttypes.h>

static Value numbers_along(Graph *g, Shape shape, int axis, Type type)
{
    return t_cast(g, positions_along(g, shape, axis), type);
}

static Value kept_inside(Graph *g, Value position, Dim extent)
{
    Value raised = t_binary(g, OP_MAX, position, number_like(g, position, 0));
    return t_binary(g, OP_MIN, raised, dim_like(g, position, dim_offset(extent, -1)));
}

/* Mirrors at the centres of the outer pixels if `aligned`, and otherwise at their edges. */
static Value reflected(Graph *g, Value position, Dim extent, bool aligned)
{
    Dim period = dim_scale(dim_offset(extent, -aligned), 2);
    position = floored_remainder(g, position, dim_like(g, position, period));
    Value back = t_sub(g, dim_like(g, position, dim_offset(period, aligned - 1)), position);
    return t_binary(g, OP_MIN, position, back);
}

static Mix grid_mix(const OnnxNode *node, Value normalized, Dim extent)
{
    enum { ZEROS, BORDER, REFLECTION };
    static const char *const modes[] = {"linear", "nearest", "cubic", "bilinear", "bicubic", NULL};
    static Mix (*const mixes[])(Graph *, Value) = {linear_mix, nearest_mix, cubic_mix, linear_mix,
                                                   cubic_mix};
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    Graph *g = node->g;
    bool aligned = onnx_flag(node, "align_corners", false);
    int padding = onnx_choice(node, "padding_mode", paddings);
    Value doubled =
        t_mul(g, plus(g, normalized, 1), dim_like(g, normalized, dim_offset(extent, -aligned)));
    Value coordinate = scaled(g, aligned ? doubled : plus(g, doubled, -1), 0.5);
    /* An infinite coordinate is merely far outside. */
    coordinate = clamped(g, coordinate, -0x1p30, 0x1p30);
    Mix mix = mixes[onnx_choice(node, "mode", modes)](g, coordinate);
    for (int i = 0; i < mix.count && padding != ZEROS; i++)
        mix.positions[i] = padding == BORDER ? kept_inside(g, mix.positions[i], extent)
                                             : reflected(g, mix.positions[i], extent, aligned);
    return mix;
}

void lower_grid_sample(Graph *g, OnnxNode *node)
{
    Value x = node->in[0], grid = node->in[1];
    int rank = x->shape.rank - 2;
    if (!check_image(node, x) || !onnx_check_rank(node, grid, rank + 2, rank + 2, "the grid") ||
        !onnx_check_shape(
            node, grid,
            shape_with(shape_with(grid->shape, 0, x->shape.dims[0]), rank + 1, dim(rank)),
            "the grid"))
        return;
    Shape points = shape_part(grid->shape, 0, rank + 1),
          list = SHAPE(points.dims[0], shape_count(shape_part(points, 1, points.rank)));
    Value real = as_real(g, x);
    Images images = images_of(g, real);
    Mix mixes[MAX_SPATIAL_RANK];
    for (int axis = 0; axis < rank; axis++) {
        Value normalized = t_reshape(g, t_pick(g, grid, rank + 1, dim(rank - 1 - axis)), list);
        mixes[axis] = grid_mix(node, t_cast(g, normalized, real->type), images.size.dims[axis]);
    }
    Value y = sample(g, &images, numbers_along(g, list, 0, TYPE_I32), mixes, OP_ADD);
    y = t_reshape(g, t_cast(g, y, x->type), shape_insert(points, points.rank, x->shape.dims[1]));
    node->out[0] = channels_first(g, y);
}

void lower_affine_grid(Graph *g, OnnxNode *node)
{
    Value theta = node->in[0];
    Shape size = onnx_input_extents(node, 1, "size");
    int rank = size.rank - 2;
    if (rank != 2 && rank != 3)
        t_fail(g, "'size' must have 4 or 5 elements, but has %d", size.rank);
    if (onnx_failed(node) || !onnx_check_rank(node, theta, 3, 3, "theta") ||
        !onnx_check_shape(node, theta, SHAPE(theta->shape.dims[0], dim(rank), dim(rank + 1)),
                          "theta"))
        return;
    Shape shape = shape_insert(shape_part(size, 2, size.rank), rank, dim(rank));
    Shape column = shape_join(shape_with(shape_filled(rank + 1, dim(1)), 0, theta->shape.dims[0]),
                              SHAPE(dim(rank)));
    Value y = t_reshape(g, t_pick(g, theta, 2, dim(rank)), column);
    for (int axis = 0; axis < rank; axis++) {
        Dim last = dim_offset(shape.dims[axis], -1);
        Dim span =
            onnx_flag(node, "align_corners", false) ? dim_max(last, dim(1)) : shape.dims[axis];
        Value doubled = t_sub(g, scaled(g, numbers_along(g, shape, axis, theta->type), 2),
                              dim_like(g, theta, last));
        Value factor = t_reshape(g, t_pick(g, theta, 2, dim(rank - 1 - axis)), column);
        y = t_add(g, y, t_mul(g, factor, t_div(g, doubled, dim_like(g, theta, span))));
    }
    node->out[0] = y;
}

/*
 * Pooling over regions. Each bin of each region takes a grid of samples whose size follows from the
 * data. A loop visits the points of the largest grid, and a bin passes over those that it lacks.
 */

/* Along one axis; each broadcasts to [regions, rows, columns]. */
typedef struct Bins {
    Value start, step, count;
    Dim most; /* The greatest count */
} Bins;

typedef struct Regions {
    Images images;
    Value which;
    Bins bins[2];
    bool interpolates;
    ScalarOp op;
} Regions;

static Dim greatest(Graph *g, Value counts, int64_t limit)
{
    Value whole = t_cast(g, counts, TYPE_I32);
    Value most = t_reduce(g, OP_MAX, whole, axis_range(0, whole->shape.rank));
    return t_define(g, t_binary(g, OP_MAX, most, number_like(g, most, 0)), (Range){0, limit},
                    "the number of samples along a bin of a region");
}

/* A point up to a pixel outside the image takes the edge's value, and one further out is zero. */
static Mix aligned_mix(Graph *g, Value coordinate, Dim extent)
{
    Value is_near =
        t_binary(g, OP_AND, t_binary(g, OP_LESS_EQUAL, number_like(g, coordinate, -1), coordinate),
                 t_binary(g, OP_LESS_EQUAL, coordinate, dim_like(g, coordinate, extent)));
    Value far_outside = number_like(g, coordinate, -2);
    return linear_mix(g, t_select(g, is_near, kept_inside(g, coordinate, extent), far_outside));
}

/* `total` with the sample at one point of every bin. */
static Value add_point(Graph *g, const Regions *regions, Dim point, Value total)
{
    Dim columns = regions->bins[1].most, at[] = {dim_div(point, columns), dim_mod(point, columns)};
    Value exists = t_number(g, TYPE_BOOL, 1);
    Mix mixes[2];
    for (int axis = 0; axis < 2; axis++) {
        const Bins *bins = &regions->bins[axis];
        Value number = dim_like(g, total, at[axis]);
        Value coordinate = t_add(
            g, bins->start, t_mul(g, plus(g, number, regions->interpolates ? 0.5 : 0), bins->step));
        exists = t_binary(g, OP_AND, exists, t_binary(g, OP_LESS, number, bins->count));
        mixes[axis] = regions->interpolates
                          ? aligned_mix(g, coordinate, regions->images.size.dims[axis])
                          : nearest_mix(g, coordinate);
    }
    Value next = t_binary(g, regions->op, total,
                          sample(g, &regions->images, regions->which, mixes, regions->op));
    return t_select(g, t_insert_axis(g, exists, exists->shape.rank), next, total);
}

/* [regions, rows, columns, channels]. A bin without samples is 0. */
static Value pool_regions(Graph *g, const Regions *regions, Shape shape)
{
    enum { MAX_UNROLLED = 4 };
    Type type = regions->images.pixels->type;
    Dim points = dim_mul(regions->bins[0].most, regions->bins[1].most);
    Value total = t_fill(g, type, scalar_identity(regions->op, type), shape);
    if (dim_is_constant(points) && points.constant <= MAX_UNROLLED) {
        for (int64_t point = 0; point < points.constant; point++)
            total = add_point(g, regions, dim(point), total);
    } else {
        Repeat loop = repeat_begin(g, points);
        Regions inner = *regions;
        total = repeat_carry(&loop, total);
        inner.images.pixels = repeat_use(&loop, regions->images.pixels);
        inner.which = repeat_use(&loop, regions->which);
        for (Bins *bins = inner.bins; bins < inner.bins + 2; bins++) {
            bins->start = repeat_use(&loop, bins->start);
            bins->step = repeat_use(&loop, bins->step);
            bins->count = repeat_use(&loop, bins->count);
        }
        total = add_point(loop.body, &inner, loop.trip, total);
        repeat_end(&loop, &total, 1);
    }
    Value fewest = t_binary(g, OP_MIN, regions->bins[0].count, regions->bins[1].count);
    return t_select(g, t_insert_axis(g, is_above(g, fewest, 0), fewest->shape.rank), total,
                    t_number(g, type, 0));
}

/* A column of the regions' table, as [regions, 1, 1]. */
static Value region_field(Graph *g, Value table, int column)
{
    return t_reshape(g, t_pick(g, table, 1, dim(column)),
                     SHAPE(table->shape.dims[0], dim(1), dim(1)));
}

static bool check_regions(const OnnxNode *node, int columns, const int64_t *bins)
{
    Value table = node->in[1];
    if (bins[0] < 1 || bins[1] < 1 || bins[0] > DIM_LIMIT || bins[1] > DIM_LIMIT)
        t_fail(node->g, "a region cannot have %" PRId64 " by %" PRId64 " bins", bins[0], bins[1]);
    return onnx_check_rank(node, node->in[0], 4, 4, "the input") &&
           onnx_check_float(node, node->in[0], "the input") &&
           onnx_check_rank(node, table, 2, 2, "the regions") &&
           onnx_check_shape(node, table, shape_with(table->shape, 1, dim(columns)), "the regions");
}

static Value image_numbers(Graph *g, Value given, Value x, Dim count)
{
    Value numbers = checked_from_front(g, given, x->shape.dims[0]);
    return t_reshape(g, t_cast(g, numbers, TYPE_I32), SHAPE(count, dim(1), dim(1)));
}

void lower_roi_align(Graph *g, OnnxNode *node)
{
    enum { MAX_SAMPLES = 1 << 15 };
    static const char *const modes[] = {"avg", "max", NULL};
    static const char *const origins[] = {"half_pixel", "output_half_pixel", NULL};
    int64_t counts[] = {onnx_int(node, "output_height", 1), onnx_int(node, "output_width", 1)};
    int64_t ratio = onnx_int(node, "sampling_ratio", 0);
    if (ratio > MAX_SAMPLES)
        t_fail(g, "attribute 'sampling_ratio' must be at most %d", MAX_SAMPLES);
    if (!check_regions(node, 4, counts))
        return;
    bool is_shifted =
        node->opset >= 16 && !onnx_choice(node, "coordinate_transformation_mode", origins);
    Value x = node->in[0];
    Value corners =
        scaled(g, t_cast(g, node->in[1], x->type), onnx_float(node, "spatial_scale", 1));
    corners = plus(g, corners, is_shifted ? -0.5 : 0);
    Shape shape = SHAPE(node->in[1]->shape.dims[0], dim(counts[0]), dim(counts[1]));
    Regions regions = {images_of(g, x), .interpolates = true,
                       .op = onnx_choice(node, "mode", modes) ? OP_MAX : OP_ADD};
    regions.which = image_numbers(g, node->in[2], x, shape.dims[0]);
    for (int axis = 0; axis < 2 && !onnx_failed(node); axis++) {
        Bins *bins = &regions.bins[axis];
        Value start = region_field(g, corners, 1 - axis),
              size = t_sub(g, region_field(g, corners, 3 - axis), start);
        size = is_shifted ? size : t_binary(g, OP_MAX, size, number_like(g, x, 1));
        size = t_div(g, size, number_like(g, x, (double)counts[axis]));
        bins->start = t_add(g, start, t_mul(g, numbers_along(g, shape, axis + 1, x->type), size));
        bins->count = ratio > 0 ? number_like(g, x, (double)ratio) : t_unary(g, OP_CEIL, size);
        bins->step = t_div(g, size, bins->count);
        bins->most = ratio > 0 ? dim(ratio) : greatest(g, bins->count, MAX_SAMPLES);
    }
    if (onnx_failed(node))
        return;
    Value y = pool_regions(g, &regions, shape_insert(shape, 3, x->shape.dims[1]));
    Value samples = t_binary(g, OP_MAX, t_mul(g, regions.bins[0].count, regions.bins[1].count),
                             number_like(g, x, 1));
    if (regions.op == OP_ADD)
        y = t_div(g, y, t_insert_axis(g, samples, samples->shape.rank));
    node->out[0] = channels_first(g, y);
}

/* Ties go away from zero. */
static Value rounded(Graph *g, Value x)
{
    Value size = t_unary(g, OP_FLOOR, plus(g, t_unary(g, OP_ABS, x), 0.5));
    return t_select(g, is_below(g, x, 0), t_unary(g, OP_NEG, size), size);
}

static Value edge_within(Graph *g, Value edge, Dim extent)
{
    return kept_inside(g, edge, dim_offset(extent, 1));
}

void lower_max_roi_pool(Graph *g, OnnxNode *node)
{
    int64_t counts[2];
    onnx_require(node, "pooled_shape");
    read_axis_list(node, "pooled_shape", 2, 1, counts);
    if (!check_regions(node, 5, counts))
        return;
    Value x = node->in[0], table = t_cast(g, node->in[1], x->type);
    Value corners = rounded(g, scaled(g, table, onnx_float(node, "spatial_scale", 1)));
    Shape shape = SHAPE(table->shape.dims[0], dim(counts[0]), dim(counts[1]));
    Regions regions = {images_of(g, x), .op = OP_MAX};
    regions.which = image_numbers(g, region_field(g, table, 0), x, shape.dims[0]);
    for (int axis = 0; axis < 2 && !onnx_failed(node); axis++) {
        Bins *bins = &regions.bins[axis];
        Dim extent = regions.images.size.dims[axis];
        Value start = region_field(g, corners, 2 - axis), one = number_like(g, x, 1);
        Value size = t_binary(
            g, OP_MAX, t_add(g, t_sub(g, region_field(g, corners, 4 - axis), start), one), one);
        size = t_div(g, size, number_like(g, x, (double)counts[axis]));
        Value bin = numbers_along(g, shape, axis + 1, x->type);
        Value end = t_add(g, start, t_unary(g, OP_CEIL, t_mul(g, t_add(g, bin, one), size)));
        bins->start =
            edge_within(g, t_add(g, start, t_unary(g, OP_FLOOR, t_mul(g, bin, size))), extent);
        bins->count = t_sub(g, edge_within(g, end, extent), bins->start);
        bins->step = one;
        bins->most = greatest(g, bins->count, dim_range(extent).max);
    }
    if (onnx_failed(node))
        return;
    Value y = pool_regions(g, &regions, shape_insert(shape, 3, x->shape.dims[1]));
    node->out[0] = channels_first(g, y);
}

/*
 * The input at each tap of each deformed window: [batch, offset groups, taps, outputs, channels].
 */
static Value deformed_windows(const OnnxNode *node, const Window *window, Dim groups)
{
    Graph *g = node->g;
    Value x = node->in[0], mask = node->in[4];
    Shape taps = {.rank = window->rank}, outputs = taps;
    for (int axis = 0; axis < window->rank; axis++) {
        taps.dims[axis] = window->size[axis];
        outputs.dims[axis] = window->output[axis];
    }
    Dim batch = x->shape.dims[0], each = dim_mul(groups, shape_count(taps));
    Dim channels = whole_quotient(g, x->shape.dims[1], groups,
                                  "the channels of the input and of its offset groups");
    if (!onnx_check_shape(node, node->in[2],
                          shape_join(SHAPE(batch, dim_scale(each, window->rank)), outputs),
                          "the offsets") ||
        (mask &&
         !onnx_check_shape(node, mask, shape_join(SHAPE(batch, each), outputs), "the mask")))
        return x;
    Shape list = SHAPE(dim_mul(batch, groups), shape_count(taps), shape_count(outputs));
    Value offsets = t_reshape(g, node->in[2], shape_insert(list, 2, dim(window->rank)));
    x = t_reshape(g, x, shape_with(shape_with(x->shape, 0, list.dims[0]), 1, channels));
    if (onnx_failed(node))
        return x;

    Images images = images_of(g, x);
    Mix mixes[MAX_SPATIAL_RANK];
    Shape grid = shape_join(taps, outputs);
    for (int axis = 0; axis < window->rank; axis++) {
        Value regular = t_add(
            g, scaled(g, positions_along(g, grid, axis), (double)window->dilation[axis]),
            scaled(g, positions_along(g, grid, window->rank + axis), (double)window->stride[axis]));
        regular = t_cast(g, t_sub(g, regular, t_dim(g, window->before[axis])), x->type);
        regular = t_reshape(g, t_broadcast(g, regular, grid), shape_part(list, 1, 3));
        mixes[axis] = linear_mix(g, t_add(g, regular, t_pick(g, offsets, 2, dim(axis))));
    }
    Value y = sample(g, &images, numbers_along(g, list, 0, TYPE_I32), mixes, OP_ADD);
    if (mask)
        y = t_mul(g, y, t_reshape(g, mask, shape_insert(list, 3, dim(1))));
    return t_reshape(g, y, SHAPE(batch, groups, list.dims[1], list.dims[2], channels));
}

void lower_deform_conv(Graph *g, OnnxNode *node)
{
    Value x = node->in[0], filter = node->in[1], bias = node->in[3];
    int64_t groups = onnx_int(node, "group", 1), offset_groups = onnx_int(node, "offset_group", 1);
    if (groups < 1 || groups > DIM_LIMIT || offset_groups < 1 || offset_groups > DIM_LIMIT)
        t_fail(g, "attributes 'group' and 'offset_group' must be counts of groups");
    if (!check_image(node, x) || !onnx_check_float(node, x, "the input") ||
        !onnx_check_rank(node, filter, x->shape.rank, x->shape.rank, "the filter") ||
        (bias && !onnx_check_shape(node, bias, SHAPE(filter->shape.dims[0]), "the bias")))
        return;
    PaddedWindow padded = read_window(node, filter);
    slide_window(g, &padded, x, SLIDE_FILTER);
    Value windows = deformed_windows(node, &padded.window, dim(offset_groups));
    if (onnx_failed(node))
        return;

    /* What is left is a convolution along the taps, with one output for each window. */
    Dim taps = windows->shape.dims[2], count = dim_mul(x->shape.dims[0], windows->shape.dims[3]);
    windows = t_reshape(g, t_transpose(g, windows, PERMUTATION(0, 3, 2, 1, 4)),
                        SHAPE(count, taps, x->shape.dims[1]));
    Value weights = t_reshape(g, filter, SHAPE(filter->shape.dims[0], filter->shape.dims[1], taps));
    Window whole = {1, {taps}, {1}, {1}, {dim(0)}, {dim(1)}};
    Value y =
        t_conv(g, windows, t_transpose(g, weights, PERMUTATION(2, 1, 0)), &whole, (int)groups);
    if (bias)
        y = t_add(g, y, bias);
    Shape shape = shape_join(
        shape_with(shape_part(node->in[2]->shape, 1, x->shape.rank), 0, x->shape.dims[0]),
        SHAPE(filter->shape.dims[0]));
    node->out[0] = channels_first(g, t_reshape(g, y, shape));
}
