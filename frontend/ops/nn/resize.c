/* Resize and Upsample: their attributes, and the size and scale of each axis. */
#include "frontend/ops/nn/resample.h"

#include <math.h>

/* Before opset 13, an empty tensor stands for an absent input. */
static bool is_given(Value v)
{
    return v && !dim_is(shape_count(v->shape), 0);
}

/* An f32 vector of `count` elements. */
static Value read_vector(const OnnxNode *node, Value v, int count, const char *what)
{
    Graph *g = node->g;
    if (!onnx_check_float(node, v, what))
        return v;
    if (!dim_is(shape_count(v->shape), count))
        return t_fail(g, "%s has shape %s, but must have %d elements", what,
                      shape_string(g->arena, v->shape), count);
    return t_cast(g, t_reshape(g, v, SHAPE(dim(count))), TYPE_F32);
}

/* `most` bounds the size, but for its rounding. Code without a heap needs that bound. */
static Dim define_size(Graph *g, Value size, double most)
{
    Range range = {0, (int64_t)fmin(most * (1 + 1e-6) + 1, (double)DIM_LIMIT)};
    Value whole = t_cast(g, t_unary(g, OP_FLOOR, size), TYPE_I64);
    return t_define(g, whole, range, "the size of the output");
}

static double longest(Dim length)
{
    return dim_range(length).max < DIM_LIMIT ? (double)dim_range(length).max : INFINITY;
}

/* floor(length * scale) */
static Dim scaled_length(Graph *g, Dim length, Value scale)
{
    Scalar known = {.real = INFINITY};
    if (t_as_scalar(scale, &known)) {
        if (!(known.real > 0 && known.real <= (double)DIM_LIMIT)) {
            t_fail(g, "a scale is %g, but must be a positive factor", known.real);
            return length;
        }
        /* These products are exact, and as Dims they can be compared with other sizes. */
        for (int64_t denominator = 1; denominator <= 16; denominator *= 2) {
            double numerator = known.real * (double)denominator;
            if (numerator == floor(numerator) && numerator <= 256)
                return dim_div(dim_scale(length, (int64_t)numerator), dim(denominator));
        }
    }
    return define_size(g, t_mul(g, real_length(g, length), scale), longest(length) * known.real);
}

static void size_by_scales(const OnnxNode *node, Resampling *how, Value scales)
{
    Graph *g = node->g;
    scales = read_vector(node, scales, how->axis_count, "input 'scales'");
    for (int i = 0; i < how->axis_count; i++) {
        ResizedAxis *axis = &how->axes[i];
        Scalar known;
        axis->scale = t_pick(g, scales, 0, dim(i));
        how->enlarges |= t_as_scalar(axis->scale, &known) && known.real > 1;
        axis->output = scaled_length(g, node->in[0]->shape.dims[axis->axis], axis->scale);
    }
}

/* Gives every axis the smallest or the largest of their scales. */
static void keep_aspect_ratio(Graph *g, Resampling *how, Shape input, ScalarOp choose)
{
    double most_scale = 0;
    for (int i = 0; i < how->axis_count; i++) {
        double shortest = fmax((double)dim_range(input.dims[how->axes[i].axis]).min, 1);
        most_scale = fmax(most_scale, longest(how->axes[i].output) / shortest);
    }
    Value scale = how->axes[0].scale;
    for (int i = 1; i < how->axis_count; i++)
        scale = t_binary(g, choose, scale, how->axes[i].scale);
    for (int i = 0; i < how->axis_count; i++) {
        ResizedAxis *axis = &how->axes[i];
        Value size = t_mul(g, real_length(g, input.dims[axis->axis]), scale);
        axis->scale = scale;
        double most =
            choose == OP_MIN ? longest(axis->output) : longest(input.dims[axis->axis]) * most_scale;
        axis->output = define_size(g, t_add(g, size, number_like(g, size, 0.5)), most);
    }
}

static void size_by_sizes(const OnnxNode *node, Resampling *how)
{
    static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
    enum { STRETCH, NOT_LARGER };
    Graph *g = node->g;
    Shape input = node->in[0]->shape;
    Dims sizes = onnx_input_dims(node, 3, ANY_EXTENT, "sizes");
    if (sizes.count != how->axis_count) {
        t_fail(g, "input 'sizes' has %d elements, but must have %d", sizes.count, how->axis_count);
        return;
    }
    for (int i = 0; i < how->axis_count; i++) {
        ResizedAxis *axis = &how->axes[i];
        Dim length = input.dims[axis->axis];
        axis->output = sizes.items[i];
        t_require_at_most(g, dim(0), axis->output, "the size of the output");
        axis->scale = dim_equal(axis->output, length)
                          ? t_number(g, TYPE_F32, 1)
                          : t_div(g, real_length(g, axis->output), real_length(g, length));
    }
    int policy = onnx_choice(node, "keep_aspect_ratio_policy", policies);
    if (policy != STRETCH && how->axis_count > 0)
        keep_aspect_ratio(g, how, input, policy == NOT_LARGER ? OP_MIN : OP_MAX);
}

static void read_region(const OnnxNode *node, Resampling *how)
{
    Graph *g = node->g;
    if (!is_given(node->in[1])) {
        t_fail(g, "tf_crop_and_resize needs the input 'roi'");
        return;
    }
    Value roi = onnx_input_specialized(node, 1);
    roi = read_vector(node, roi, 2 * how->axis_count, "input 'roi'");
    for (int i = 0; i < how->axis_count; i++) {
        how->axes[i].start = t_pick(g, roi, 0, dim(i));
        how->axes[i].end = t_pick(g, roi, 0, dim(i + how->axis_count));
    }
}

static void choose_axes(const OnnxNode *node, Resampling *how)
{
    Axes axes = onnx_axes_or_all(node, onnx_ints(node, "axes"), node->in[0]->shape.rank);
    how->axis_count = axes.count;
    for (int i = 0; i < axes.count; i++)
        how->axes[i].axis = axes.items[i];
}

/* Resamples the axes that change. */
static void finish(OnnxNode *node, Resampling how)
{
    if (onnx_failed(node))
        return;
    int kept = 0;
    for (int i = 0; i < how.axis_count; i++) {
        ResizedAxis axis = how.axes[i];
        bool is_whole = !axis.start || (t_is_number(axis.start, 0) && t_is_number(axis.end, 1));
        if (!is_whole || !t_is_number(axis.scale, 1))
            how.axes[kept++] = axis;
    }
    how.axis_count = kept;
    node->out[0] = resample(node->g, node->in[0], &how);
}

void lower_resize(Graph *g, OnnxNode *node)
{
    static const char *const filters[] = {"nearest", "linear", "cubic", NULL};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil", NULL};
    static const char *const mappings[] = {
        "half_pixel",    "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn",
        "align_corners", "asymmetric",           "tf_crop_and_resize", NULL,
    };
    Resampling how = {0};
    how.filter = (Filter)onnx_choice(node, "mode", filters);
    how.mapping = (Mapping)onnx_choice(node, "coordinate_transformation_mode", mappings);
    if (how.filter == FILTER_NEAREST)
        how.rounding = (Rounding)onnx_choice(node, "nearest_mode", roundings);
    how.antialias = onnx_flag(node, "antialias", false);
    how.exclude_outside = onnx_flag(node, "exclude_outside", false);
    how.cubic_a = onnx_float(node, "cubic_coeff_a", -0.75);
    how.extrapolation = onnx_float(node, "extrapolation_value", 0);
    choose_axes(node, &how);

    if (is_given(node->in[2]) == is_given(node->in[3]))
        t_fail(g, "exactly one of the inputs 'scales' and 'sizes' must be given");
    else if (is_given(node->in[2]))
        size_by_scales(node, &how, onnx_input_specialized(node, 2));
    else
        size_by_sizes(node, &how);
    if (how.mapping == MAP_CROP)
        read_region(node, &how);
    finish(node, how);
}

static void upsample(OnnxNode *node, Value scales)
{
    static const char *const modes[] = {"nearest", "linear", "bilinear", NULL};
    Resampling how = {.mapping = MAP_ASYMMETRIC, .rounding = ROUND_BY_SCALE};
    how.filter = onnx_choice(node, "mode", modes) ? FILTER_LINEAR : FILTER_NEAREST;
    choose_axes(node, &how);
    size_by_scales(node, &how, scales);
    finish(node, how);
}

/* Resize in opset 10, and Upsample from opset 9. */
void lower_upsample(Graph *g, OnnxNode *node)
{
    (void)g;
    upsample(node, onnx_input_specialized(node, 1));
}

void lower_upsample_by_attribute(Graph *g, OnnxNode *node)
{
    Reals scales = onnx_floats(node, "scales");
    /* The first version scales only the height and width of an image. */
    if (!scales.items && onnx_has(node, "height_scale")) {
        double height = onnx_float(node, "height_scale", 1);
        double width = onnx_float(node, "width_scale", 1);
        const double image[] = {1, 1, height, width};
        scales = (Reals){COUNT_OF(image), ARENA_COPY(g->arena, double, image, COUNT_OF(image))};
    }
    if (scales.items || onnx_require(node, "scales"))
        upsample(node, t_constant(g, TYPE_F64, SHAPE(dim(scales.count)), scales.items));
}
