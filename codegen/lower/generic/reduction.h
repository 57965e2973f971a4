/* Reductions, in the one order that every target keeps (see BLOCK_TERMS in ir/tensor/tensor.h). */
#pragma once

#include "codegen/lower/access/kernel.h"

typedef struct Reduction Reduction;

struct Reduction {
    ScalarOp op;
    Type type; /* A register type. */
    Dim count;
    bool may_drop_nan; /* For MAX: cheaper, but a NaN or the sign of a zero may be lost. */
    /* The term at lanes.index. It may emit statements. */
    void (*term)(Kernel *k, const Reduction *reduction, Lanes lanes, Expr *term);
};

/* Reduces one term at a time. Each may be a vector of `lanes` along an axis that is kept. */
void reduce_across(Kernel *k, const Reduction *reduction, int lanes, Expr *result);
/* Reduces up to `lanes` terms at a time, vectorized along the reduced axis, to a scalar. */
void reduce_along(Kernel *k, const Reduction *reduction, int lanes, Expr *result);

/*
 * Call before K_FOR_TASKS. On a GPU, gives each task a team if it has enough terms. `is_across`
 * says that neighbouring tasks, rather than neighbouring terms, are adjacent in memory, so that the
 * threads can be arranged for coalesced loads.
 */
void reduce_in_teams(Kernel *k, Dim terms, Dim tasks, bool is_across);

/* For a reduce or an arg_reduce: its operand's shape, with 1 on the axes that stay... */
Shape reduced_shape(Value anchor);
/* ...and where in that operand a term of one of its results lies. */
Shape term_position(Value anchor, Shape result, Dim term);

/* sum + x * y, in floats or integers. */
Expr add_product(Builder *b, Expr sum, Expr x, Expr y);
