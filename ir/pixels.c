#include "ir/pixels.h"

#include "ir/program.h"

const char *pixel_format_name(PixelFormat format)
{
    switch (format) {
    case PIXELS_GRAY:
        return "gray";
    case PIXELS_RGB:
        return "rgb";
    case PIXELS_RGBA:
        return "rgba";
    case PIXELS_NONE:
        break;
    }
    return NULL;
}

bool looks_like_planar_picture(const ProgramTensor *tensor)
{
    enum { SMALLEST_SIDE = 8 };
    if (!type_is_float(tensor->type) || tensor->rank < 3 || tensor->rank > 4)
        return false;
    const ProgramAxis *axes = &tensor->axes[tensor->rank - 3];
    return axes[0].range.min == 3 && axes[0].range.max == 3 && axes[1].range.max >= SMALLEST_SIDE &&
           axes[2].range.max >= SMALLEST_SIDE;
}
