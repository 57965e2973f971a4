/* Walks the trees of a forest (ir/tensor/forest.h), one row and one tree at a time. */
#include "ir/evaluate/array.h"

static uint64_t word_at(const Array *table, int64_t row, int64_t column)
{
    int64_t index = row * table->extents[table->rank - 1] + column;
    return (uint64_t)scalar_load(table->type, table->elements, index).integer;
}

/* The value of the leaf that a row reaches. */
static Scalar walk(const Array *const *operands, int column_bits, int64_t tree, int64_t row)
{
    const Array *nodes = operands[FOREST_NODES];
    int64_t node = (int64_t)word_at(operands[FOREST_TREES], tree, TREE_ROOT);
    for (int64_t link; (link = (int64_t)word_at(nodes, node, NODE_LINK));) {
        uint64_t key = word_at(operands[FOREST_KEYS], row, link % ((int64_t)1 << column_bits));
        node += (link >> column_bits) + (key > word_at(nodes, node, NODE_VALUE));
    }
    return (Scalar){.integer = (int64_t)word_at(nodes, node, NODE_VALUE)};
}

void array_forest(Array *result, ScalarOp op, const Array *const *operands, int column_bits)
{
    const Array *leaves = operands[FOREST_LEAVES];
    Type type = result->type, word = operands[FOREST_NODES]->type;
    int64_t rows = result->extents[1], width = result->extents[2];
    int64_t trees = operands[FOREST_TREES]->extents[1];
    for (int64_t i = 0; i < array_count(result); i++)
        scalar_store(type, result->elements, i, scalar_identity(op, type));
    for (int64_t tree = 0; tree < result->extents[0] * trees; tree++) {
        for (int64_t row = 0; row < rows; row++) {
            Scalar leaf = walk(operands, column_bits, tree, row);
            int64_t first = (tree / trees * rows + row) * width;
            for (int64_t i = 0; i < width; i++) {
                Scalar terms[] = {
                    scalar_load(type, result->elements, first + i),
                    leaves ? scalar_load(type, leaves->elements, leaf.integer * width + i)
                           : scalar_bitcast(word, type, leaf),
                };
                scalar_store(type, result->elements, first + i,
                             scalar_apply(op, type, type, terms));
            }
        }
    }
}
