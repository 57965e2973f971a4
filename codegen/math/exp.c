/* The exponential, and the functions that are built on it. */
#include "codegen/math/float.h"
#include "codegen/math/math.h"

#include <math.h>

/* x = n log(2) + rest, or n + rest in base two. The low bits of `field` are n + an offset. */
typedef struct Reduced {
    Expr rest, field;
} Reduced;

Wide split_log_two(Builder *b, Expr like)
{
    const double high = 0x1.62e42fefa39efp-1, low = 0x1.abc9e3b39803fp-56;
    double scale = like->type.element == TYPE_F32 ? 0x1p15 : 0x1p40;
    double head = floor(high * scale) / scale;
    return (Wide){k_like(b, like, head), k_like(b, like, high - head + low)};
}

/* Adding this rounds to an integer, and leaves that integer plus the offset in the low bits. */
static Expr rounder(Builder *b, Expr like, int offset)
{
    return k_like(b, like, ldexp(1.5, float_format(like)->fraction_bits) + offset);
}

static Reduced reduce(Builder *b, Expr x, int offset)
{
    Wide log_two = split_log_two(b, x);
    Expr shifted = k_madd(b, x, k_like(b, x, M_LOG2E), rounder(b, x, offset));
    Expr n = k_sub(b, shifted, rounder(b, x, offset));
    Expr rest = k_madd(b, n, k_unary(b, K_NEG, log_two.high), x);
    return (Reduced){k_madd(b, n, k_unary(b, K_NEG, log_two.low), rest), bits_of(b, shifted)};
}

static Expr scale_of(Builder *b, Reduced x)
{
    return float_from_exponent(b, x.field, x.rest->type.element);
}

/* 1 + r P(r) */
static Expr one_plus_polynomial(Builder *b, const Coefficients *coefficients, Expr r)
{
    return k_madd(b, float_polynomial(b, coefficients, r), r, k_like(b, r, 1));
}

/* r + r^2 P(r) */
static Expr expm1_near_zero(Builder *b, Expr r)
{
    Expr tail = float_polynomial(b, &float_format(r)->constants->expm1, r);
    return k_madd(b, k_mul(b, r, r), tail, r);
}

/* Below this, exp rounds to 0. */
static double underflow_limit(Expr x)
{
    return -(float_format(x)->bias + float_format(x)->fraction_bits + 1) * M_LN2;
}

/* exp(x + low) * 2^shift. The scale comes in two halves, since it may not be a normal number. */
static Expr scaled_exp(Builder *b, Expr x, Expr low, int shift)
{
    const FloatFormat *format = float_format(x);
    Expr clamped = at_most(b, at_least(b, x, underflow_limit(x)), (format->bias + 3) * M_LN2);
    Reduced reduced = reduce(b, clamped, 2 * format->bias + shift);
    Expr r = reduced.rest;
    if (low)
        r = k_select(b, k_binary(b, K_EQUAL, clamped, x), k_add(b, r, low), r);

    Expr slope = one_plus_polynomial(b, &format->constants->expm1, r);
    Expr value = k_madd(b, slope, r, k_like(b, r, 1));
    Expr half = with_integer(b, K_SHIFT_RIGHT, reduced.field, 1);
    value = k_mul(b, value, float_from_exponent(b, half, x->type.element));
    return k_mul(b, value, float_from_exponent(b, k_sub(b, reduced.field, half), x->type.element));
}

Expr float_exp(Builder *b, Expr x)
{
    return scaled_exp(b, x, NULL, 0);
}

Expr wide_exp(Builder *b, Wide x)
{
    return scaled_exp(b, x.high, x.low, 0);
}

/* At the clamp, the exponent field is 0 and so is the scale. */
Expr math_exp_nonpositive(Builder *b, Expr x)
{
    const FloatFormat *format = float_format(x);
    Reduced reduced = reduce(b, at_least(b, x, -format->bias * M_LN2), format->bias);
    Expr value = one_plus_polynomial(b, &format->constants->exp, reduced.rest);
    return k_mul(b, value, scale_of(b, reduced));
}

/* Beyond this, 1 + exp(-x) rounds to 1 in either format. */
#define SATURATION 40.0

/* 2^n expm1(r) + (2^n - 1), computed halved and then doubled, because 2^n may overflow. */
Expr float_expm1(Builder *b, Expr x)
{
    int bias = float_format(x)->bias;
    Expr clamped = at_most(b, at_least(b, x, -SATURATION), (bias + 1.25) * M_LN2);
    Reduced reduced = reduce(b, clamped, bias - 1);
    Expr scale = scale_of(b, reduced);
    Expr half = k_madd(b, scale, expm1_near_zero(b, reduced.rest), with_real(b, K_SUB, scale, 0.5));
    return k_select(b, is_below(b, k_unary(b, K_ABS, x), 0x1p-60), x, k_add(b, half, half));
}

/* c / (c + c exp(-x)), where c is so small that the sum is finite wherever the result is not 0. */
Expr float_sigmoid(Builder *b, Expr x)
{
    const FloatFormat *format = float_format(x);
    enum { SHIFT = 64 };
    Expr clamped = at_most(b, at_least(b, x, underflow_limit(x)), SATURATION);
    Reduced reduced = reduce(b, k_unary(b, K_NEG, clamped), format->bias - SHIFT);
    Expr value = one_plus_polynomial(b, &format->constants->exp, reduced.rest);
    Expr c = k_like(b, x, ldexp(1, -SHIFT));
    return float_quotient(b, c, k_madd(b, value, scale_of(b, reduced), c));
}

/* e / (e + 2), where e = expm1(2 |x|) */
Expr float_tanh(Builder *b, Expr x)
{
    Expr magnitude = at_most(b, k_unary(b, K_ABS, x), SATURATION / 2);
    Reduced reduced = reduce(b, k_add(b, magnitude, magnitude), float_format(x)->bias);
    Expr scale = scale_of(b, reduced);
    Expr e = k_madd(b, scale, expm1_near_zero(b, reduced.rest), with_real(b, K_SUB, scale, 1));
    return float_flip_sign(b, float_quotient(b, e, with_real(b, K_ADD, e, 2)), x);
}

/* h + sign / (4 h), where h = exp(magnitude) / 2 */
static Expr hyperbolic(Builder *b, Expr magnitude, double sign)
{
    Expr h = scaled_exp(b, magnitude, NULL, -1);
    return k_add(b, h, float_quotient(b, k_like(b, h, sign / 4), h));
}

Expr float_cosh(Builder *b, Expr x)
{
    return hyperbolic(b, k_unary(b, K_ABS, x), 1);
}

Expr float_sinh(Builder *b, Expr x)
{
    Expr magnitude = k_unary(b, K_ABS, x);
    Expr near =
        float_odd_polynomial(b, &float_format(x)->constants->sinh, magnitude, k_mul(b, x, x));
    return float_flip_sign(
        b, k_select(b, is_below(b, magnitude, 1), near, hyperbolic(b, magnitude, -1)), x);
}

/* x + x P(x^2) below 1, and 1 - exp(Q(x - 1)) from there on. */
Expr float_erf(Builder *b, Expr x)
{
    const MathConstants *constants = float_format(x)->constants;
    Expr magnitude = k_unary(b, K_ABS, x);
    Expr near =
        k_madd(b, magnitude, float_polynomial(b, &constants->erf, k_mul(b, x, x)), magnitude);
    Expr excess = with_real(b, K_SUB, at_most(b, magnitude, 6), 1);
    Expr tail = math_exp_nonpositive(b, float_polynomial(b, &constants->erfc, excess));
    Expr far = k_sub(b, k_like(b, x, 1), tail);
    return float_flip_sign(b, k_select(b, is_below(b, magnitude, 1), near, far), x);
}

/*
 * The normal distribution's tail beyond m = `magnitude`, as 2^(m P(m) - 1). P keeps falling past
 * the interval of its fit, so the result reaches 0.
 */
static Expr normal_tail(Builder *b, Expr magnitude)
{
    const FloatFormat *format = float_format(magnitude);
    Expr exponent = k_mul(b, float_polynomial(b, &format->constants->gelu, magnitude), magnitude);
    exponent = at_least(b, exponent, 1 - format->bias);
    Expr shift = rounder(b, magnitude, format->bias - 1), shifted = k_add(b, exponent, shift);
    Reduced reduced = {k_sub(b, exponent, k_sub(b, shifted, shift)), bits_of(b, shifted)};
    Expr value = one_plus_polynomial(b, &format->constants->exp2, reduced.rest);
    return k_mul(b, value, scale_of(b, reduced));
}

Expr float_gelu(Builder *b, Expr x)
{
    if (x->type.element == TYPE_F64) {
        Expr sum = with_real(b, K_ADD, float_erf(b, with_real(b, K_MUL, x, M_SQRT1_2)), 1);
        return k_mul(b, x, with_real(b, K_MUL, sum, 0.5));
    }
    Expr tail = normal_tail(b, k_unary(b, K_ABS, x));
    return k_mul(b, x, k_select(b, is_below(b, x, 0), tail, k_sub(b, k_like(b, x, 1), tail)));
}
