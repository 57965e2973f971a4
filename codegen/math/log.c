/* The logarithm, and the functions that are built on it. */
#include "codegen/math/float.h"

#include <math.h>

/* x = 2^exponent * (1 + fraction), where 1 + fraction lies between sqrt(1/2) and sqrt(2). */
typedef struct Factored {
    Expr exponent, fraction;
} Factored;

static Factored factor(Builder *b, Expr x)
{
    const FloatFormat *format = float_format(x);
    Type type = x->type.element;
    Expr is_small = is_below(b, x, ldexp(1, 1 - format->bias));
    Expr normal = k_select(b, is_small, with_real(b, K_MUL, x, 0x1p64), x);
    Expr bits = k_bitcast(b, normal, format->signed_bits);
    Expr excess = k_sub(b, bits, k_bitcast(b, k_like(b, x, M_SQRT1_2), format->signed_bits));
    Expr n = with_integer(b, K_SHIFT_RIGHT, excess, format->fraction_bits);
    Expr mantissa = k_sub(b, bits, with_integer(b, K_SHIFT_LEFT, n, format->fraction_bits));
    Expr exponent = k_convert(b, n, type);
    return (Factored){k_select(b, is_small, with_real(b, K_SUB, exponent, 64), exponent),
                      with_real(b, K_SUB, k_bitcast(b, mantissa, type), 1)};
}

/* `value` where x is positive and finite, and log's special cases elsewhere. */
static Expr log_edges(Builder *b, Expr x, Expr value)
{
    Expr edge =
        k_select(b, with_real(b, K_EQUAL, x, 0), k_like(b, x, -INFINITY), k_like(b, x, NAN));
    return k_select(b, is_above(b, x, 0), k_select(b, is_below(b, x, INFINITY), value, x), edge);
}

/* log(x) + small, where log(1 + f) = f - s (f - z P(z)) with s = f / (2 + f) and z = s^2. */
static Expr log_plus(Builder *b, Expr x, Expr small)
{
    Factored factored = factor(b, x);
    Wide log_two = split_log_two(b, x);
    Expr f = factored.fraction, s = float_quotient(b, f, with_real(b, K_ADD, f, 2)),
         z = k_mul(b, s, s);
    Expr series = float_polynomial(b, &float_format(x)->constants->log, z);
    Expr rest = k_madd(b, factored.exponent, log_two.low, small);
    rest = k_madd(b, s, k_madd(b, z, series, k_unary(b, K_NEG, f)), rest);
    return log_edges(b, x, k_madd(b, factored.exponent, log_two.high, k_add(b, f, rest)));
}

Expr float_log(Builder *b, Expr x)
{
    return log_plus(b, x, k_like(b, x, -0.0));
}

/* log(1 + x), plus a first-order correction for the rounding error of 1 + x. */
Expr float_log1p(Builder *b, Expr x)
{
    Expr sum = with_real(b, K_ADD, x, 1);
    Expr lost = k_sub(b, x, with_real(b, K_SUB, sum, 1));
    return k_select(b, with_real(b, K_EQUAL, x, 0), x,
                    log_plus(b, sum, float_quotient(b, lost, sum)));
}

/*
 * log1p(argument), or log(2 x) where x is so large that the two agree and its square may overflow.
 */
static Expr log1p_or_doubled(Builder *b, Expr x, Expr argument)
{
    Expr is_large = is_above(b, x, 0x1p56);
    Expr value = float_log1p(b, k_select(b, is_large, x, argument));
    return k_select(b, is_large, with_real(b, K_ADD, value, M_LN2), value);
}

/* log1p(x + x^2 / (1 + sqrt(1 + x^2))) */
Expr float_asinh(Builder *b, Expr x)
{
    Expr magnitude = k_unary(b, K_ABS, x), square = k_mul(b, x, x);
    Expr divisor = with_real(b, K_ADD, float_sqrt(b, with_real(b, K_ADD, square, 1)), 1);
    Expr argument = k_add(b, magnitude, float_quotient(b, square, divisor));
    return float_flip_sign(b, log1p_or_doubled(b, magnitude, argument), x);
}

/* log1p(t + sqrt(t^2 + 2 t)), where t = x - 1 */
Expr float_acosh(Builder *b, Expr x)
{
    Expr t = with_real(b, K_SUB, x, 1);
    Expr argument = k_add(b, t, float_sqrt(b, k_madd(b, t, t, k_add(b, t, t))));
    return k_select(b, is_below(b, x, 1), k_like(b, x, NAN), log1p_or_doubled(b, x, argument));
}

/* log1p(2 x / (1 - x)) / 2 */
Expr float_atanh(Builder *b, Expr x)
{
    Expr magnitude = k_unary(b, K_ABS, x);
    Expr argument =
        float_quotient(b, k_add(b, magnitude, magnitude), k_sub(b, k_like(b, x, 1), magnitude));
    return float_flip_sign(b, with_real(b, K_MUL, float_log1p(b, argument), 0.5), x);
}

/* Powers */

static Wide wide_add(Builder *b, Wide larger, Wide smaller)
{
    Wide sum = wide_sum(b, larger.high, smaller.high);
    return wide_sum(b, sum.high, k_add(b, sum.low, k_add(b, larger.low, smaller.low)));
}

/* f / (2 + f) */
static Wide wide_ratio(Builder *b, Expr f)
{
    Wide divisor = wide_sum(b, k_like(b, f, 2), f);
    Expr quotient = float_quotient(b, f, divisor.high);
    Wide product = wide_product(b, quotient, divisor.high);
    Expr rest = k_sub(b, k_sub(b, f, product.high), k_madd(b, quotient, divisor.low, product.low));
    return (Wide){quotient, float_quotient(b, rest, divisor.high)};
}

/* log(1 + f) = s (2 + z (2/3 + z P(z))), with s and z as in log_plus. */
static Wide wide_log(Builder *b, Expr x)
{
    Factored factored = factor(b, x);
    Expr nothing = k_like(b, x, -0.0);
    Wide s = wide_ratio(b, factored.fraction), z = wide_multiply(b, s, s);
    Expr tail = k_mul(b, z.high, float_polynomial(b, &float_format(x)->constants->pow, z.high));
    Wide series = wide_add(b, wide_constant(b, x, 2.0 / 3, 0x1p-53 / 3), (Wide){tail, nothing});
    series = wide_add(b, (Wide){k_like(b, x, 2), nothing}, wide_multiply(b, z, series));

    Wide log_two = split_log_two(b, x);
    Wide whole = {k_mul(b, factored.exponent, log_two.high),
                  k_mul(b, factored.exponent, log_two.low)};
    Wide sum = wide_add(b, whole, wide_multiply(b, s, series));
    return (Wide){log_edges(b, x, sum.high), sum.low};
}

/* x^exponent in a few operations, or NULL if that would exceed the error bound. */
static Expr constant_power(Builder *b, Expr x, double exponent)
{
    Expr one = k_like(b, x, 1);
    if (exponent == 0)
        return one;
    if (exponent == 1)
        return x;
    if (exponent == 3)
        return k_mul(b, k_mul(b, x, x), x);
    if (exponent == 2 || exponent == 4 || exponent == -2) {
        Expr half = constant_power(b, x, exponent / 2);
        return k_mul(b, half, half);
    }
    if (exponent == -1 || exponent == -0.5)
        return float_divide(b, one, constant_power(b, x, -exponent));
    /* Unlike a square root, this power of -0 is +0, and that of -infinity is +infinity. */
    if (exponent == 0.5)
        return k_select(b, with_real(b, K_EQUAL, x, -INFINITY), k_like(b, x, INFINITY),
                        with_real(b, K_ADD, float_sqrt(b, x), 0));
    return NULL;
}

static Expr is_whole(Builder *b, Expr x)
{
    return k_binary(b, K_EQUAL, float_round(b, x), x);
}

/* exp(y log |x|), with C's special cases. exp magnifies errors, so the log is double-word. */
Expr float_pow(Builder *b, Expr x, Expr y)
{
    Expr simple = y->op == K_CONSTANT ? constant_power(b, x, y->constant.real) : NULL;
    if (simple)
        return x->type.lanes == 1 ? k_splat(b, simple, y->type.lanes) : simple;

    Expr magnitude = k_unary(b, K_ABS, x), one = k_like(b, x, 1);
    Wide logarithm = wide_log(b, magnitude), product = wide_product(b, y, logarithm.high);
    Expr power = wide_exp(b, (Wide){product.high, k_madd(b, y, logarithm.low, product.low)});
    power = k_select(b, with_real(b, K_EQUAL, magnitude, 1), one, power);

    Expr is_even = is_whole(b, with_real(b, K_MUL, y, 0.5));
    Expr of_whole = k_select(b, is_even, power, float_flip_sign(b, power, x));
    Expr is_complex = k_binary(b, K_AND, is_below(b, x, 0), is_above(b, x, -INFINITY));
    Expr of_fraction = k_select(b, is_complex, k_like(b, x, NAN), power);
    power = k_select(b, is_whole(b, y), of_whole, of_fraction);
    return k_select(b, with_real(b, K_EQUAL, y, 0), one, power);
}
