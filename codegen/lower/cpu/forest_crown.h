/*
 * A tree's crown is the splits nearest its root, which a CPU scans instead of walking, as in
 * QuickScorer (Lucchese and others, 2015). It tests every one of them on a vector of rows, which
 * needs no gather. The ways out of the crown, its exits, are numbered from the lowest to the
 * highest. A key above a split's threshold rules out the exits on the low side of that split, and
 * the row leaves by the first exit that remains. A small tree is all crown.
 */
#pragma once

#include "codegen/lower/access/kernel.h"

/* The cycles of one step of a walk, and of one split for a vector of rows. */
enum { STEP_CYCLES = 4, SPLIT_CYCLES = 2 };
/* The fields of a split: where its column begins, its threshold, and the exits on its low side. */
enum { SPLIT_COLUMN, SPLIT_THRESHOLD, SPLIT_RULES_OUT, SPLIT_FIELDS };
/* The fields of a crown: how many splits it has, and the longest walk from one of its exits. */
enum { CROWN_SPLITS, CROWN_DEPTH, CROWN_FIELDS };

/* Tables of i32, in which the first two axes are the group and the tree. */
typedef struct Crowns {
    Value sizes;  /* [.., CROWN_FIELDS] */
    Value splits; /* [.., most_splits, SPLIT_FIELDS] */
    Value exits;  /* [.., most_splits + 1], of nodes */
    int most_splits, most_depth;
    double cycles; /* For one row and all trees */
} Crowns;

/* Vectors compare only signed integers, so the scan's keys and thresholds have this bit flipped. */
#define CROWN_FLIP 0x80000000

/* In the scan's keys, columns will lie `pitch` apart. Without vectors of keys, crowns are empty. */
Crowns choose_crowns(Kernel *k, int pitch);
