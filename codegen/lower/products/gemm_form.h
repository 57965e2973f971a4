/*
 * The forms of a GEMM's inner step, acc += lhs * rhs, on a CPU. A form fixes the types in which the
 * operands are held, and how many elements of K a step takes. A new number format, or a new
 * instruction, is one more row of the table in gemm_form.c.
 */
#pragma once

#include "codegen/lower/access/scratch.h"

typedef struct GemmForm {
    bool is_integer; /* It accumulates in i32, and always copies its lhs to the scratch. */
    Type lhs;        /* The type of that copy */
    /* The elements of K in one step. Several lie side by side in a lane, and need a dot
     * instruction. */
    int kr;
    int steps_per_word;  /* How many steps a lane of the packed rhs holds */
    bool needs_decoding; /* `unpack` costs arithmetic, so a copy in the scratch may be faster. */
    /*
     * The lhs keeps its zero point, since x - zero_point would not fit its type. The accumulators
     * then start at -zero_point * sum(weights). Any other form subtracts it as the lhs is staged.
     */
    bool keeps_zero_point;
    /* A step multiplies a whole vector of words from a row by one from a column, into a scalar. */
    bool sums_across;
    bool suits_winograd; /* Its lhs holds Winograd's points, and no direct form is faster. */

    unsigned dots; /* The bits of Target.dot_types that it needs */
    /* Whether it can compute the kernel's anchor, given the instructions. NULL for always. */
    bool (*accepts)(const Kernel *k);
    /* acc + lhs * rhs, for one step. */
    Expr (*step)(Builder *b, Expr lhs, Expr rhs, Expr acc);
    /*
     * One vector of the rhs, for the step number `step` of those in the packed `words`. `offset`
     * is NULL, or what to add to each weight to take its zero point off.
     */
    Expr (*unpack)(Builder *b, Expr words, int step, Expr offset);
    /* One lane's word from `count` elements, at most kr, of an rhs that is not constant. */
    Expr (*pack)(Builder *b, const Expr *elements, int count);
    /* The vector registers that a step needs besides its accumulators, for so many of the rhs. */
    int (*operand_registers)(const Target *target, int rhs_vectors);
} GemmForm;

/* The fastest form that the target has for the kernel's anchor. */
const GemmForm *choose_gemm_form(const Kernel *k);
/* Readies the kernel for the form. It must precede any use of the scratch. */
void gemm_open(Kernel *k, const GemmForm *form);

bool gemm_uses_dot(const GemmForm *form);
/* The lanes of a step's operands, where the accumulators have `lanes`. */
int gemm_operand_lanes(const GemmForm *form, int lanes);
/* How many steps so many consecutive elements of K take, and how many they fill in a panel. */
Dim gemm_steps(const GemmForm *form, Dim depth);
Dim gemm_padded_steps(const GemmForm *form, Dim depth);

/* Elements of the anchor's lhs as the form holds them. */
Expr read_to_stage(Kernel *k, const GemmForm *form, Shape position, Lanes lanes);
/* The same, four in each lane. NULL unless the form holds bytes, and they lie side by side. */
Expr read_words_to_stage(Kernel *k, const GemmForm *form, Shape position, Lanes bytes);
/* The element that stands for padding. */
Expr staged_zero_point(Kernel *k, const GemmForm *form);

/* Whether the rhs can be packed at compile time. */
bool has_packable_weights(Value gemm);
/* What packing subtracts from each weight to make it an i8: 128 from a u8, or else 0. */
int weights_shift(Value gemm);
