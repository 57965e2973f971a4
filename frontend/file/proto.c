#include "frontend/file/proto.h"

#include "frontend/file/wire.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* protobuf-c has no limits of its own, but it gives up cleanly when an allocation fails. */
enum {
    STACK_BUDGET = 256 << 10, /* About 90 nested subgraphs */
    HEAP_BUDGET = 256 << 20,
    HEAP_BUDGET_PER_BYTE = 32,
};

typedef struct Guard {
    Arena *arena;
    uintptr_t stack_top;
    uint64_t heap_left;
    const char *complaint;
} Guard;

static void *guarded_allocate(void *data, size_t size)
{
    Guard *guard = data;
    if (guard->stack_top - (uintptr_t)__builtin_frame_address(0) > STACK_BUDGET)
        guard->complaint =
            "its subgraphs are nested too deeply: the limit is about 90; flatten them";
    else if (size > guard->heap_left)
        guard->complaint = "it unpacks to far more memory than any real one of its size";
    if (guard->complaint)
        return NULL;
    guard->heap_left -= size;
    return arena_allocate(guard->arena, size, 1);
}

static void leave_to_arena(void *data, void *pointer)
{
    (void)data;
    (void)pointer;
}

static const char *explain_failure(Bytes bytes, const ProtobufCMessageDescriptor *descriptor)
{
    const char *foreign = describe_foreign_file(bytes);
    if (foreign)
        return foreign;
    if (bytes.size > INT_MAX)
        return "it exceeds protobuf's limit of 2 GiB; save it with external data";
    if (wire_ends_early(bytes, descriptor))
        return "the file is truncated; download or copy it again";
    return "it is corrupt, or in another format";
}

static bool is_usable_model(const ProtobufCMessage *message)
{
    return ((const ModelProto *)message)->graph != NULL;
}

static bool is_usable_tensor(const ProtobufCMessage *message)
{
    return ((const TensorProto *)message)->has_data_type;
}

/* Nearly any message parses as one of these. A tensor, or a value that is nested more deeply, shows
 * by having its contents in fields that the schema lacks. */
static bool is_usable_value(const ProtobufCMessage *message)
{
    enum { LAST_FIELD_OF_CONTENTS = 11 };
    for (unsigned i = 0; i < message->n_unknown_fields; i++)
        if (message->unknown_fields[i].tag <= LAST_FIELD_OF_CONTENTS)
            return false;
    return true;
}

typedef struct FileKind {
    const char *noun;
    const ProtobufCMessageDescriptor *descriptor;
    bool (*is_usable)(const ProtobufCMessage *message);
    const char *unusable;
} FileKind;

/* `thin` is the file, or a copy with some of its weights set aside. */
static const void *unpack(Bytes bytes, Bytes thin, const char *path, const FileKind *kind,
                          Arena *arena, Diagnostic *diagnostic)
{
    Guard guard = {
        .arena = arena,
        .stack_top = (uintptr_t)__builtin_frame_address(0),
        .heap_left = HEAP_BUDGET + (uint64_t)bytes.size * HEAP_BUDGET_PER_BYTE,
    };
    ProtobufCAllocator allocator = {guarded_allocate, leave_to_arena, &guard};
    const ProtobufCMessage *message = NULL;
    if (bytes.size > 0 && bytes.size <= INT_MAX)
        message = protobuf_c_message_unpack(kind->descriptor, &allocator, thin.size, thin.data);
    if (message && kind->is_usable(message))
        return message;

    const char *cause = guard.complaint;
    if (!cause)
        cause = message && !describe_foreign_file(bytes) ? kind->unusable
                                                         : explain_failure(bytes, kind->descriptor);
    fail(diagnostic, STATUS_REFUSED, "cannot read '%s' as an ONNX %s: %s", path, kind->noun, cause);
    return NULL;
}

/* Counts before unpacking, since a million nodes would take seconds and most of a gigabyte. */
static bool check_node_count(Bytes bytes, const char *path, Diagnostic *diagnostic)
{
    int64_t count = wire_count_nodes(bytes, &onnx__model_proto__descriptor);
    return count <= MAX_NODES ||
           fail(diagnostic, STATUS_REFUSED,
                "'%s' is too large: it has %" PRId64 " nodes, and the limit is %d; put what "
                "repeats in a Loop, or export the model in parts",
                path, count, MAX_NODES);
}

/* A pipe cannot be read twice. */
static bool is_regular_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool read_weights(const ModelProto *model, RawDataList weights, const char *path,
                         Arena *arena, Diagnostic *diagnostic)
{
    FILE *file = fopen(path, "rbe");
    bool ok = file != NULL;
    for (const RawData *raw = weights.items; ok && raw < weights.items + weights.count; raw++) {
        TensorProto *tensor = model->graph->initializer[raw->initializer];
        tensor->has_raw_data = true;
        tensor->raw_data = (ProtobufCBinaryData){raw->size, arena_allocate(arena, raw->size, 1)};
        ok = fseeko(file, (off_t)raw->offset, SEEK_SET) == 0 &&
             fread(tensor->raw_data.data, 1, raw->size, file) == raw->size;
    }
    if (!ok)
        fail(diagnostic, STATUS_REFUSED, "cannot read '%s': %s", path,
             file && feof(file) ? "it has changed meanwhile" : strerror(errno));
    if (file)
        fclose(file);
    return ok;
}

/* The large weights are read last, once the mapping is gone, so that memory holds them once. */
const ModelProto *proto_read_model(const char *path, Arena *arena, Diagnostic *diagnostic)
{
    static const FileKind kind = {
        "model", &onnx__model_proto__descriptor, is_usable_model,
        "it has no graph, so it is truncated or holds some other protobuf message"};
    Arena *mapping = arena_create();
    Bytes bytes;
    RawDataList weights = {0};
    const ModelProto *model = NULL;
    if (file_map(&bytes, path, mapping, diagnostic) && check_node_count(bytes, path, diagnostic)) {
        Bytes thin =
            is_regular_file(path) ? wire_set_aside_weights(bytes, &weights, mapping) : bytes;
        weights.items = ARENA_COPY(arena, RawData, weights.items, weights.count);
        model = unpack(bytes, thin, path, &kind, arena, diagnostic);
    }
    arena_destroy(mapping);
    if (model && weights.count && !read_weights(model, weights, path, arena, diagnostic))
        return NULL;
    return model;
}

static const void *read_whole(const char *path, const FileKind *kind, Arena *arena,
                              Diagnostic *diagnostic)
{
    /* Unpacking copies the elements, so the mapping can go at once. */
    Arena *mapping = arena_create();
    Bytes bytes;
    const void *message = NULL;
    if (file_map(&bytes, path, mapping, diagnostic))
        message = unpack(bytes, bytes, path, kind, arena, diagnostic);
    arena_destroy(mapping);
    return message;
}

const TensorProto *proto_read_tensor(const char *path, Arena *arena, Diagnostic *diagnostic)
{
    static const FileKind tensor = {"tensor", &onnx__tensor_proto__descriptor, is_usable_tensor,
                                    "it has no element type, so it holds something else"};
    return read_whole(path, &tensor, arena, diagnostic);
}

const void *proto_read_value(const char *path, const char *noun,
                             const ProtobufCMessageDescriptor *descriptor, Arena *arena,
                             Diagnostic *diagnostic)
{
    FileKind kind = {noun, descriptor, is_usable_value, "it holds another kind of value"};
    return read_whole(path, &kind, arena, diagnostic);
}

typedef struct TextBuffer {
    ProtobufCBuffer base;
    Text *text;
} TextBuffer;

static void append_to_text(ProtobufCBuffer *buffer, size_t length, const uint8_t *data)
{
    if (length > 0)
        text_append(((TextBuffer *)buffer)->text, (const char *)data, length);
}

void proto_write(Text *bytes, const ProtobufCMessage *message)
{
    TextBuffer buffer = {{append_to_text}, bytes};
    protobuf_c_message_pack_to_buffer(message, &buffer.base);
}
