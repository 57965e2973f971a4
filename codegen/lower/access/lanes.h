/* Working along an axis a vector at a time. */
#pragma once

#include "ir/dim/shape.h"
#include "ir/kernel/build.h"

/*
 * A vector's worth of positions. `lane` is a symbol that stands for all of its lanes at once, so a
 * position that mentions it is a vector of positions, and its stride in an address says whether
 * that address is contiguous.
 */
typedef struct Lanes {
    int count;
    Dim active; /* How many lanes hold an element; at least 1. */
    Dim lane;
    Dim index; /* The first position plus `lane`. */
} Lanes;

#define ONE_LANE ((Lanes){.count = 1, .active = {1, NULL}})

Lanes lanes_at(Builder *b, Dim first, int count, Dim active);
/* The position of the first lane. */
Dim lanes_first(Lanes lanes);
bool lanes_vary(Lanes lanes, Dim value);
/* `value` at one lane. An inactive lane gives the value at the last active one. */
Dim lanes_pick(Lanes lanes, Dim value, int lane);
/* The same two for each index of a position. */
bool position_varies(Shape position, Lanes lanes);
Shape position_at_lane(Shape position, Lanes lanes, int lane);
/* The vector 0, 1, 2 and so on. */
Expr lane_numbers(Builder *b, Type type, int count);
/* Replaces what is in the inactive lanes. */
Expr lanes_mask(Builder *b, Lanes lanes, Expr value, Expr otherwise);
/* The lower (0) or the upper (1) half of a vector. */
Expr lanes_half(Builder *b, Expr vector, int half);
/* Combines all lanes, by halves. */
Expr lanes_fold(Builder *b, KernelOp op, Expr vector);
/* Whether any lane of a bool is true. */
Expr lanes_any(Builder *b, Expr truths);

/* `index` is contiguous along the lanes. */
Expr lanes_load(Builder *b, const Buffer *buffer, Dim index, Lanes lanes);
void lanes_store(Builder *b, Buffer *buffer, Dim index, Lanes lanes, Expr value);

/* The least power of two that covers `extent`, up to `most`. */
int lanes_for(Dim extent, int most);

/* The whole vectors along an axis, or the partial one after them. */
typedef struct VectorRun {
    Dim first, vectors, active;
} VectorRun;

VectorRun vector_run(Dim extent, int count, bool is_remainder);

/* Declares `lanes`, and generates its body twice if the last vector may be partial. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `lanes` is a declarator. */
#define K_FOR_LANES(b, lanes, extent, width)                                                      \
    for (int k_part_ = 0; k_part_ < 2; k_part_++)                                                 \
        for (VectorRun k_run_ = vector_run(extent, width, k_part_), *k_go_ = &k_run_; k_go_;      \
             k_go_ = NULL)                                                                        \
            K_FOR(b, vector, k_run_.vectors)                                                      \
                for (Lanes lanes = lanes_at(b, dim_madd(vector, dim(width), k_run_.first), width, \
                                            k_run_.active),                                       \
                           *k_on_ = &(lanes);                                                     \
                     k_on_; k_on_ = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */
