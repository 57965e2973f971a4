#include "frontend/ops/ml/lookup.h"

#include "ir/evaluate/evaluate.h"

#include <math.h>
#include <stdlib.h>

/* Keys are looked up directly if a table with a slot for each number between them is this small. */
enum { SLOTS_FOR_EACH_KEY = 8, SPARE_SLOTS = 64 };

typedef struct Key {
    int64_t code;
    int32_t position;
} Key;

typedef struct Keys {
    Key *items; /* In ascending order, without repeats */
    int count;
    Value missing; /* The position of what is no key */
} Keys;

static Value integer_like(Graph *g, Value x, int64_t value)
{
    return t_scalar(g, x->type, (Scalar){.integer = value});
}

/* An i32 or i64 that is equal just where the elements match. Floats are told apart by their bits,
 * since a GPU may take a subnormal for zero. */
static Value code_of(Graph *g, Value x)
{
    Type type = type_bytes(x->type) == 8 ? TYPE_I64 : TYPE_I32;
    if (x->type == TYPE_STRING)
        return t_bitcast(g, x, type);
    if (!type_is_float(x->type))
        return t_cast(g, x, type);
    x = as_real(g, x);
    Value bits = t_bitcast(g, x, type), nan = t_scalar(g, type, scalar_highest(type));
    Value size = t_binary(g, OP_AND, bits, nan), zero = integer_like(g, bits, 0);
    Value infinity = t_bitcast(g, number_like(g, x, INFINITY), type);
    Value number = t_select(g, t_binary(g, OP_EQUAL, size, zero), zero, bits);
    return t_select(g, t_binary(g, OP_LESS, infinity, size), nan, number);
}

static int by_code(const void *left, const void *right)
{
    const Key *a = left, *b = right;
    return a->code != b->code ? (a->code > b->code) - (a->code < b->code)
                              : a->position - b->position;
}

static Keys sorted_keys(Graph *g, Value keys)
{
    int count = (int)keys->shape.dims[0].constant;
    Keys sorted = {ARENA_ARRAY(g->arena, Key, count), 0, t_number(g, TYPE_I32, count)};
    int64_t *codes = ARENA_ARRAY(g->arena, int64_t, count);
    Value coded = t_cast(g, code_of(g, keys), TYPE_I64);
    if (!count || failed(g->diagnostic) || !evaluate_known(g, coded, codes))
        return sorted;
    for (int i = 0; i < count; i++)
        sorted.items[i] = (Key){codes[i], i};
    qsort(sorted.items, (size_t)count, sizeof(Key), by_code);
    for (int i = 0; i < count; i++)
        if (i == count - 1 || sorted.items[i].code != sorted.items[i + 1].code)
            sorted.items[sorted.count++] = sorted.items[i];
    return sorted;
}

/* One load, from a table with a slot for each code from the least key to the greatest. */
static Value look_up_directly(Graph *g, Keys keys, int32_t absent, Value code)
{
    int64_t least = keys.items[0].code, greatest = keys.items[keys.count - 1].code;
    int64_t slots = greatest - least + 1;
    int32_t *table = ARENA_ARRAY(g->arena, int32_t, slots);
    for (int64_t i = 0; i < slots; i++)
        table[i] = absent;
    for (int i = 0; i < keys.count; i++)
        table[keys.items[i].code - least] = keys.items[i].position;
    Value inside = t_binary(g, OP_MAX, code, integer_like(g, code, least));
    inside = t_binary(g, OP_MIN, inside, integer_like(g, code, greatest));
    Value slot = t_cast(g, t_sub(g, inside, integer_like(g, code, least)), TYPE_I32);
    Value found = t_gather(g, t_constant(g, TYPE_I32, SHAPE(dim(slots)), table), slot, 0);
    return t_select(g, t_binary(g, OP_EQUAL, inside, code), found, keys.missing);
}

/* Bisection without branches. Each step halves the keys that are left from `at` on. */
static Value look_up_by_bisection(Graph *g, Keys keys, Value code)
{
    void *codes = arena_allocate(g->arena, (size_t)keys.count, (size_t)type_bytes(code->type));
    int32_t *positions = ARENA_ARRAY(g->arena, int32_t, keys.count);
    for (int i = 0; i < keys.count; i++) {
        scalar_store(code->type, codes, i, (Scalar){.integer = keys.items[i].code});
        positions[i] = keys.items[i].position;
    }
    Shape shape = SHAPE(dim(keys.count));
    Value table = t_constant(g, code->type, shape, codes), at = t_number(g, TYPE_I32, 0);
    for (int left = keys.count; left > 1; left -= left / 2) {
        Value middle = t_add(g, at, integer_like(g, at, left / 2));
        Value is_past = t_binary(g, OP_LESS_EQUAL, t_gather(g, table, middle, 0), code);
        at = t_select(g, is_past, middle, at);
    }
    Value found = t_gather(g, t_constant(g, TYPE_I32, shape, positions), at, 0);
    return t_select(g, t_binary(g, OP_EQUAL, t_gather(g, table, at, 0), code), found, keys.missing);
}

Value key_positions(Graph *g, Value keys, Value x)
{
    if (keys->type != x->type)
        t_fail(g, "the keys are %s, but the input is %s", type_name(keys->type),
               type_name(x->type));
    if (failed(g->diagnostic))
        return t_fail(g, "there are no keys");
    Keys sorted = sorted_keys(g, keys);
    if (!sorted.count)
        return t_broadcast(g, sorted.missing, x->shape);
    uint64_t span = (uint64_t)sorted.items[sorted.count - 1].code - (uint64_t)sorted.items[0].code;
    if (span < (uint64_t)sorted.count * SLOTS_FOR_EACH_KEY + SPARE_SLOTS)
        return look_up_directly(g, sorted, (int32_t)keys->shape.dims[0].constant, code_of(g, x));
    return look_up_by_bisection(g, sorted, code_of(g, x));
}
