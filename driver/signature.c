#include "driver/signature.h"

#include "ir/graph/outline.h"
#include "ir/tensor/states.h"
#include "support/escape.h"

#include <inttypes.h>
#include <string.h>

static TensorInfo tensor_info(const char *name, Type type, Shape shape, Arena *arena)
{
    TensorInfo info = {arena_string(arena, name), type, shape.rank};
    for (int i = 0; i < shape.rank; i++) {
        Dim size = shape.dims[i];
        const Atom *symbol = dim_as_symbol(size);
        const char *label = symbol ? arena_string(arena, symbol->name) : dim_string(arena, size);
        Range range = dim_range(size);
        info.axes[i] = (ProgramAxis){label, {range.min < 0 ? 0 : range.min, range.max}};
        if (!symbol && dim_stepped_symbol(size))
            info.steps[i] = size.sum->terms->coefficient;
    }
    return info;
}

static TensorInfo info_of_port(const Port *port, Outline outline, Arena *arena)
{
    TensorInfo info = tensor_info(port->name, port_type(port), outline.shape, arena);
    for (int i = 0; i < info.rank; i++)
        info.axes[i].range = outline.ranges[i];
    info.has_open_rank = outline.least_rank < info.rank;
    info.form = port->form;
    info.image = port->image;
    info.quantization = port->quantization;
    return info;
}

Signature signature_of_graph(const Graph *g, Arena *arena)
{
    Signature signature = {.boundary = g->boundary};
    for (int i = 0; i < graph_given_count(g); i++)
        LIST_PUSH(arena, &signature.inputs,
                  info_of_port(&g->inputs.items[i], outline_of_port(&g->inputs.items[i]), arena));
    for (int i = 0; i < graph_returned_count(g); i++)
        LIST_PUSH(arena, &signature.outputs,
                  info_of_port(&g->outputs.items[i], outline_of_output(g, i), arena));
    return signature;
}

static TensorInfos infos_of_program(const ProgramTensor *tensors, int count, Arena *arena)
{
    TensorInfos infos = {0};
    for (const ProgramTensor *tensor = tensors; infos.count < count; tensor++) {
        TensorInfo info = {tensor->name,
                           tensor->type,
                           tensor->rank,
                           .form = tensor->form,
                           .has_open_rank = tensor->rank_slot != 0,
                           .image = tensor->image,
                           .quantization = tensor->quantization};
        memcpy(info.axes, tensor->axes, sizeof info.axes);
        LIST_PUSH(arena, &infos, info);
    }
    return infos;
}

Signature signature_of_program(const Program *program, Arena *arena)
{
    return (Signature){infos_of_program(program->inputs.items, program->inputs.count, arena),
                       infos_of_program(program->outputs.items, program->outputs.count, arena),
                       program->boundary};
}

TensorInfos signature_of_tensors(TensorInfos named, const Tensor *tensors, Arena *arena)
{
    TensorInfos infos = {0};
    for (int i = 0; i < named.count; i++) {
        TensorInfo info =
            tensor_info(named.items[i].name, tensors[i].type, tensors[i].shape, arena);
        info.form = named.items[i].form;
        LIST_PUSH(arena, &infos, info);
    }
    return infos;
}

TensorInfos value_ports(TensorInfos ports, int first)
{
    int end = first + 1;
    while (end < ports.count && !part_starts_value(ports.items[end].form.part))
        end++;
    return (TensorInfos){ports.items + first, end - first};
}

TensorInfos required_inputs(Signature signature)
{
    TensorInfos inputs = {signature.inputs.items, signature.inputs.count};
    while (inputs.count && inputs.items[inputs.count - 1].form.default_elements)
        inputs.count--;
    return inputs;
}

TensorInfos overridable_inputs(Signature signature)
{
    int required = required_inputs(signature).count, count = signature.inputs.count - required;
    return (TensorInfos){count ? signature.inputs.items + required : NULL, count};
}

bool signature_is_fixed(Signature signature)
{
    for (int i = 0; i < signature.inputs.count; i++)
        for (int axis = 0; axis < signature.inputs.items[i].rank; axis++)
            if (!axis_is_fixed(signature.inputs.items[i].axes[axis]))
                return false;
    return true;
}

bool axis_is_fixed(ProgramAxis axis)
{
    return axis.range.min == axis.range.max;
}

bool axis_is_bounded(ProgramAxis axis)
{
    return axis_is_fixed(axis) || axis.range.max < DIM_LIMIT;
}

const char *tensor_info_string(Arena *arena, const TensorInfo *info)
{
    Text text = {.arena = arena};
    text_printf(&text, "%s [", type_name(info->type));
    for (int i = 0; i < info->rank; i++) {
        ProgramAxis axis = info->axes[i];
        text_printf(&text, "%s%s", i ? ", " : "", escape_terminal(arena, axis.label));
        if (axis_is_bounded(axis) && !axis_is_fixed(axis))
            text_printf(&text, " = %" PRId64 "..%" PRId64, axis.range.min, axis.range.max);
    }
    text_put(&text, info->has_open_rank ? "], or fewer axes" : "]");
    static const char *const notes[] = {
        [PART_TENSOR] = "",
        [PART_ELEMENTS] = ", the tensors of a sequence, end to end",
        [PART_VALUES] = ", the values of a map",
        [PART_SHAPES] = ", their shapes",
        [PART_KEYS] = ", their keys",
        [PART_PRESENCE] = ", whether that optional holds anything",
    };
    text_put(&text, notes[info->form.part]);
    if (info->image)
        text_printf(&text, " of %s pixels", pixel_format_name(info->image));
    if (info->quantization.scale)
        text_printf(&text, " with scale %.9g and zero point %d", info->quantization.scale,
                    info->quantization.zero);
    return text_string(&text);
}
