#include "frontend/ops/ml/comparison.h"

#include "frontend/ops/ml/scores.h"
#include "support/integers.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef struct Column {
    int64_t feature;
    bool missing_is_high;
    int number;
} Column;

/* The truth of a test over all keys. It starts as `first`, and flips above each cut. */
typedef struct Cuts {
    bool first;
    LIST(uint64_t) keys; /* Ascending */
} Cuts;

static uint64_t sign_bit(Type type)
{
    return (uint64_t)1 << (type_bits(type) - 1);
}

/* The sign bit plus or minus the magnitude's bits, so that both zeros have one key. */
static uint64_t key_of(Type type, double number)
{
    uint64_t magnitude =
        (uint64_t)scalar_bitcast(type, forest_word(type), scalar_of(type, fabs(number))).integer;
    return number < 0 ? sign_bit(type) - magnitude : sign_bit(type) + magnitude;
}

/* The key of the greatest float that is at most `limit` or, if `is_strict`, below it. */
static uint64_t last_key_within(Type type, double limit, bool is_strict)
{
    double nearest = scalar_of(type, limit).real;
    return key_of(type, limit) - (is_strict ? nearest >= limit : nearest > limit);
}

static int compare_keys(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

/* A cut on either side of each member. A member that no float equals has none. */
static void cut_around_members(const ForestBuilder *builder, Reals members, Cuts *cuts)
{
    uint64_t *keys = ARENA_ARRAY(builder->scratch, uint64_t, members.count + 1);
    size_t count = 0;
    for (int i = 0; i < members.count; i++)
        if (scalar_of(builder->type, members.items[i]).real == members.items[i])
            keys[count++] = key_of(builder->type, members.items[i]);
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++) {
        if (i && keys[i] == keys[i - 1])
            continue;
        LIST_PUSH(builder->scratch, &cuts->keys, keys[i] - 1);
        LIST_PUSH(builder->scratch, &cuts->keys, keys[i]);
    }
}

static Cuts cuts_of(const ForestBuilder *builder, const TreeNode *node)
{
    NodeMode mode = node->mode;
    Cuts cuts = {mode == MODE_NEQ};
    if (mode == MODE_EQ || mode == MODE_NEQ || mode == MODE_MEMBER) {
        cut_around_members(builder, node->values, &cuts);
    } else if (!isnan(node->values.items[0])) {
        cuts.first = mode == MODE_LEQ || mode == MODE_LT;
        LIST_PUSH(builder->scratch, &cuts.keys,
                  last_key_within(builder->type, node->values.items[0],
                                  mode == MODE_LT || mode == MODE_GTE));
    }
    return cuts;
}

static bool same_column(const void *item, const void *other)
{
    const Column *a = item, *b = other;
    return a->feature == b->feature && a->missing_is_high == b->missing_is_high;
}

static int number_column(Columns *columns, int64_t feature, bool missing_is_high)
{
    Arena *arena = columns->numbers.arena;
    Column column = {feature, missing_is_high, columns->list.count};
    uint64_t hash = hash_integer(missing_is_high, (uint64_t)feature);
    const Column *found = set_find(&columns->numbers, hash, &column, same_column);
    if (found)
        return found->number;
    found = ARENA_COPY(arena, Column, &column, 1);
    set_add(&columns->numbers, hash, found);
    LIST_PUSH(arena, &columns->list, found);
    return column.number;
}

/* A binary search among the cuts begin .. end - 1. */
static Branch search(ForestBuilder *builder, int column, const Cuts *cuts, int begin, int end,
                     const Branch children[2])
{
    if (begin == end)
        return children[cuts->first ^ begin % 2];
    int middle = begin + (end - begin) / 2;
    Branch high = search(builder, column, cuts, middle + 1, end, children);
    Branch low = search(builder, column, cuts, begin, middle, children);
    return forest_split(builder, column, cuts->keys.items[middle], low, high);
}

Branch comparison_branch(ForestBuilder *builder, Columns *columns, const TreeNode *node,
                         const Branch children[2])
{
    Cuts cuts = cuts_of(builder, node);
    bool missing = node->missing_is_true || node->mode == MODE_NEQ;
    if (cuts.keys.count % 2 == 0 && missing != cuts.first)
        LIST_PUSH(builder->scratch, &cuts.keys, key_of(builder->type, INFINITY));
    bool last = cuts.first ^ cuts.keys.count % 2;
    int column = number_column(columns, node->feature, missing == last);
    return search(builder, column, &cuts, 0, cuts.keys.count, children);
}

static Value word_like(Graph *g, Value like, uint64_t word)
{
    return t_scalar(g, like->type, (Scalar){.integer = (int64_t)word});
}

static void require_feature(Graph *g, int64_t feature, Dim features)
{
    if (feature < 0 || feature >= dim_range(features).max)
        t_fail(g, "a tree asks for feature %" PRId64 ", but the input has %s features", feature,
               dim_string(g->arena, features));
    else
        t_require_at_most(g, dim(feature + 1), features, "the features that the trees ask for");
}

Value comparison_keys(Graph *g, const Columns *columns, Value x)
{
    int count = columns->list.count;
    Type type = x->type, word = forest_word(type);
    int64_t *features = ARENA_ARRAY(g->arena, int64_t, count + 1), least = 0, greatest = 0;
    void *missing = arena_allocate(g->arena, (size_t)count + 1, (size_t)type_bytes(word));
    for (int i = 0; i < count; i++) {
        const Column *column = columns->list.items[i];
        features[i] = column->feature;
        least = smaller(least, column->feature);
        greatest = larger(greatest, column->feature);
        scalar_store(word, missing, i, (Scalar){.integer = column->missing_is_high ? -1 : 0});
    }
    if (count)
        require_feature(g, least < 0 ? least : greatest, x->shape.dims[1]);

    Value chosen = t_gather(g, x, vector_of_integers(g, (Integers){count, features}), 1);
    Value bits = t_bitcast(g, chosen, word), sign = word_like(g, bits, sign_bit(type));
    Value magnitude = t_binary(g, OP_AND, bits, word_like(g, bits, sign_bit(type) - 1));
    Value keys = t_select(g, t_binary(g, OP_LESS, bits, sign), t_add(g, sign, magnitude),
                          t_sub(g, sign, magnitude));
    Value infinite = word_like(g, bits, key_of(type, INFINITY) - sign_bit(type));
    return t_select(g, t_binary(g, OP_LESS, infinite, magnitude),
                    t_constant(g, word, SHAPE(dim(count)), missing), keys);
}
