#include "codegen/lower/access/constants.h"

#include <string.h>

Constants constants_create(const Graph *like)
{
    return (Constants){graph_create_like(like), {.arena = like->arena}, {.arena = like->arena}};
}

static size_t bytes_of(Value constant)
{
    return (size_t)constant_count(constant->shape) * (size_t)type_bytes(constant->type);
}

static bool same_elements(const void *left, const void *right)
{
    Value a = left, b = right;
    const void *ours = a->attributes.elements, *theirs = b->attributes.elements;
    return bytes_of(a) == bytes_of(b) && (ours == theirs || !memcmp(ours, theirs, bytes_of(a)));
}

/* A graph tells large constants apart by their address, so equal elements must have one. */
static const void *shared_elements(Constants *constants, Value constant)
{
    enum { SAMPLES = 4, SAMPLE_BYTES = 256 };
    const char *elements = constant->attributes.elements;
    size_t bytes = bytes_of(constant);
    if (constant_count(constant->shape) <= MAX_SMALL_ELEMENTS)
        return elements;
    uint64_t hash = bytes;
    for (size_t i = 0; i < SAMPLES; i++)
        hash = hash_bytes(hash, elements + bytes / SAMPLES * i, SAMPLE_BYTES);
    Value earlier = set_find(&constants->contents, hash, constant, same_elements);
    if (earlier)
        return earlier->attributes.elements;
    set_add(&constants->contents, hash, constant);
    return elements;
}

/* Its operands have their copies already. */
static void copy_value(Constants *constants, Value v, Arena *scratch)
{
    Node copy = *v;
    Value *operands = ARENA_ARRAY(scratch, Value, v->operand_count);
    for (int i = 0; i < v->operand_count; i++)
        operands[i] = map_get(&constants->copies, v->operands[i]);
    copy.operands = operands;
    if (v->primitive == T_CONSTANT)
        copy.attributes.elements = shared_elements(constants, v);
    map_put(&constants->copies, v, graph_intern(constants->graph, &copy));
}

const void *constant_identity(Constants *constants, Value v)
{
    if (map_get(&constants->copies, v))
        return map_get(&constants->copies, v);
    Arena *scratch = arena_create();
    Values stack = {0};
    LIST_PUSH(scratch, &stack, v);
    while (stack.count) {
        int depth = stack.count;
        Value top = stack.items[depth - 1];
        for (int i = 0; i < top->operand_count; i++)
            if (!map_get(&constants->copies, top->operands[i]))
                LIST_PUSH(scratch, &stack, top->operands[i]);
        if (stack.count == depth)
            copy_value(constants, stack.items[--stack.count], scratch);
    }
    arena_destroy(scratch);
    return map_get(&constants->copies, v);
}

const void *elements_identity(Constants *constants, Value v)
{
    Value copy = constant_identity(constants, v);
    if (constant_count(v->shape) <= MAX_SMALL_ELEMENTS)
        return copy;
    while (copy->primitive == T_RESHAPE)
        copy = copy->operands[0];
    if (copy->primitive != T_CONSTANT)
        return copy;
    Node flat = *copy;
    flat.shape = SHAPE(shape_count(copy->shape));
    return graph_intern(constants->graph, &flat);
}
