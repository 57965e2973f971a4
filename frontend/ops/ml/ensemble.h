/* A tree ensemble, as any version of ONNX's operators gives it, and its lowering to a forest. */
#pragma once

#include "frontend/node.h"

/* In TreeEnsemble's numbering. */
typedef enum NodeMode {
    MODE_LEQ,
    MODE_LT,
    MODE_GTE,
    MODE_GT,
    MODE_EQ,
    MODE_NEQ,
    MODE_MEMBER,
    MODE_LEAF,
} NodeMode;

/* What a leaf adds to one output. */
typedef struct Vote {
    int output;
    double weight;
    const struct Vote *next;
} Vote;

typedef struct TreeNode {
    NodeMode mode;
    bool missing_is_true;
    int children[2]; /* By the truth of the test */
    int64_t feature;
    Reals values;      /* The threshold, or the members of the set */
    const Vote *votes; /* Of a leaf */
} TreeNode;

/* Its indices are all in range, but nodes may be shared, and may form cycles. */
typedef struct Ensemble {
    Arena *scratch;
    TreeNode *nodes;
    int node_count;
    LIST(int) roots;
    int outputs;
} Ensemble;

typedef struct Tally {
    Value scores;   /* [rows, outputs]; 0 without a vote */
    Value has_vote; /* The same in bools, or NULL if every score has one */
} Tally;

/* Combines the votes for each row of x, which is f32 or f64, by ADD, MIN or MAX. */
Tally ensemble_tally(Graph *g, const Ensemble *ensemble, ScalarOp op, Value x);
