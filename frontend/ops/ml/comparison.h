/*
 * Turns the tests of ONNX's trees into a forest's one test, key > threshold. A feature's key is an
 * unsigned integer with the order of its float, so that comparing is exact on every target, and
 * cheap without an FPU. A missing value (NaN) gets the lowest or the highest key, so a feature may
 * have two columns of keys.
 */
#pragma once

#include "frontend/ops/ml/ensemble.h"
#include "ir/tensor/forest.h"

/* The columns that the tests so far have asked for. Start with only `numbers.arena` set. */
typedef struct Columns {
    LIST(const struct Column *) list;
    Table numbers;
} Columns;

/* The splits that take a row to one of `children`, by the truth of the node's test. */
Branch comparison_branch(ForestBuilder *builder, Columns *columns, const TreeNode *node,
                         const Branch children[2]);
/* The keys of x[rows, features], as [rows, columns]. */
Value comparison_keys(Graph *g, const Columns *columns, Value x);
