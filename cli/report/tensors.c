/* Lists of inputs or outputs, as text and as JSON. */
#include "cli/report/report.h"
#include "ir/boundary_json.h"
#include "support/escape.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

const char *quoted_string(Arena *arena, const StringTable *strings, int64_t index)
{
    return arena_format(arena, "'%s'",
                        escape_terminal(arena, (const char *)strings->texts.items[index].data));
}

static void print_labels(Text *text, const Labels *labels, const StringTable *strings)
{
    enum { SHOWN = 10 };
    text_put(text, ", with the labels");
    for (int i = 0; i < labels->count && i < SHOWN; i++) {
        if (labels->type == TYPE_STRING)
            text_printf(text, " %s", quoted_string(text->arena, strings, labels->items[i]));
        else
            text_printf(text, " %" PRId64, labels->items[i]);
    }
    text_put(text, labels->count > SHOWN ? " ..." : "");
}

void tensor_infos_print(Text *text, TensorInfos infos, const Boundary *boundary)
{
    enum { WIDEST = 40 };
    int width = 0;
    for (int i = 0; i < infos.count; i++) {
        int length = (int)strnlen(infos.items[i].name, WIDEST);
        width = length > width ? length : width;
    }
    for (int i = 0; i < infos.count; i++) {
        text_printf(text, "  %-*s  %s", width, escape_terminal(text->arena, infos.items[i].name),
                    tensor_info_string(text->arena, &infos.items[i]));
        if (infos.items[i].form.labels)
            print_labels(text, infos.items[i].form.labels, boundary->strings);
        text_put(text, "\n");
    }
}

static json_t *tensor_info_json(Arena *arena, const TensorInfo *info, const Boundary *boundary)
{
    json_t *tensor = json_object();
    json_put(tensor, "name", json_text(arena, info->name));
    json_put(tensor, "type", json_string(type_name(info->type)));
    json_t *shape = json_put(tensor, "shape", json_array());
    json_t *min = json_put(tensor, "min", json_array());
    json_t *max = json_put(tensor, "max", json_array());
    for (int i = 0; i < info->rank; i++) {
        ProgramAxis axis = info->axes[i];
        json_push(shape, axis_is_fixed(axis) ? json_integer(axis.range.max)
                                             : json_text(arena, axis.label));
        json_push(min, json_integer(axis.range.min));
        json_push(max, axis_is_bounded(axis) ? json_integer(axis.range.max) : json_null());
    }
    put_port_form(tensor, arena, info->form, boundary);
    if (info->image)
        json_put(tensor, "image", json_string(pixel_format_name(info->image)));
    if (info->quantization.scale) {
        json_put(tensor, "scale", json_rounded(info->quantization.scale, FLT_DECIMAL_DIG));
        json_put(tensor, "zero_point", json_integer(info->quantization.zero));
    }
    return tensor;
}

json_t *tensor_infos_json(Arena *arena, TensorInfos infos, const Boundary *boundary)
{
    json_t *tensors = json_array();
    for (int i = 0; i < infos.count; i++)
        json_push(tensors, tensor_info_json(arena, &infos.items[i], boundary));
    return tensors;
}
