#include "ir/tensor/forest.h"

#include "ir/tensor/internal.h"
#include "support/integers.h"

#include <limits.h>
#include <string.h>

typedef struct Leaf {
    const void *bytes;
    size_t size;
    int row;
} Leaf;

Type forest_word(Type type)
{
    return type == TYPE_F64 ? TYPE_U64 : TYPE_U32;
}

ForestBuilder forest_begin(Type type, int width, Arena *scratch)
{
    return (ForestBuilder){scratch, type, width, .distinct_leaves = {.arena = scratch}};
}

static bool same_leaf(const void *item, const void *other)
{
    const Leaf *a = item, *b = other;
    return memcmp(a->bytes, b->bytes, a->size) == 0;
}

/* Equal leaves share a row. Most leaves of a deep classifier are one of a few pure ones. */
static int intern_leaf(ForestBuilder *builder, const double *numbers)
{
    size_t size = (size_t)builder->width * (size_t)type_bytes(builder->type);
    void *bytes = arena_allocate(builder->scratch, size, 1);
    for (int i = 0; i < builder->width; i++)
        scalar_store(builder->type, bytes, i, (Scalar){.real = numbers[i]});
    Leaf leaf = {bytes, size, builder->leaves.count};
    uint64_t hash = hash_bytes(0, bytes, size);
    const Leaf *found = set_find(&builder->distinct_leaves, hash, &leaf, same_leaf);
    if (found)
        return found->row;
    found = ARENA_COPY(builder->scratch, Leaf, &leaf, 1);
    set_add(&builder->distinct_leaves, hash, found);
    LIST_PUSH(builder->scratch, &builder->leaves, found);
    return leaf.row;
}

Branch forest_leaf(ForestBuilder *builder, const double *numbers)
{
    Type type = builder->type;
    if (builder->width > 1)
        return (Branch){(uint64_t)intern_leaf(builder, numbers)};
    return (Branch){
        (uint64_t)scalar_bitcast(type, forest_word(type), scalar_of(type, *numbers)).integer};
}

Branch forest_split(ForestBuilder *builder, int column, uint64_t threshold, Branch low, Branch high)
{
    if (low.value == high.value && low.column == high.column && low.children == high.children)
        return low;
    LIST_PUSH(builder->scratch, &builder->nodes, high);
    LIST_PUSH(builder->scratch, &builder->nodes, low);
    return (Branch){threshold, column + 1, builder->nodes.count - 1,
                    (int)larger(low.depth, high.depth) + 1};
}

int forest_tree(ForestBuilder *builder, Branch root)
{
    LIST_PUSH(builder->scratch, &builder->nodes, root);
    return builder->nodes.count - 1;
}

/* At least a byte, which most machines extract in one instruction. */
static int count_column_bits(int64_t columns)
{
    int bits = CHAR_BIT;
    while ((int64_t)1 << bits < columns)
        bits++;
    return bits;
}

/* Children were made before their parents, so in the reversed list every link points forward. */
static Value node_table(Graph *g, const ForestBuilder *builder, int column_bits)
{
    Type word = forest_word(builder->type);
    int64_t count = builder->nodes.count;
    int64_t farthest = (int64_t)1 << (type_bits(word) - column_bits);
    void *words = arena_allocate(g->arena, (size_t)count * NODE_FIELDS, (size_t)type_bytes(word));
    for (int64_t i = 0; i < count; i++) {
        const Branch *node = &builder->nodes.items[i];
        int64_t distance = node->column ? i - node->children : 0;
        int64_t first = (count - 1 - i) * NODE_FIELDS;
        if (distance >= farthest)
            return t_fail(g,
                          "with this many features a tree may have about %lld nodes; train "
                          "smaller trees, or export the model with an input of doubles",
                          (long long)farthest);
        scalar_store(word, words, first + NODE_VALUE, (Scalar){.integer = (int64_t)node->value});
        scalar_store(word, words, first + NODE_LINK,
                     (Scalar){.integer = distance << column_bits | node->column});
    }
    return t_constant(g, word, SHAPE(dim(count), dim(NODE_FIELDS)), words);
}

static Value leaf_table(Graph *g, const ForestBuilder *builder)
{
    size_t size = builder->leaves.items[0]->size;
    char *bytes = arena_allocate(g->arena, (size_t)builder->leaves.count, size);
    for (int i = 0; i < builder->leaves.count; i++)
        memcpy(bytes + (size_t)i * size, builder->leaves.items[i]->bytes, size);
    return t_constant(g, builder->type, SHAPE(dim(builder->leaves.count), dim(builder->width)),
                      bytes);
}

Value forest_end(Graph *g, const ForestBuilder *builder, ScalarOp op, Value keys, const int *trees,
                 int groups, int count)
{
    if (poisoned(g))
        return poison(g);
    int64_t total = (int64_t)groups * count, depth = 0;
    int32_t(*fields)[TREE_FIELDS] = arena_allocate(g->arena, (size_t)total, sizeof *fields);
    for (int64_t i = 0; i < total; i++) {
        fields[i][TREE_ROOT] = builder->nodes.count - 1 - trees[i];
        fields[i][TREE_DEPTH] = builder->nodes.items[trees[i]].depth;
        depth = larger(depth, fields[i][TREE_DEPTH]);
    }
    int column_bits = count_column_bits(shape_last(keys->shape).constant + 1);
    Values operands = {0};
    LIST_PUSH(
        builder->scratch, &operands,
        t_pad(g, keys, SHAPE(dim(0), dim(1)), SHAPE(dim(0), dim(0)), t_number(g, keys->type, 0)));
    LIST_PUSH(builder->scratch, &operands, node_table(g, builder, column_bits));
    LIST_PUSH(builder->scratch, &operands,
              t_constant(g, TYPE_I32, SHAPE(dim(groups), dim(count), dim(TREE_FIELDS)), fields));
    if (builder->width > 1)
        LIST_PUSH(builder->scratch, &operands, leaf_table(g, builder));
    return build_forest(g, operands.items, operands.count,
                        (Attributes){.op = op, .number = column_bits, .extent = dim(depth)});
}

Value build_forest(Graph *g, const Value *operands, int count, Attributes attributes)
{
    Value keys = operands[FOREST_KEYS];
    if (!check_same_type(g, keys, operands[FOREST_NODES]))
        return poison(g);
    Type type = keys->type == TYPE_U64 ? TYPE_F64 : TYPE_F32;
    ASSERT(keys->type == forest_word(type) && keys->shape.rank == 2);
    ASSERT(count == FOREST_LEAVES || operands[FOREST_LEAVES]->type == type);
    Dim width = count > FOREST_LEAVES ? shape_last(operands[FOREST_LEAVES]->shape) : dim(1);
    Shape shape = SHAPE(operands[FOREST_TREES]->shape.dims[0], keys->shape.dims[0], width);
    return build(g, (Node){T_FOREST, type, shape, count, operands, attributes});
}
