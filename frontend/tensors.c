#include "frontend/tensors.h"

#include "support/folder.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw data is used as it is stored");

enum { LOCATION_EXTERNAL = 1 };
#define MAX_SPARSE_ELEMENTS ((int64_t)1 << 31)

static const int32_t type_codes[TYPE_COUNT] = {
    [TYPE_F32] = 1,         [TYPE_U8] = 2,        [TYPE_I8] = 3,          [TYPE_U16] = 4,
    [TYPE_I16] = 5,         [TYPE_I32] = 6,       [TYPE_I64] = 7,         [TYPE_BOOL] = 9,
    [TYPE_F16] = 10,        [TYPE_F64] = 11,      [TYPE_U32] = 12,        [TYPE_U64] = 13,
    [TYPE_BF16] = 16,       [TYPE_F8E4M3FN] = 17, [TYPE_F8E4M3FNUZ] = 18, [TYPE_F8E5M2] = 19,
    [TYPE_F8E5M2FNUZ] = 20, [TYPE_U4] = 21,       [TYPE_I4] = 22,         [TYPE_F4E2M1] = 23,
    [TYPE_F8E8M0] = 24,     [TYPE_U2] = 25,       [TYPE_I2] = 26,         [TYPE_F6E2M3] = 27,
    [TYPE_F6E3M2] = 28,     [TYPE_STRING] = 8,
};

static const char *const unsupported_types[] = {
    [14] = "complex64",
    [15] = "complex128",
};

bool type_from_onnx(int64_t code, Type *type, Diagnostic *diagnostic)
{
    for (int i = 0; i < TYPE_COUNT; i++) {
        if (type_codes[i] == code) {
            *type = (Type)i;
            return true;
        }
    }
    *type = TYPE_F32;
    if (code < 0 || code >= COUNT_OF(unsupported_types) || !unsupported_types[code])
        return fail(diagnostic, STATUS_REFUSED, "%" PRId64 " is not a known element type", code);
    return fail(diagnostic, STATUS_REFUSED,
                "the element type %s is not supported; use bool, an integer or a float",
                unsupported_types[code]);
}

bool check_extents(Shape shape, Diagnostic *diagnostic)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        Range range = dim_range(shape.dims[axis]);
        if (range.max < 0)
            return fail(diagnostic, STATUS_REFUSED, "the shape %s has a negative extent",
                        shape_string(diagnostic->arena, shape));
        if (range.min > DIM_LIMIT)
            return fail(diagnostic, STATUS_REFUSED,
                        "the shape %s is too large: the limit for one axis is %" PRId64
                        "; split the axis in two",
                        shape_string(diagnostic->arena, shape), DIM_LIMIT);
        if (range.min > 0 &&
            (__builtin_mul_overflow(count, range.min, &count) || count > MAX_ELEMENTS))
            return fail(
                diagnostic, STATUS_REFUSED,
                "the shape %s is too large: the limit is 2^40 elements; work on it in parts",
                shape_string(diagnostic->arena, shape));
    }
    return true;
}

TensorReader tensor_reader(const char *path, Arena *arena, Diagnostic *diagnostic)
{
    return (TensorReader){.arena = arena,
                          .diagnostic = diagnostic,
                          .path = path,
                          .mapped = {.arena = arena},
                          .converted = {.arena = arena},
                          .strings = string_table_create(diagnostic->arena)};
}

static bool read_shape(TensorReader *reader, const int64_t *extents, size_t rank, Shape *shape)
{
    *shape = SCALAR_SHAPE;
    if (rank > MAX_RANK)
        return fail(reader->diagnostic, STATUS_REFUSED, "it has %zu axes, and the limit is %d",
                    rank, MAX_RANK);
    for (size_t axis = 0; axis < rank; axis++)
        shape_push(shape, dim(extents[axis]));
    return check_extents(*shape, reader->diagnostic);
}

/* In a file, elements of fewer than 8 bits are packed, the first in the lowest bits. */
static size_t packed_bytes(const Tensor *tensor)
{
    return ((size_t)shape_count(tensor->shape).constant * (size_t)type_bits(tensor->type) + 7) / 8;
}

/* Room for a copy of a tensor. External data has no limit, so past a budget that is a file too. */
static void *allocate_copy(TensorReader *reader, const TensorProto *proto, size_t size)
{
    const size_t most_held = 256 << 20, least_spilled = 1 << 20;
    bool is_external = proto->data_location == LOCATION_EXTERNAL;
    reader->converted_bytes += is_external ? size : 0;
    if (!is_external || size < least_spilled || reader->converted_bytes <= most_held)
        return arena_allocate(reader->arena, size + 1, 1);
    if (!reader->spill_folder)
        reader->spill_folder = folder_temporary(NULL, reader->arena, reader->diagnostic);
    if (!reader->spill_folder)
        return NULL;
    file_drop_pages(reader->arena);
    return file_map_new(
        arena_format(reader->arena, "%s/%zu", reader->spill_folder, reader->converted_bytes), size,
        reader->arena, reader->diagnostic);
}

static void unpack_elements(unsigned char *elements, const Tensor *tensor,
                            const unsigned char *packed)
{
    size_t count = tensor_bytes(tensor), bits = (size_t)type_bits(tensor->type);
    for (size_t i = 0; i < count; i++) {
        size_t byte = i * bits / 8, shift = i * bits % 8;
        unsigned pair = packed[byte] | (shift + bits > 8 ? (unsigned)packed[byte + 1] << 8 : 0);
        elements[i] = (unsigned char)(pair >> shift & ((1U << bits) - 1));
    }
}

/*
 * Uses the bytes where they lie, unless they are packed, or unaligned, or may hold bools other than
 * 0 and 1. A fallback reads the tensor again, and gets the same copy.
 */
static bool adopt_bytes(TensorReader *reader, const TensorProto *proto, Tensor *tensor,
                        const unsigned char *bytes, bool is_packed)
{
    size_t size = tensor_bytes(tensor);
    bool is_aligned = (uintptr_t)bytes % (size_t)type_bytes(tensor->type) == 0;
    bool is_usable = size > 0 && !is_packed && is_aligned && tensor->type != TYPE_BOOL;
    tensor->elements = is_usable ? bytes : map_get(&reader->converted, proto);
    if (tensor->elements)
        return true;
    unsigned char *copy = allocate_copy(reader, proto, size);
    if (!copy)
        return false;
    if (is_packed)
        unpack_elements(copy, tensor, bytes);
    else
        for (size_t i = 0; i < size; i++)
            copy[i] = tensor->type == TYPE_BOOL ? bytes[i] != 0 : bytes[i];
    if (proto->data_location == LOCATION_EXTERNAL)
        map_put(&reader->converted, proto, copy);
    tensor->elements = copy;
    return true;
}

static const void *pack_elements(Arena *arena, const Tensor *tensor)
{
    size_t count = tensor_bytes(tensor), bits = (size_t)type_bits(tensor->type);
    unsigned char *packed = arena_allocate(arena, packed_bytes(tensor) + 1, 1);
    for (size_t i = 0; i < count; i++) {
        unsigned element = ((const unsigned char *)tensor->elements)[i] & ((1U << bits) - 1);
        unsigned pair = element << i * bits % 8;
        packed[i * bits / 8] |= (unsigned char)pair;
        packed[i * bits / 8 + 1] |= (unsigned char)(pair >> 8);
    }
    return packed;
}

static bool read_raw(TensorReader *reader, const TensorProto *proto, Tensor *tensor)
{
    bool is_external = proto->data_location == LOCATION_EXTERNAL;
    Bytes bytes = {proto->raw_data.data, proto->raw_data.len};
    if (tensor->type == TYPE_STRING)
        return fail(reader->diagnostic, STATUS_REFUSED,
                    "its strings must be in the field string_data, as ONNX says");
    if (is_external && !read_external_data(reader, proto, &bytes))
        return false;
    size_t needed = packed_bytes(tensor);
    if (bytes.size < needed || (bytes.size > needed && !is_external))
        return fail(reader->diagnostic, STATUS_REFUSED,
                    "its %s data is too %s: %zu bytes, where %s %s needs %zu",
                    is_external ? "external" : "raw", bytes.size < needed ? "short" : "long",
                    bytes.size, type_name(tensor->type), shape_string(reader->arena, tensor->shape),
                    needed);
    return adopt_bytes(reader, proto, tensor, bytes.data, type_bits(tensor->type) < 8);
}

const int32_t *read_strings(TensorReader *reader, const ProtobufCBinaryData *texts, size_t count)
{
    int32_t *indices = ARENA_ARRAY(reader->arena, int32_t, count + 1);
    for (size_t i = 0; i < count; i++)
        indices[i] = string_table_intern(reader->strings, (Bytes){texts[i].data, texts[i].len});
    return indices;
}

/* A typed field. Each item holds one element in its low bytes, or a byte of packed ones. */
typedef struct Field {
    const void *items;
    size_t count, item_size;
} Field;

static Field typed_field(TensorReader *reader, const TensorProto *proto, Type type)
{
    if (type == TYPE_STRING)
        return (Field){read_strings(reader, proto->string_data, proto->n_string_data),
                       proto->n_string_data, sizeof(int32_t)};
    if (type == TYPE_F32)
        return (Field){proto->float_data, proto->n_float_data, sizeof(float)};
    if (type == TYPE_F64)
        return (Field){proto->double_data, proto->n_double_data, sizeof(double)};
    if (type == TYPE_I64)
        return (Field){proto->int64_data, proto->n_int64_data, sizeof(int64_t)};
    if (type == TYPE_U32 || type == TYPE_U64)
        return (Field){proto->uint64_data, proto->n_uint64_data, sizeof(uint64_t)};
    return (Field){proto->int32_data, proto->n_int32_data, sizeof(int32_t)};
}

static bool read_typed(TensorReader *reader, const TensorProto *proto, Tensor *tensor)
{
    Field field = typed_field(reader, proto, tensor->type);
    bool is_packed = type_bits(tensor->type) <= 4;
    size_t count = is_packed ? packed_bytes(tensor) : (size_t)shape_count(tensor->shape).constant;
    size_t size = (size_t)type_bytes(tensor->type);
    if (field.count != count)
        return fail(reader->diagnostic, STATUS_REFUSED,
                    "it holds %zu elements, but its shape %s needs %zu", field.count,
                    shape_string(reader->arena, tensor->shape), count);
    Bytes bytes = {field.items, count * size};
    if (size < field.item_size) {
        unsigned char *narrow = arena_allocate(reader->arena, count, size);
        for (size_t i = 0; i < count; i++)
            memcpy(narrow + i * size, bytes.data + i * field.item_size, size);
        bytes.data = narrow;
    }
    return adopt_bytes(reader, proto, tensor, bytes.data, is_packed);
}

bool read_tensor(TensorReader *reader, const TensorProto *proto, Tensor *tensor)
{
    if (!type_from_onnx(proto->data_type, &tensor->type, reader->diagnostic) ||
        !read_shape(reader, proto->dims, proto->n_dims, &tensor->shape))
        return false;
    if (proto->data_location == LOCATION_EXTERNAL || proto->raw_data.len > 0)
        return read_raw(reader, proto, tensor);
    return read_typed(reader, proto, tensor);
}

/* The offset that a sparse index names, or -1. It is an offset itself, or has an entry per axis. */
static int64_t sparse_offset(const Tensor *indices, int64_t which, Shape shape)
{
    Shape space = indices->shape.rank == 1 ? SHAPE(shape_count(shape)) : shape;
    const int64_t *position = (const int64_t *)indices->elements + which * space.rank;
    int64_t offset = 0;
    for (int axis = 0; axis < space.rank; axis++) {
        if (position[axis] < 0 || position[axis] >= space.dims[axis].constant)
            return -1;
        offset = offset * space.dims[axis].constant + position[axis];
    }
    return offset;
}

bool read_sparse_tensor(TensorReader *reader, const SparseTensorProto *proto, Tensor *tensor)
{
    Diagnostic *diagnostic = reader->diagnostic;
    Tensor values, indices;
    if (!proto->values || !proto->indices)
        return fail(diagnostic, STATUS_REFUSED, "it is sparse, but lacks values or indices");
    if (!read_tensor(reader, proto->values, &values) ||
        !read_tensor(reader, proto->indices, &indices) ||
        !read_shape(reader, proto->dims, proto->n_dims, &tensor->shape))
        return false;

    Dim count = shape_count(values.shape);
    if (indices.type != TYPE_I64 ||
        !(shape_equal(indices.shape, SHAPE(count)) ||
          shape_equal(indices.shape, SHAPE(count, dim(tensor->shape.rank)))))
        return fail(diagnostic, STATUS_REFUSED, "its sparse indices do not match its values");
    int64_t dense_count = shape_count(tensor->shape).constant;
    if (dense_count > MAX_SPARSE_ELEMENTS)
        return fail(diagnostic, STATUS_REFUSED, "it is too large to expand from its sparse form");

    size_t size = (size_t)type_bytes(values.type);
    char *dense = arena_allocate(reader->arena, (size_t)dense_count, size);
    for (int64_t i = 0; i < count.constant; i++) {
        int64_t offset = sparse_offset(&indices, i, tensor->shape);
        if (offset < 0)
            return fail(diagnostic, STATUS_REFUSED, "its sparse index %" PRId64 " is out of range",
                        i);
        memcpy(dense + (size_t)offset * size, (const char *)values.elements + (size_t)i * size,
               size);
    }
    tensor->type = values.type;
    tensor->elements = dense;
    return true;
}

/*
 * A sequence or an optional parses as a tensor without elements: its name is where the extents are,
 * and its tensors are in a field that no tensor has.
 */
static bool is_container(const TensorProto *proto)
{
    enum { TENSORS_FIELD = 3 };
    for (unsigned i = 0; i < proto->base.n_unknown_fields; i++)
        if (proto->base.unknown_fields[i].tag == TENSORS_FIELD)
            return true;
    bool is_text = proto->n_dims > 0 && !*proto->name && !proto->has_raw_data;
    for (size_t i = 0; i < proto->n_dims; i++)
        is_text &= proto->dims[i] > ' ' && proto->dims[i] <= '~';
    return is_text && !proto->n_float_data && !proto->n_external_data &&
           proto->data_type == type_to_onnx(TYPE_F32);
}

bool tensor_proto_read(NamedTensor *tensor, const char *path, Arena *arena, Diagnostic *diagnostic)
{
    const TensorProto *proto = proto_read_tensor(path, arena, diagnostic);
    if (!proto)
        return false;
    if (is_container(proto))
        return fail(diagnostic, STATUS_REFUSED,
                    "'%s' holds a sequence or an optional, but a tensor is needed", path);
    TensorReader reader = tensor_reader(path, arena, diagnostic);
    tensor->name = proto->name;
    tensor->strings = reader.strings;
    if (!read_tensor(&reader, proto, &tensor->tensor))
        fail_context(diagnostic, "the tensor in '%s'", path);
    return !failed(diagnostic);
}

int32_t type_to_onnx(Type type)
{
    return type_codes[type];
}

TensorProto *tensor_proto_of(Arena *arena, const char *name, const Tensor *tensor)
{
    TensorProto proto = ONNX__TENSOR_PROTO__INIT;
    proto.name = (char *)name;
    proto.dims = ARENA_ARRAY(arena, int64_t, tensor->shape.rank);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        proto.dims[proto.n_dims++] = tensor->shape.dims[axis].constant;
    proto.has_data_type = true;
    proto.data_type = type_to_onnx(tensor->type);
    proto.has_raw_data = true;
    const void *packed =
        type_bits(tensor->type) < 8 ? pack_elements(arena, tensor) : tensor->elements;
    proto.raw_data = (ProtobufCBinaryData){packed_bytes(tensor), (uint8_t *)packed};
    return ARENA_COPY(arena, TensorProto, &proto, 1);
}

void tensor_proto_write(Text *bytes, const char *name, const Tensor *tensor)
{
    proto_write(bytes, &tensor_proto_of(bytes->arena, name, tensor)->base);
}
