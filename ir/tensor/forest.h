/*
 * Builds the `forest` primitive, which walks decision trees and combines the leaves that it
 * reaches. The trees are tables, so the code does not grow with them. Its operands are:
 *
 *   keys    [rows, columns], u32 for a result in f32 and u64 for one in f64. Column 0 is all zeros.
 *   nodes   [count, NODE_FIELDS], of the same type. A link has a column in its low bits, and above
 *           those the distance to the node's two children, which are neighbours.
 *   trees   i32[groups, trees, TREE_FIELDS]: where each root lies, and the longest path from it.
 *   leaves  [count, width]. Absent if the width is 1.
 *
 * A step of a walk needs no branch:
 *
 *   node += distance + (keys[row, column] > value)
 *
 * A leaf's link is 0, so a walk that has reached it stays there. Its value is a row of `leaves`, or
 * else the bits of its one number. The result, [groups, rows, width], combines the leaves of each
 * group's trees in ascending order, on every target.
 */
#pragma once

#include "ir/tensor/tensor.h"

/* A leaf, or a split with all that lies below it. Any number of splits and trees may share one. */
typedef struct Branch {
    uint64_t value;
    int column;   /* 0 in a leaf */
    int children; /* The first child's index in ForestBuilder.nodes */
    int depth;
} Branch;

typedef struct ForestBuilder {
    Arena *scratch;
    Type type;
    int width;
    LIST(Branch) nodes; /* The table, backwards */
    LIST(const struct Leaf *) leaves;
    Table distinct_leaves;
} ForestBuilder;

/* Leaves will have `width` numbers of `type`, f32 or f64. The builder lives in `scratch`. */
ForestBuilder forest_begin(Type type, int width, Arena *scratch);
Branch forest_leaf(ForestBuilder *builder, const double *numbers);
/* Goes to `high` if the key in `column`, counted from 0, exceeds the threshold. */
Branch forest_split(ForestBuilder *builder, int column, uint64_t threshold, Branch low,
                    Branch high);
/* Ends a tree, and returns a handle for it. */
int forest_tree(ForestBuilder *builder, Branch root);
/*
 * `op` is ADD, MIN or MAX, and `keys` lacks the column of zeros. `trees` has the handles of
 * `groups` groups of `count` trees.
 */
Value forest_end(Graph *g, const ForestBuilder *builder, ScalarOp op, Value keys, const int *trees,
                 int groups, int count);

/* The type of the keys and nodes of a forest whose result has this type. */
Type forest_word(Type type);
