#include "cli/data/ports.h"

Datum datum_for(TensorInfos ports)
{
    return (Datum){ports.items[0].form.part,
                   ports.items[ports.count - 1].form.part == PART_PRESENCE};
}

/* Zeros of the least shape, which stand for the contents of an empty optional. */
static Tensor blank_for(const TensorInfo *port, Arena *arena)
{
    Tensor blank = {port->type};
    for (int axis = 0; axis < port->rank; axis++)
        shape_push(&blank.shape, dim(port->axes[axis].range.min));
    blank.elements = arena_allocate(arena, tensor_bytes(&blank), 1);
    return blank;
}

/* A tensor that was given always has elements, even if it is empty. */
static Tensor adopt(Tensor tensor, const Datum *datum, StringTable *strings, Arena *arena)
{
    if (tensor.type == TYPE_STRING)
        tensor.elements = string_table_translate(strings, datum->strings, tensor.elements,
                                                 shape_count(tensor.shape).constant, arena);
    if (!tensor.elements)
        tensor.elements = arena_allocate(arena, 0, 1);
    return tensor;
}

static bool split_sequence(const Datum *datum, const TensorInfo *ports, Tensor *tensors,
                           StringTable *strings, Diagnostic *diagnostic)
{
    Arena *arena = diagnostic->arena;
    Type type = ports[0].type;
    int64_t width = ports[1].axes[1].range.max, length = datum->tensors.count;
    int64_t *shapes = ARENA_ARRAY(arena, int64_t, length *width);
    Text elements = {.arena = arena};
    text_append(&elements, "", 0);
    for (int i = 0; i < length; i++) {
        Tensor tensor = adopt(datum->tensors.items[i], datum, strings, arena);
        if (tensor.type != type || tensor.shape.rank > width)
            return fail(diagnostic, STATUS_REFUSED,
                        "its tensor %d is %s %s, but those of '%s' are %s, with at most %d axes", i,
                        type_name(tensor.type), shape_string(arena, tensor.shape), ports[0].name,
                        type_name(type), (int)width);
        for (int axis = 0; axis < width; axis++)
            shapes[i * width + axis] =
                axis < tensor.shape.rank ? tensor.shape.dims[axis].constant : NO_AXIS;
        text_append(&elements, tensor.elements, tensor_bytes(&tensor));
    }
    tensors[0] =
        (Tensor){type, SHAPE(dim((int64_t)elements.length / type_bytes(type))), elements.bytes};
    tensors[1] = (Tensor){TYPE_I64, SHAPE(dim(length), dim(width)), shapes};
    return true;
}

bool datum_split(const Datum *datum, TensorInfos ports, Tensor *tensors, StringTable *strings,
                 Diagnostic *diagnostic)
{
    static const uint8_t truths[] = {false, true};
    Arena *arena = diagnostic->arena;
    int count = ports.count - datum->is_optional;
    if (datum->is_optional)
        tensors[count] = (Tensor){TYPE_BOOL, SCALAR_SHAPE, &truths[!datum->is_absent]};
    if (datum->kind == PART_ELEMENTS && !datum->is_absent)
        return split_sequence(datum, ports.items, tensors, strings, diagnostic);
    for (int i = 0; i < count; i++) {
        tensors[i] = datum->is_absent ? blank_for(&ports.items[i], arena)
                                      : adopt(datum->tensors.items[i], datum, strings, arena);
        /* The file of an empty map does not state its types. */
        if (datum->kind == PART_VALUES && !tensor_bytes(&tensors[i]))
            tensors[i].type = ports.items[i].type;
    }
    return true;
}

static void join_sequence(Datum *datum, const Tensor *tensors, Arena *arena)
{
    const char *elements = tensors[0].elements;
    const int64_t *row = tensors[1].elements;
    int64_t width = tensors[1].shape.dims[1].constant;
    for (int64_t i = 0; i < tensors[1].shape.dims[0].constant; i++, row += width) {
        Tensor tensor = {tensors[0].type, shape_of_row(row, width), elements};
        LIST_PUSH(arena, &datum->tensors, tensor);
        elements += tensor_bytes(&tensor);
    }
}

Datum datum_join(TensorInfos ports, const Tensor *tensors, const StringTable *strings, Arena *arena)
{
    Datum datum = datum_for(ports);
    int count = ports.count - datum.is_optional;
    datum.strings = strings;
    datum.is_absent = datum.is_optional && !*(const uint8_t *)tensors[count].elements;
    if (!datum.is_absent && datum.kind == PART_ELEMENTS)
        join_sequence(&datum, tensors, arena);
    for (int i = 0; !datum.is_absent && datum.kind != PART_ELEMENTS && i < count; i++)
        LIST_PUSH(arena, &datum.tensors, tensors[i]);
    return datum;
}
