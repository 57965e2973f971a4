/* --image and --image-output: the arithmetic between 8-bit pixels and a model's own tensors. */
#pragma once

#include "ir/graph/graph.h"

/* Where a model's tensor has each of a picture's axes, or -1. The width follows the height. */
typedef struct ImageLayout {
    const char *name;
    int rank, batch, height, channels;
} ImageLayout;

/* Ends with a NULL name. */
extern const ImageLayout image_layouts[];

/* One value for all channels, or one for each in the model's order; or none. */
typedef struct PerChannel {
    int count;
    double values[3];
} PerChannel;

/* The model's value is (pixel / 255 - mean) / std, in `steps` if there are any. For any other
 * tensor of integers it is the pixel itself. */
typedef struct ImageOption {
    const char *name;
    PixelFormat format;
    PerChannel mean, std;
    bool is_bgr;               /* The model's order; pixels always start with red. */
    const ImageLayout *layout; /* NULL to tell it from the shape. */
    Quantization steps;
} ImageOption;

typedef LIST(ImageOption) ImageOptions;

const ImageOption *image_option_for(ImageOptions options, const char *name);
/* The option for a tensor with these steps, which may be none. */
const ImageOption *image_with_steps(Arena *arena, const ImageOption *option, Quantization steps);
/* Fails for the first option that names none of the ports. */
bool image_check_names(ImageOptions options, const Port *ports, int count, bool is_input,
                       Diagnostic *diagnostic);
/* The layout of a tensor, checked against the option; NULL after a failure. */
const ImageLayout *image_layout(const ImageOption *option, Type type, Shape shape,
                                Diagnostic *diagnostic);
/* The axis of the model's tensor that matches this axis of the pixels, which is not their last. */
int image_model_axis(const ImageLayout *layout, int axis);
int image_pixel_rank(const ImageLayout *layout);

/* Adds an input of pixels, and returns the tensor of this type and shape that the model reads. */
Value image_add_input(Graph *g, const ImageOption *option, Type type, Shape shape);
/* Adds the model's tensor as an output of pixels. */
void image_add_output(Graph *g, const ImageOption *option, Value x);
