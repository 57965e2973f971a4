/* What the schedules of a forest (ir/tensor/forest.h) share: walking, and reading leaves. */
#pragma once

#include "codegen/lower/access/kernel.h"

/* With the addresses of the tables, this many nodes fill x86-64's registers. */
enum { WALKERS = 8 };

/*
 * Walks that advance in lockstep. A step is two loads, one of which depends on the other, so a
 * single walk would leave a core waiting.
 */
typedef struct Walkers {
    int count;
    Expr starts[WALKERS]; /* Nodes */
    Expr depth;           /* No walk is longer */
    Dim row;              /* Of the keys, unless they are staged */
    bool is_staged;
    Dim staged; /* Where the first walker's keys lie in the scratch. The others' follow. */
} Walkers;

/* Adds a walker at the root of a tree. */
void walkers_add_tree(Kernel *k, Walkers *walkers, Dim group, Dim tree);
/* Gives the value of the leaf that each walker reaches. All stop once none has moved. */
void walkers_run(Kernel *k, const Walkers *walkers, Expr *values);

/* Whether the values of leaves are the bits of their numbers, and not rows of a table. */
bool forest_has_inline_leaves(const Kernel *k);
/* Combines `total` with the numbers of the leaf that has this value, from `column` on. */
Expr forest_add_leaf(Kernel *k, Expr total, Expr value, Dim column, Lanes lanes);
Expr forest_identity(const Kernel *k, int lanes);
