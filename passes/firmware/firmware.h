/*
 * Requantization without floats, for microcontrollers. This folder takes the Quantize at the end of
 * some float arithmetic, and gives integer arithmetic with the same result for every input. Read
 * firmware.c first. shifts.c readies the states of a streaming model to be updated in place.
 */
#pragma once

#include "passes/passes.h"
#include "passes/quantized.h"
#include "passes/rewrite.h"

typedef struct Firmware {
    const Target *target;
    Arithmetic arithmetic;
} Firmware;

bool avoids_floats(const Target *target);

enum { BYTE_VALUES = 256, MAX_FORMULA_STEPS = 48 };

/* formula.c */

typedef struct FormulaStep {
    Value v;
    int operands[3]; /* Earlier steps, if it computes */
    bool computes;
} FormulaStep;

/* An elementwise function of one or two tensors of bytes, its leaves, and otherwise of scalars. */
typedef struct Formula {
    Value leaves[2];
    int leaf_count;
    bool enters_lookups;                  /* A lookup is a step, not a leaf. */
    FormulaStep steps[MAX_FORMULA_STEPS]; /* Operands first, and the result last */
    int step_count;
} Formula;

/* Adds to any leaves that the formula has been given. False if v is no such function. */
bool formula_read(Formula *formula, Value v);
/* Its integer result for each *key*: the bytes of the leaves, from their lowest, the first on top.
 */
int32_t *formula_tabulate(const Formula *formula, Arithmetic arithmetic, Arena *arena);
int formula_key_count(const Formula *formula);
Value formula_key(Graph *g, const Formula *formula);

/* rescale.c */

/* round(f32(x) * multiplier) for an i32 x and a known multiplier, as OP_RESCALE has it; or NULL. */
Value rescale(Graph *g, Value x, Value multiplier);
/* The i32 x within these bounds, as `type`. */
Value saturate(Graph *g, Value x, int64_t least, int64_t most, Type type);
/* NULL where it does not apply. v is a Quantize to 8 bits, with one zero point. */
Value requantize_sum(Graph *g, const Target *target, Value v);

/* pairs.c. `wanted` is the formula's table. */
Value requantize_pair(Graph *g, const Firmware *firmware, const Formula *formula,
                      const int32_t *wanted, Arena *arena);

/* shifts.c. The graph must be the result of a rewrite. */
void spell_out_shifts(Graph *g);
