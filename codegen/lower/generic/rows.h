/* The part of a softmax that attention shares. */
#pragma once

#include "codegen/lower/generic/reduction.h"

typedef struct SoftmaxRow SoftmaxRow;

struct SoftmaxRow {
    Reduction reduction;
    Shape position; /* Of the row's first score */
    Dim length;
    /* Computes the scores. NULL if they are already in the scratch, at `kept`. */
    Expr (*score)(Kernel *k, const SoftmaxRow *row, Lanes lanes);
    bool is_kept;   /* The exponentials are left in the scratch, at offset `kept`. */
    bool is_padded; /* They have room there to fill their last vector. */
    Dim kept;
    Expr greatest;
};

/* Finds the row's maximum, `greatest`, and the sum of exp(score - greatest). */
void softmax_sum(Kernel *k, SoftmaxRow *row, Expr *sum);
