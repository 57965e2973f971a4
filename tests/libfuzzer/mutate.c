/*
 * Mutates a model field by field. Most changes to its bytes would only break a length, and never
 * get past protobuf.
 */
#include "frontend/file/proto.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(readability-identifier-naming): these names are libFuzzer's. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
/* NOLINTEND(readability-identifier-naming) */

#define ONNX_OP(name, ...) name,
#define ONNX_OP_WITH(name, ...) name,
#define ONNX_OP_ITEMS(name, ...) name,
static const char *const OPERATORS[] = {
#include "frontend/operators.def"
};
static const int64_t INTEGERS[] = {
    0, 1, 2, 3, 4, 7, 17, -1, -2, -5, 65536, INT32_MAX, INT32_MIN, 1LL << 32, INT64_MAX, INT64_MIN};
static const float FLOATS[] = {0, 1, -1, 0.5F, 2.5F, 1e-30F, 1e9F, 1e30F, INFINITY, NAN};

/* One element of a field, or its absence. */
typedef struct Slot {
    const ProtobufCFieldDescriptor *field;
    char *message, *element;
} Slot;

typedef struct Mutator {
    Arena *arena;
    unsigned seed;
    LIST(Slot) slots;
} Mutator;

static int draw(Mutator *m, int count)
{
    return rand_r(&m->seed) % count;
}

static size_t size_of(const ProtobufCFieldDescriptor *field)
{
    ProtobufCType type = field->type;
    if (type == PROTOBUF_C_TYPE_BYTES)
        return sizeof(ProtobufCBinaryData);
    return type == PROTOBUF_C_TYPE_INT32 || type == PROTOBUF_C_TYPE_FLOAT ||
                   type == PROTOBUF_C_TYPE_ENUM
               ? 4
               : 8;
}

static void find_slots(Mutator *m, ProtobufCMessage *message)
{
    for (unsigned i = 0; message && i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        char *start = (char *)message, *first = start + field->offset;
        size_t count = 1;
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            count = *(size_t *)(start + field->quantifier_offset);
            first = *(char **)first;
        }
        for (size_t j = 0; j < count; j++) {
            Slot slot = {field, start, first + j * size_of(field)};
            LIST_PUSH(m->arena, &m->slots, slot);
            if (field->type == PROTOBUF_C_TYPE_MESSAGE)
                find_slots(m, *(ProtobufCMessage **)slot.element);
        }
    }
}

/* Drops the list's last element, or repeats this one after it. */
static void resize_list(Mutator *m, Slot slot)
{
    size_t *count = (size_t *)(slot.message + slot.field->quantifier_offset);
    char **items = (char **)(slot.message + slot.field->offset);
    size_t size = size_of(slot.field);
    char *longer = arena_allocate(m->arena, *count + 1, size);
    memcpy(longer, *items, *count * size);
    memcpy(longer + *count * size, slot.element, size);
    *items = longer;
    *count = draw(m, 2) ? *count + 1 : *count - 1;
}

static const char *draw_string(Mutator *m, Slot slot)
{
    if (strcmp(slot.field->name, "op_type") == 0)
        return OPERATORS[draw(m, COUNT_OF(OPERATORS))];
    Slot other = m->slots.items[draw(m, m->slots.count)];
    return other.field->type == PROTOBUF_C_TYPE_STRING ? *(const char **)other.element : "";
}

static void change(Mutator *m, Slot slot)
{
    int64_t integer = draw(m, 2) ? INTEGERS[draw(m, COUNT_OF(INTEGERS))] : draw(m, 30);
    ProtobufCType type = slot.field->type;
    if (type == PROTOBUF_C_TYPE_STRING) {
        *(const char **)slot.element = draw_string(m, slot);
    } else if (type == PROTOBUF_C_TYPE_FLOAT) {
        *(float *)slot.element = FLOATS[draw(m, COUNT_OF(FLOATS))];
    } else if (type == PROTOBUF_C_TYPE_BYTES) {
        ProtobufCBinaryData *bytes = (ProtobufCBinaryData *)slot.element;
        int words = (int)(bytes->len / sizeof integer);
        if (words)
            memcpy(bytes->data + draw(m, words) * sizeof integer, &integer, sizeof integer);
    } else if (type != PROTOBUF_C_TYPE_MESSAGE) {
        memcpy(slot.element, &integer, size_of(slot.field));
        if (slot.field->label == PROTOBUF_C_LABEL_OPTIONAL && slot.field->quantifier_offset)
            *(protobuf_c_boolean *)(slot.message + slot.field->quantifier_offset) = true;
    }
}

static void *allocate(void *arena, size_t size)
{
    return arena_allocate(arena, size, 1);
}

static void leave_to_arena(void *arena, void *pointer)
{
    (void)arena, (void)pointer;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    Mutator m = {arena_create(), seed};
    ProtobufCAllocator allocator = {allocate, leave_to_arena, m.arena};
    ProtobufCMessage *model =
        draw(&m, 4)
            ? protobuf_c_message_unpack(&onnx__model_proto__descriptor, &allocator, size, data)
            : NULL;
    find_slots(&m, model);
    if (m.slots.count) {
        Slot slot = m.slots.items[draw(&m, m.slots.count)];
        bool resizes = slot.field->label == PROTOBUF_C_LABEL_REPEATED && !draw(&m, 3);
        (resizes ? resize_list : change)(&m, slot);
    }
    size = model && protobuf_c_message_get_packed_size(model) <= room
               ? protobuf_c_message_pack(model, data)
               : LLVMFuzzerMutate(data, size, room);
    arena_destroy(m.arena);
    return size;
}
