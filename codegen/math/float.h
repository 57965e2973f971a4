/*
 * The functions behind math.h, on f32 and f64. Each is one formula for both formats, with no branch
 * and no table, and its bound holds whether or not k_madd fuses.
 */
#pragma once

#include "ir/kernel/build.h"

enum { MAX_TERMS = 20, MAX_TURN_WORDS = 20 };

typedef struct Coefficients {
    int count;
    double values[MAX_TERMS]; /* Lowest degree first */
} Coefficients;

typedef struct MathConstants {
    Coefficients exp, expm1, exp2, log, pow, sinh, sin, cos, asin, atan, erf, erfc, gelu;
    /* The bits of 2 / pi, in words as wide as the format. The first is the integer part. */
    uint64_t two_over_pi[MAX_TURN_WORDS];
} MathConstants;

extern const MathConstants math_constants_f32, math_constants_f64;

typedef struct FloatFormat {
    Type bits, signed_bits; /* The integers of its size */
    int width, fraction_bits, bias;
    const MathConstants *constants;
} FloatFormat;

const FloatFormat *float_format(Expr x);

/* Operators whose second operand is a constant. */

static inline Expr with_real(Builder *b, KernelOp op, Expr x, double y)
{
    return k_binary(b, op, x, k_like(b, x, y));
}

static inline Expr with_integer(Builder *b, KernelOp op, Expr x, int64_t y)
{
    return k_binary(b, op, x, k_integer(b, x->type.element, y));
}

static inline Expr is_below(Builder *b, Expr x, double limit)
{
    return with_real(b, K_LESS, x, limit);
}

static inline Expr is_above(Builder *b, Expr x, double limit)
{
    return k_binary(b, K_LESS, k_like(b, x, limit), x);
}

/* These two keep a NaN. */

static inline Expr at_least(Builder *b, Expr x, double limit)
{
    return k_binary(b, K_MAX, k_like(b, x, limit), x);
}

static inline Expr at_most(Builder *b, Expr x, double limit)
{
    return k_binary(b, K_MIN, k_like(b, x, limit), x);
}

static inline Expr is_nan(Builder *b, Expr x)
{
    return k_binary(b, K_NOT_EQUAL, x, x);
}

static inline Expr bits_of(Builder *b, Expr x)
{
    return k_bitcast(b, x, float_format(x)->bits);
}

/* float.c */

Expr float_polynomial(Builder *b, const Coefficients *coefficients, Expr x);
/* x + x z P(z), where z = x^2. */
Expr float_odd_polynomial(Builder *b, const Coefficients *coefficients, Expr x, Expr z);
/* x, negated where the sign bit of `sign` is set. */
Expr float_flip_sign(Builder *b, Expr x, Expr sign);
/* The power of two whose exponent field is the low bits of `field`. */
Expr float_from_exponent(Builder *b, Expr field, Type type);

/* A double-word number (as in double-double): the unevaluated sum of two that do not overlap. */
typedef struct Wide {
    Expr high, low;
} Wide;

/* `high` is a constant's nearest double, and `low` is the remainder. */
Wide wide_constant(Builder *b, Expr like, double high, double low);
/* Fast2Sum. Exact if `larger` is 0 or its exponent is not below that of `smaller`. */
Wide wide_sum(Builder *b, Expr larger, Expr smaller);
Wide wide_product(Builder *b, Expr x, Expr y);
Wide wide_multiply(Builder *b, Wide x, Wide y);

Expr float_round(Builder *b, Expr x);
Expr float_floor(Builder *b, Expr x);
Expr float_ceil(Builder *b, Expr x);
Expr float_sqrt(Builder *b, Expr x);
/* Correctly rounded, on a GPU too. */
Expr float_divide(Builder *b, Expr x, Expr y);
/* A step of a function. A GPU's own division serves, 2.5 ULP off, unless the target is exact. */
Expr float_quotient(Builder *b, Expr x, Expr y);
Expr float_remainder(Builder *b, Expr x, Expr y);

/* narrow.c: as narrow_float_decode and narrow_float_encode, but for the sign of a NaN. */

Expr float_widen(Builder *b, Type type, Expr bits);
Expr float_pack(Builder *b, Type type, Expr x);

/* exp.c */

/* exp(x.high + x.low). The low part may be anything where the high one is out of range. */
Expr wide_exp(Builder *b, Wide x);
Expr float_exp(Builder *b, Expr x);
Expr float_expm1(Builder *b, Expr x);
Expr float_sigmoid(Builder *b, Expr x);
Expr float_sinh(Builder *b, Expr x);
Expr float_cosh(Builder *b, Expr x);
Expr float_tanh(Builder *b, Expr x);
Expr float_erf(Builder *b, Expr x);
Expr float_gelu(Builder *b, Expr x);
/* log(2), whose high part has so few digits that its product with an exponent is exact. */
Wide split_log_two(Builder *b, Expr like);

/* log.c */

Expr float_log(Builder *b, Expr x);
Expr float_log1p(Builder *b, Expr x);
Expr float_asinh(Builder *b, Expr x);
Expr float_acosh(Builder *b, Expr x);
Expr float_atanh(Builder *b, Expr x);
Expr float_pow(Builder *b, Expr x, Expr y);

/* trig.c */

Expr float_sin(Builder *b, Expr x);
Expr float_cos(Builder *b, Expr x);
Expr float_tan(Builder *b, Expr x);
Expr float_asin(Builder *b, Expr x);
Expr float_acos(Builder *b, Expr x);
Expr float_atan(Builder *b, Expr x);
