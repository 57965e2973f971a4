/* Each walk here stops at the first malformed field, and leaves the complaint to protobuf-c. */
#include "frontend/file/wire.h"

enum { MODEL_GRAPH = 7, GRAPH_INITIALIZER = 5, TENSOR_RAW_DATA = 9 };
enum { LARGE_BYTES = 1 << 20 };

typedef struct Field {
    uint64_t number;
    ProtobufCWireType type;
    Bytes whole, contents; /* With and without its tag and length */
} Field;

typedef enum Reading { READ_FIELD, READ_PAST_END, READ_MALFORMED } Reading;

static Bytes take(Bytes *rest, size_t size)
{
    Bytes taken = {rest->data, size};
    *rest = (Bytes){rest->data + size, rest->size - size};
    return taken;
}

static Reading read_varint(Bytes *rest, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && rest->size; shift += 7) {
        unsigned char byte = *take(rest, 1).data;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return READ_FIELD;
    }
    return rest->size ? READ_MALFORMED : READ_PAST_END;
}

/* Moves `rest` only past a field that is whole. */
static Reading read_field(Bytes *rest, Field *field)
{
    Bytes after = *rest;
    uint64_t tag, size = 0, ignored;
    Reading reading = read_varint(&after, &tag);
    *field = (Field){tag >> 3, (ProtobufCWireType)(tag & 7)};
    if (reading != READ_FIELD)
        return reading;
    if (field->type == PROTOBUF_C_WIRE_TYPE_VARINT)
        reading = read_varint(&after, &ignored);
    else if (field->type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        reading = read_varint(&after, &size);
    else if (field->type == PROTOBUF_C_WIRE_TYPE_32BIT || field->type == PROTOBUF_C_WIRE_TYPE_64BIT)
        size = field->type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8;
    else
        return READ_MALFORMED;
    if (reading != READ_FIELD || size > after.size)
        return reading == READ_FIELD ? READ_PAST_END : reading;
    field->contents = take(&after, size);
    field->whole = take(rest, rest->size - after.size);
    return READ_FIELD;
}

static bool has_length(const Field *field)
{
    return field->type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
}

bool wire_ends_early(Bytes bytes, const ProtobufCMessageDescriptor *descriptor)
{
    unsigned last_field = descriptor->fields[descriptor->n_fields - 1].id;
    while (bytes.size) {
        Field field;
        Reading reading = read_field(&bytes, &field);
        if (field.number == 0 || field.number > last_field ||
            (!has_length(&field) && field.type != PROTOBUF_C_WIRE_TYPE_VARINT))
            return false;
        if (reading != READ_FIELD)
            return reading == READ_PAST_END;
    }
    return false;
}

static int64_t count_nodes(Bytes bytes, const ProtobufCMessageDescriptor *descriptor, int depth)
{
    /* A subgraph is three messages below its graph: a node, an attribute, and itself. */
    enum { DEEPEST = 3 * (MAX_NESTING + 1) };
    int64_t count = descriptor == &onnx__node_proto__descriptor;
    for (Field field; depth < DEEPEST && read_field(&bytes, &field) == READ_FIELD;) {
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(descriptor, (unsigned)field.number);
        if (known && known->type == PROTOBUF_C_TYPE_MESSAGE && has_length(&field))
            count += count_nodes(field.contents, known->descriptor, depth + 1);
    }
    return count;
}

int64_t wire_count_nodes(Bytes bytes, const ProtobufCMessageDescriptor *descriptor)
{
    return count_nodes(bytes, descriptor, 0);
}

/* Copies a model without its large weights, which protobuf-c would duplicate in memory. */

typedef struct Thinner {
    const unsigned char *file;
    Text thin; /* The copy. It has no arena on the first walk, which only lists the weights */
    size_t initializers;
    Arena *arena;
    RawDataList set_aside;
} Thinner;

static void put_bytes(Thinner *thinner, Bytes bytes)
{
    if (thinner->thin.arena && bytes.size)
        text_append(&thinner->thin, (const char *)bytes.data, bytes.size);
}

static void thin_message(Thinner *thinner, Bytes bytes, const int *path);

/* The field's new length is known only afterwards, so it is written as a varint of full width. */
static void thin_field(Thinner *thinner, const Field *field, const int *path)
{
    enum { WIDTH = 5 };
    unsigned char header[1 + WIDTH] = {(unsigned char)(field->number << 3 | field->type)};
    put_bytes(thinner, (Bytes){header, sizeof header});
    size_t start = thinner->thin.length;
    thin_message(thinner, field->contents, path);
    size_t length = thinner->thin.length - start;
    for (int i = 0; thinner->thin.arena && i < WIDTH; i++, length >>= 7)
        thinner->thin.bytes[start - WIDTH + i] = (char)((length & 0x7f) | (i < WIDTH - 1) << 7);
}

/* `path` has the numbers of the fields that lead from this message to raw data. */
static void thin_message(Thinner *thinner, Bytes bytes, const int *path)
{
    for (Field field; read_field(&bytes, &field) == READ_FIELD;) {
        bool is_on_path = field.number == (uint64_t)*path && has_length(&field);
        thinner->initializers += is_on_path && *path == GRAPH_INITIALIZER;
        if (!is_on_path || (field.contents.size < LARGE_BYTES && *path != MODEL_GRAPH))
            put_bytes(thinner, field.whole);
        else if (*path != TENSOR_RAW_DATA)
            thin_field(thinner, &field, path + 1);
        else
            LIST_PUSH(thinner->arena, &thinner->set_aside,
                      (RawData){thinner->initializers - 1,
                                (size_t)(field.contents.data - thinner->file),
                                field.contents.size});
    }
    put_bytes(thinner, bytes);
}

Bytes wire_set_aside_weights(Bytes model, RawDataList *set_aside, Arena *arena)
{
    static const int path[] = {MODEL_GRAPH, GRAPH_INITIALIZER, TENSOR_RAW_DATA};
    Thinner lister = {model.data, .arena = arena};
    thin_message(&lister, model, path);
    *set_aside = lister.set_aside;
    if (!set_aside->count)
        return model;
    Thinner copier = {model.data, {.arena = arena}, .arena = arena};
    thin_message(&copier, model, path);
    return (Bytes){(const unsigned char *)copier.thin.bytes, copier.thin.length};
}
