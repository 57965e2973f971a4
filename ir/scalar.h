/*
 * The operators on single elements. No operand can trap: integers wrap, x / 0 and x % 0 are 0,
 * and a shift by the width or more gives 0 (or -1, for a negative value shifted right).
 */
#pragma once

#include "ir/type.h"

typedef enum ScalarFlags {
    ON_BOOL = 1,
    ON_INTEGER = 2,
    ON_FLOAT = 4,
    ON_NUMBER = ON_INTEGER | ON_FLOAT,
    ON_BITS = ON_BOOL | ON_INTEGER,
    ON_ANY = ON_BOOL | ON_NUMBER,
    GIVES_BOOL = 8,
    COMMUTES = 16,
} ScalarFlags;

/*    name   text  operands  flags  rough count of instructions */
#define SCALAR_OPS(X)                                                                              \
    X(CAST, "cast", 1, ON_ANY, 1)       /* See scalar_cast. */                                     \
    X(BITCAST, "bitcast", 1, ON_ANY, 0) /* Between types of one size. */                           \
    X(NEG, "neg", 1, ON_NUMBER, 1)                                                                 \
    X(ABS, "abs", 1, ON_NUMBER, 1)                                                                 \
    X(NOT, "not", 1, ON_BITS, 1)                                                                   \
    X(FLOOR, "floor", 1, ON_FLOAT, 1)                                                              \
    X(CEIL, "ceil", 1, ON_FLOAT, 1)                                                                \
    X(ROUND, "round", 1, ON_FLOAT, 1) /* Ties go to even. */                                       \
    X(SQRT, "sqrt", 1, ON_FLOAT, 4)                                                                \
    X(EXP, "exp", 1, ON_FLOAT, 14)                                                                 \
    X(EXPM1, "expm1", 1, ON_FLOAT, 20)                                                             \
    X(LOG, "log", 1, ON_FLOAT, 25)                                                                 \
    X(LOG1P, "log1p", 1, ON_FLOAT, 30)                                                             \
    X(SIGMOID, "sigmoid", 1, ON_FLOAT, 20)                                                         \
    X(ERF, "erf", 1, ON_FLOAT, 25)                                                                 \
    X(GELU, "gelu", 1, ON_FLOAT, 25) /* x / 2 * (1 + erf(x / sqrt(2))) */                          \
    X(SIN, "sin", 1, ON_FLOAT, 50)                                                                 \
    X(COS, "cos", 1, ON_FLOAT, 50)                                                                 \
    X(TAN, "tan", 1, ON_FLOAT, 50)                                                                 \
    X(ASIN, "asin", 1, ON_FLOAT, 30)                                                               \
    X(ACOS, "acos", 1, ON_FLOAT, 30)                                                               \
    X(ATAN, "atan", 1, ON_FLOAT, 30)                                                               \
    X(SINH, "sinh", 1, ON_FLOAT, 30)                                                               \
    X(COSH, "cosh", 1, ON_FLOAT, 30)                                                               \
    X(TANH, "tanh", 1, ON_FLOAT, 25)                                                               \
    X(ASINH, "asinh", 1, ON_FLOAT, 40)                                                             \
    X(ACOSH, "acosh", 1, ON_FLOAT, 40)                                                             \
    X(ATANH, "atanh", 1, ON_FLOAT, 40)                                                             \
    X(ADD, "add", 2, ON_NUMBER | COMMUTES, 1)                                                      \
    X(SUB, "sub", 2, ON_NUMBER, 1)                                                                 \
    X(MUL, "mul", 2, ON_NUMBER | COMMUTES, 1)                                                      \
    X(DIV, "div", 2, ON_NUMBER, 4)         /* Integers round toward zero. */                       \
    X(REM, "rem", 2, ON_NUMBER, 60)        /* With the sign of the dividend, as C's % and fmod. */ \
    X(POW, "pow", 2, ON_NUMBER, 80)        /* An integer to a negative power is 1 / (x ** -y). */  \
    X(MIN, "min", 2, ON_ANY | COMMUTES, 1) /* NaN wins; of two zeros, either may. */               \
    X(MAX, "max", 2, ON_ANY | COMMUTES, 1)                                                         \
    X(AND, "and", 2, ON_BITS | COMMUTES, 1)                                                        \
    X(OR, "or", 2, ON_BITS | COMMUTES, 1)                                                          \
    X(XOR, "xor", 2, ON_BITS | COMMUTES, 1)                                                        \
    X(SHIFT_LEFT, "shift_left", 2, ON_INTEGER, 2)                                                  \
    X(SHIFT_RIGHT, "shift_right", 2, ON_INTEGER, 2)                                                \
    X(EQUAL, "equal", 2, ON_ANY | GIVES_BOOL | COMMUTES, 1)                                        \
    X(LESS, "less", 2, ON_NUMBER | GIVES_BOOL, 1)                                                  \
    X(LESS_EQUAL, "less_equal", 2, ON_NUMBER | GIVES_BOOL, 1)                                      \
    X(SELECT, "select", 3, ON_ANY, 1) /* condition ? second : third */                             \
    /* saturate(round(x) + zero), of an f32. Ties go to even, and a NaN gives the lowest. To an    \
       i32 only as K_NEAREST has it. */                                                            \
    X(QUANTIZE, "quantize", 2, ON_INTEGER, 4)                                                      \
    /* round(f32(x) * y * 2^(z - RESCALE_BITS)), each step as in f32, for a CPU without an FPU. y  \
       is an i32 that an f32 holds, and at least 2^24 unless z is 0. A result past 255 either      \
       way may be any number that is, up to 2^16. */                                               \
    X(RESCALE, "rescale", 3, ON_INTEGER, 8)                                                        \
    X(DEQUANTIZE, "dequantize", 3, ON_INTEGER, 3) /* scale * f32(x - zero), with an f32 scale */

typedef enum ScalarOp {
#define X(name, text, operands, flags, cost) OP_##name,
    SCALAR_OPS(X)
#undef X
} ScalarOp;

enum { RESCALE_BITS = 47 };
enum { SCALAR_OP_COUNT = OP_DEQUANTIZE + 1 };

typedef struct ScalarOpInfo {
    const char *name;
    int operand_count;
    unsigned flags;
    int cost;
} ScalarOpInfo;

const ScalarOpInfo *scalar_op_info(ScalarOp op);
bool scalar_op_accepts(ScalarOp op, Type type);

/* `from` is the type of the last operand and `to` that of the result, to which it is narrowed. */
Scalar scalar_apply(ScalarOp op, Type from, Type to, const Scalar *operands);
/* What a reduction by ADD, MUL, MIN or MAX starts from. */
Scalar scalar_identity(ScalarOp op, Type type);
