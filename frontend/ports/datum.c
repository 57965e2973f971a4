#include "frontend/ports/datum.h"

#include "frontend/tensors.h"

/* The `elem_type` of a SequenceProto or an OptionalProto. */
enum { HOLDS_TENSOR = 1, HOLDS_SEQUENCE = 3 };

Shape shape_of_row(const int64_t *row, int64_t width)
{
    Shape shape = SCALAR_SHAPE;
    while (shape.rank < width && row[shape.rank] != NO_AXIS)
        shape_push(&shape, dim(row[shape.rank]));
    return shape;
}

static bool add_tensor(TensorReader *reader, const TensorProto *proto, Datum *datum)
{
    Tensor tensor;
    if (!read_tensor(reader, proto, &tensor))
        return false;
    LIST_PUSH(reader->arena, &datum->tensors, tensor);
    return true;
}

static bool add_sequence(TensorReader *reader, const SequenceProto *proto, Datum *datum)
{
    if (proto->elem_type > HOLDS_TENSOR)
        return fail(reader->diagnostic, STATUS_REFUSED, "it is not a sequence of tensors");
    for (size_t i = 0; i < proto->n_tensor_values; i++)
        if (!add_tensor(reader, proto->tensor_values[i], datum))
            return false;
    return true;
}

/* A map's values are a sequence of scalars. */
static bool add_map(TensorReader *reader, const MapProto *proto, Datum *datum)
{
    Datum each = {0};
    if (proto->values && !add_sequence(reader, proto->values, &each))
        return false;
    Shape shape = SHAPE(dim(each.tensors.count));
    Tensor values = {each.tensors.count ? each.tensors.items[0].type : TYPE_F32, shape};
    Text elements = {.arena = reader->arena};
    for (int i = 0; i < each.tensors.count; i++) {
        const Tensor *value = &each.tensors.items[i];
        if (value->type != values.type || !dim_is(shape_count(value->shape), 1))
            return fail(reader->diagnostic, STATUS_REFUSED,
                        "the values of a map must be single elements of one type");
        text_append(&elements, value->elements, tensor_bytes(value));
    }
    values.elements = text_string(&elements);

    Tensor keys = {TYPE_I64, shape, proto->keys};
    if (proto->n_string_keys)
        keys = (Tensor){TYPE_STRING, shape,
                        read_strings(reader, proto->string_keys, proto->n_string_keys)};
    if ((proto->n_string_keys ? proto->n_string_keys : proto->n_keys) != (size_t)each.tensors.count)
        return fail(reader->diagnostic, STATUS_REFUSED,
                    "it is not a map with a value for each key");
    LIST_PUSH(reader->arena, &datum->tensors, values);
    LIST_PUSH(reader->arena, &datum->tensors, keys);
    return true;
}

static const void *read_message(const TensorReader *reader, const char *noun,
                                const ProtobufCMessageDescriptor *descriptor)
{
    return proto_read_value(reader->path, noun, descriptor, reader->arena, reader->diagnostic);
}

static bool read_contents(TensorReader *reader, Datum *datum)
{
    if (datum->kind == PART_VALUES) {
        const MapProto *map = read_message(reader, "map", &onnx__map_proto__descriptor);
        return map && add_map(reader, map, datum);
    }
    if (datum->is_optional) {
        const OptionalProto *optional =
            read_message(reader, "optional", &onnx__optional_proto__descriptor);
        if (!optional)
            return false;
        if (datum->kind == PART_TENSOR && optional->tensor_value)
            return add_tensor(reader, optional->tensor_value, datum);
        if (datum->kind == PART_ELEMENTS && optional->sequence_value)
            return add_sequence(reader, optional->sequence_value, datum);
        if (datum->kind == PART_TENSOR || optional->elem_type != HOLDS_TENSOR) {
            datum->is_absent = true;
            return !optional->sequence_value ||
                   fail(reader->diagnostic, STATUS_REFUSED, "it holds another kind of value");
        }
    }
    const SequenceProto *sequence =
        read_message(reader, "sequence", &onnx__sequence_proto__descriptor);
    return sequence && add_sequence(reader, sequence, datum);
}

bool datum_read(Datum *datum, const char *path, Arena *arena, Diagnostic *diagnostic)
{
    TensorReader reader = tensor_reader(path, arena, diagnostic);
    datum->strings = reader.strings;
    return read_contents(&reader, datum);
}

static ProtobufCBinaryData *string_protos(Arena *arena, const Datum *datum, const Tensor *tensor)
{
    int64_t count = shape_count(tensor->shape).constant;
    ProtobufCBinaryData *protos = ARENA_ARRAY(arena, ProtobufCBinaryData, count);
    for (int64_t i = 0; i < count; i++) {
        Bytes text = datum->strings->texts.items[((const int32_t *)tensor->elements)[i]];
        protos[i] = (ProtobufCBinaryData){text.size, (uint8_t *)text.data};
    }
    return protos;
}

static TensorProto *tensor_proto(Arena *arena, const char *name, const Datum *datum, Tensor tensor)
{
    TensorProto *proto = tensor_proto_of(arena, name, &tensor);
    if (tensor.type == TYPE_STRING) {
        proto->has_raw_data = false;
        proto->string_data = string_protos(arena, datum, &tensor);
        proto->n_string_data = (size_t)shape_count(tensor.shape).constant;
    }
    return proto;
}

static SequenceProto *sequence_proto(Arena *arena, const char *name, const Datum *datum)
{
    SequenceProto proto = ONNX__SEQUENCE_PROTO__INIT;
    proto.name = (char *)name;
    proto.has_elem_type = true;
    proto.elem_type = HOLDS_TENSOR;
    proto.tensor_values = ARENA_ARRAY(arena, TensorProto *, datum->tensors.count);
    for (int i = 0; i < datum->tensors.count; i++)
        proto.tensor_values[proto.n_tensor_values++] =
            tensor_proto(arena, "", datum, datum->tensors.items[i]);
    return ARENA_COPY(arena, SequenceProto, &proto, 1);
}

static void write_map(Text *bytes, const char *name, const Datum *datum)
{
    Arena *arena = bytes->arena;
    const Tensor *values = &datum->tensors.items[0], *keys = &datum->tensors.items[1];
    MapProto proto = ONNX__MAP_PROTO__INIT;
    proto.name = (char *)name;
    proto.has_key_type = true;
    proto.key_type = type_to_onnx(keys->type);
    size_t count = (size_t)keys->shape.dims[0].constant;
    proto.keys = ARENA_ARRAY(arena, int64_t, count);
    if (keys->type == TYPE_STRING)
        proto.string_keys = string_protos(arena, datum, keys);
    *(keys->type == TYPE_STRING ? &proto.n_string_keys : &proto.n_keys) = count;
    Datum each = {.strings = datum->strings};
    for (size_t i = 0; i < count; i++) {
        const char *element = (const char *)values->elements + i * (size_t)type_bytes(values->type);
        LIST_PUSH(arena, &each.tensors, (Tensor){values->type, SCALAR_SHAPE, element});
        proto.keys[i] = scalar_load(keys->type, keys->elements, (int64_t)i).integer;
    }
    proto.values = sequence_proto(arena, "", &each);
    proto_write(bytes, &proto.base);
}

static void write_optional(Text *bytes, const char *name, const Datum *datum)
{
    OptionalProto proto = ONNX__OPTIONAL_PROTO__INIT;
    proto.name = (char *)name;
    proto.has_elem_type = true;
    proto.elem_type = datum->kind == PART_TENSOR ? HOLDS_TENSOR : HOLDS_SEQUENCE;
    if (!datum->is_absent && datum->kind == PART_TENSOR)
        proto.tensor_value = tensor_proto(bytes->arena, "", datum, datum->tensors.items[0]);
    else if (!datum->is_absent)
        proto.sequence_value = sequence_proto(bytes->arena, "", datum);
    proto_write(bytes, &proto.base);
}

void datum_write(Text *bytes, const char *name, const Datum *datum)
{
    if (datum->kind == PART_VALUES)
        write_map(bytes, name, datum);
    else if (datum->is_optional)
        write_optional(bytes, name, datum);
    else if (datum->kind == PART_ELEMENTS)
        proto_write(bytes, &sequence_proto(bytes->arena, name, datum)->base);
    else
        proto_write(bytes, &tensor_proto(bytes->arena, name, datum, datum->tensors.items[0])->base);
}
