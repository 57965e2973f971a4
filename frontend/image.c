/* All arithmetic is in NHWC, and only the last step of an input, or the first of an output, is in
 * the model's layout. That transpose cancels against a convolution's. */
#include "frontend/image.h"

#include "frontend/formulas.h"
#include "support/suggest.h"

#include <string.h>

enum { CHANNEL_AXIS = 3, COLORS = 3 };

const ImageLayout image_layouts[] = {
    {"nchw", 4, 0, 2, 1},
    {"nhwc", 4, 0, 1, 3},
    {"chw", 3, -1, 1, 0},
    {"hwc", 3, -1, 0, 2},
    {"nhw", 3, 0, 1, -1},
    {"hw", 2, -1, 0, -1},
    {NULL},
};

const ImageOption *image_option_for(ImageOptions options, const char *name)
{
    for (int i = 0; i < options.count; i++)
        if (strcmp(options.items[i].name, name) == 0)
            return &options.items[i];
    return NULL;
}

const ImageOption *image_with_steps(Arena *arena, const ImageOption *option, Quantization steps)
{
    ImageOption *copy = ARENA_COPY(arena, ImageOption, option, 1);
    /* A model that takes u8 has the scaling of pixels in its scale. */
    if (steps.type == TYPE_I8 || option->mean.count || option->std.count)
        copy->steps = steps;
    return copy;
}

bool image_check_names(ImageOptions options, const Port *ports, int count, bool is_input,
                       Diagnostic *diagnostic)
{
    for (int i = 0; i < options.count; i++) {
        const char *name = options.items[i].name;
        Suggestion suggestion = {.arena = diagnostic->arena, .typed = name};
        int port = 0;
        for (; port < count && strcmp(ports[port].name, name) != 0; port++)
            suggestion_offer(&suggestion, ports[port].name);
        if (port < count)
            continue;
        return fail(diagnostic, STATUS_USAGE, "%s: the model has no %s '%s'%s%s",
                    is_input ? "--image" : "--image-output", is_input ? "input" : "output", name,
                    strchr(name, ':') ? " (after a name come :rgba, :rgb, :gray, :mean=, :std=, "
                                        ":bgr, or a layout such as :nchw)"
                                      : "",
                    suggestion_hint(&suggestion));
    }
    return true;
}

static Dim extent_at(Shape shape, int axis)
{
    return axis < 0 ? dim(1) : shape.dims[axis];
}

static bool fits(const ImageLayout *layout, Shape shape)
{
    if (layout->rank != shape.rank)
        return false;
    Dim channels = extent_at(shape, layout->channels);
    return dim_is(channels, 1) || dim_is(channels, COLORS);
}

/* A layout without channels is the last resort. The 1 in [1, height, width] counts as a batch. */
static const ImageLayout *guess_layout(Shape shape, Diagnostic *diagnostic)
{
    const ImageLayout *found = NULL;
    for (const ImageLayout *layout = image_layouts; layout->name; layout++) {
        if (!fits(layout, shape) || (layout->channels == 0 && dim_is(shape.dims[0], 1)))
            continue;
        if (found && layout->channels >= 0)
            fail(diagnostic, STATUS_USAGE, "%s could be %s or %s; add :%s or :%s",
                 shape_string(diagnostic->arena, shape), found->name, layout->name, found->name,
                 layout->name);
        found = found ? found : layout;
    }
    return found;
}

static bool check_scaling(const ImageOption *option, Type type, Dim channels,
                          Diagnostic *diagnostic)
{
    type = option->steps.scale ? TYPE_F32 : type;
    if (type == TYPE_BOOL || type == TYPE_I8)
        return fail(diagnostic, STATUS_USAGE, "it is %s%s, which cannot hold pixels",
                    type_name(type), type == TYPE_I8 ? " without one constant scale" : "");
    if (!type_is_float(type) && (option->mean.count || option->std.count))
        return fail(diagnostic, STATUS_USAGE,
                    "it is %s, which holds pixels as they are; leave out mean and std",
                    type_name(type));
    if (dim_is(channels, 1) && (option->mean.count > 1 || option->std.count > 1))
        return fail(diagnostic, STATUS_USAGE, "it has one channel; give one mean and one std");
    return true;
}

const ImageLayout *image_layout(const ImageOption *option, Type type, Shape shape,
                                Diagnostic *diagnostic)
{
    const ImageLayout *layout = option->layout ? option->layout : guess_layout(shape, diagnostic);
    const char *spelled = shape_string(diagnostic->arena, shape);
    if (!layout)
        fail(diagnostic, STATUS_USAGE,
             "%s is not a picture, which has 1 or 3 channels before or after its height and "
             "width; if their number varies, fix it with --dim",
             spelled);
    else if (!fits(layout, shape))
        fail(diagnostic, STATUS_USAGE, "%s is not %s with 1 or 3 channels", spelled, layout->name);
    else
        check_scaling(option, type, extent_at(shape, layout->channels), diagnostic);
    return failed(diagnostic) ? NULL : layout;
}

int image_pixel_rank(const ImageLayout *layout)
{
    return layout->batch < 0 ? 3 : 4;
}

int image_model_axis(const ImageLayout *layout, int axis)
{
    if (layout->batch < 0)
        return layout->height + axis;
    return axis == 0 ? layout->batch : layout->height + axis - 1;
}

static bool is_planar(const ImageLayout *layout)
{
    return layout->channels >= 0 && layout->channels < layout->height;
}

/* [batch, height, width, channels] */
static Shape working_shape(const ImageLayout *layout, Shape shape, Dim channels)
{
    return SHAPE(extent_at(shape, layout->batch), shape.dims[layout->height],
                 shape.dims[layout->height + 1], channels);
}

static Shape pixel_shape(const ImageLayout *layout, Shape shape, PixelFormat format)
{
    return shape_part(working_shape(layout, shape, dim(format)), layout->batch < 0, 4);
}

/* model = pixel * scale + offset, for each of the model's channels. */
typedef struct Scaling {
    double scale[COLORS], offset[COLORS];
} Scaling;

static double channel_value(PerChannel given, int channel, double otherwise)
{
    return given.count ? given.values[channel % given.count] : otherwise;
}

/* In the pixels' order. */
static Scaling scaling_to_model(const ImageOption *option, Type type)
{
    Scaling scaling;
    for (int i = 0; i < COLORS; i++) {
        int channel = option->is_bgr ? COLORS - 1 - i : i;
        double std = channel_value(option->std, channel, 1);
        scaling.scale[i] = type_is_float(type) || option->steps.scale ? 1 / (255 * std) : 1;
        scaling.offset[i] = -channel_value(option->mean, channel, 0) / std;
    }
    return scaling;
}

static Scaling invert(Scaling scaling)
{
    for (int i = 0; i < COLORS; i++) {
        scaling.offset[i] /= -scaling.scale[i];
        scaling.scale[i] = 1 / scaling.scale[i];
    }
    return scaling;
}

/* A scalar if all channels agree, since the arithmetic then vectorizes along whole rows. */
static Value per_channel(Graph *g, const double *values, int channels)
{
    if (values[0] == values[1] && values[1] == values[2])
        return t_number(g, TYPE_F32, values[0]);
    float *elements = ARENA_ARRAY(g->arena, float, PIXELS_RGBA);
    for (int i = 0; i < COLORS; i++)
        elements[i] = (float)values[i];
    return t_constant(g, TYPE_F32, SHAPE(dim(channels > COLORS ? channels : COLORS)), elements);
}

static Value apply_scaling(Graph *g, Value x, Scaling scaling)
{
    int channels = (int)shape_last(x->shape).constant;
    x = t_mul(g, x, per_channel(g, scaling.scale, channels));
    Value offset = per_channel(g, scaling.offset, channels);
    return t_is_number(offset, 0) ? x : t_add(g, x, offset);
}

/* Luma, by the weights of ITU-R BT.601. */
static Value to_gray(Graph *g, Value x)
{
    static const double weights[COLORS] = {0.299, 0.587, 0.114};
    Value sum = NULL;
    for (int i = 0; i < COLORS; i++) {
        Value color = t_cast(g, t_slice_axis(g, x, CHANNEL_AXIS, dim(i), dim(1), 1), TYPE_F32);
        Value term = t_mul(g, color, t_number(g, TYPE_F32, weights[i]));
        sum = sum ? t_add(g, sum, term) : term;
    }
    return sum;
}

/* Three color channels from one, three or four, reversed if the model wants BGR. */
static Value take_colors(Graph *g, Value x, bool is_bgr)
{
    if (dim_is(shape_last(x->shape), 1))
        return t_broadcast(g, x, shape_with(x->shape, CHANNEL_AXIS, dim(COLORS)));
    return t_slice_axis(g, x, CHANNEL_AXIS, dim(is_bgr ? COLORS - 1 : 0), dim(COLORS),
                        is_bgr ? -1 : 1);
}

/* Casts saturate. */
static Value narrow_to(Graph *g, Value x, Type type)
{
    return t_cast(g, type_is_float(type) ? x : t_unary(g, OP_ROUND, x), type);
}

Value image_add_input(Graph *g, const ImageOption *option, Type type, Shape shape)
{
    const ImageLayout *layout = image_layout(option, type, shape, g->diagnostic);
    if (!layout)
        return NULL;
    Value x = graph_add_input(g, option->name, TYPE_U8, pixel_shape(layout, shape, option->format));
    g->inputs.items[g->inputs.count - 1].image = option->format;
    if (failed(g->diagnostic))
        return NULL;

    /* Alpha is scaled too and dropped afterwards, by a view, so that a pixel is a whole vector. */
    bool has_colors = dim_is(extent_at(shape, layout->channels), COLORS);
    x = t_with_rank(g, x, 4);
    x = has_colors || option->format == PIXELS_GRAY ? t_cast(g, x, TYPE_F32) : to_gray(g, x);
    x = apply_scaling(g, x, scaling_to_model(option, type));
    Quantization steps = option->steps;
    x = steps.scale ? t_quantize(g, t_div(g, x, t_number(g, TYPE_F32, steps.scale)),
                                 t_number(g, type, steps.zero))
                    : narrow_to(g, x, type);
    if (has_colors)
        x = take_colors(g, x, option->is_bgr);
    return t_reshape(g, is_planar(layout) ? t_move_axis(g, x, CHANNEL_AXIS, 1) : x, shape);
}

static Value add_alpha(Graph *g, Value colors)
{
    Value alpha = t_fill(g, TYPE_U8, scalar_highest(TYPE_U8),
                         shape_with(colors->shape, CHANNEL_AXIS, dim(1)));
    return t_concat(g, (Value[]){colors, alpha}, 2, CHANNEL_AXIS);
}

void image_add_output(Graph *g, const ImageOption *option, Value x)
{
    Type type = x->type;
    Shape shape = x->shape;
    const ImageLayout *layout = image_layout(option, type, shape, g->diagnostic);
    if (!layout) {
        fail_context(g->diagnostic, "the output '%s'", option->name);
        return;
    }
    Dim channels = extent_at(shape, layout->channels);
    bool has_colors = dim_is(channels, COLORS);
    x = is_planar(layout) ? t_move_axis(g, t_with_rank(g, x, 4), 1, CHANNEL_AXIS)
                          : t_reshape(g, x, working_shape(layout, shape, channels));
    if (has_colors)
        x = take_colors(g, x, option->is_bgr);
    Quantization steps = option->steps;
    x = steps.scale
            ? t_dequantize(g, t_number(g, TYPE_F32, steps.scale), x, t_number(g, type, steps.zero))
            : t_cast(g, x, TYPE_F32);
    x = apply_scaling(g, x, invert(scaling_to_model(option, type)));
    if (has_colors && option->format == PIXELS_GRAY)
        x = to_gray(g, clamped(g, x, 0, 255));
    x = narrow_to(g, x, TYPE_U8);
    if (option->format != PIXELS_GRAY)
        x = take_colors(g, x, false);
    if (option->format == PIXELS_RGBA)
        x = add_alpha(g, x);
    graph_add_output(g, option->name, t_reshape(g, x, pixel_shape(layout, shape, option->format)));
    g->outputs.items[g->outputs.count - 1].image = option->format;
}
