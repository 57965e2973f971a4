/* What the float functions share, and those whose results are exact or correctly rounded. */
#include "codegen/math/float.h"

#include "support/diagnostic.h"

#include <math.h>

const FloatFormat *float_format(Expr x)
{
    static const FloatFormat f32 = {TYPE_U32, TYPE_I32, 32, 23, 127, &math_constants_f32};
    static const FloatFormat f64 = {TYPE_U64, TYPE_I64, 64, 52, 1023, &math_constants_f64};
    ASSERT(x->type.element == TYPE_F32 || x->type.element == TYPE_F64);
    return x->type.element == TYPE_F32 ? &f32 : &f64;
}

Expr float_polynomial(Builder *b, const Coefficients *coefficients, Expr x)
{
    Expr sum = k_like(b, x, coefficients->values[coefficients->count - 1]);
    for (int i = coefficients->count - 2; i >= 0; i--)
        sum = k_madd(b, sum, x, k_like(b, x, coefficients->values[i]));
    return sum;
}

Expr float_odd_polynomial(Builder *b, const Coefficients *coefficients, Expr x, Expr z)
{
    return k_madd(b, k_mul(b, x, z), float_polynomial(b, coefficients, z), x);
}

Expr float_flip_sign(Builder *b, Expr x, Expr sign)
{
    Expr bit = k_binary(b, K_AND, bits_of(b, sign), bits_of(b, k_like(b, sign, -0.0)));
    return k_bitcast(b, k_binary(b, K_XOR, bits_of(b, x), bit), x->type.element);
}

Expr float_from_exponent(Builder *b, Expr field, Type type)
{
    int fraction_bits = float_format(k_number(b, type, 0))->fraction_bits;
    return k_bitcast(b, with_integer(b, K_SHIFT_LEFT, field, fraction_bits), type);
}

/* Double-word arithmetic */

Wide wide_constant(Builder *b, Expr like, double high, double low)
{
    Expr rounded = k_like(b, like, high);
    return (Wide){rounded, k_like(b, like, high - rounded->constant.real + low)};
}

Wide wide_sum(Builder *b, Expr larger, Expr smaller)
{
    Expr sum = k_add(b, larger, smaller);
    return (Wide){sum, k_sub(b, smaller, k_sub(b, sum, larger))};
}

/* Splits x into halves whose products are exact. A mask, unlike Veltkamp's, cannot overflow. */
static Wide split_digits(Builder *b, Expr x)
{
    int64_t mask = -((int64_t)1 << (float_format(x)->fraction_bits / 2 + 1));
    Expr high = k_bitcast(b, with_integer(b, K_AND, bits_of(b, x), mask), x->type.element);
    return (Wide){high, k_sub(b, x, high)};
}

Wide wide_product(Builder *b, Expr x, Expr y)
{
    Expr product = k_mul(b, x, y), error = k_unary(b, K_NEG, product);
    if (k_fuses(b, x->type.element))
        return (Wide){product, k_madd(b, x, y, error)};
    Wide p = split_digits(b, x), q = split_digits(b, y);
    error = k_madd(b, p.high, q.high, error);
    error = k_madd(b, p.high, q.low, error);
    error = k_madd(b, p.low, q.high, error);
    return (Wide){product, k_madd(b, p.low, q.low, error)};
}

Wide wide_multiply(Builder *b, Wide x, Wide y)
{
    Wide product = wide_product(b, x.high, y.high);
    product.low = k_madd(b, x.high, y.low, k_madd(b, x.low, y.high, product.low));
    return product;
}

/* Rounding */

Expr float_round(Builder *b, Expr x)
{
    if (k_target(b)->has_rounding)
        return k_unary(b, K_ROUND, x);
    /* From here up, a float has no fraction. */
    double whole = ldexp(1, float_format(x)->fraction_bits);
    Expr magnitude = k_unary(b, K_ABS, x);
    Expr rounded = with_real(b, K_SUB, with_real(b, K_ADD, magnitude, whole), whole);
    return k_select(b, is_below(b, magnitude, whole), float_flip_sign(b, rounded, x), x);
}

Expr float_floor(Builder *b, Expr x)
{
    if (k_target(b)->has_rounding)
        return k_unary(b, K_FLOOR, x);
    Expr nearest = float_round(b, x);
    return k_select(b, k_binary(b, K_LESS, x, nearest), with_real(b, K_SUB, nearest, 1), nearest);
}

Expr float_ceil(Builder *b, Expr x)
{
    if (k_target(b)->has_rounding)
        return k_unary(b, K_CEIL, x);
    return k_unary(b, K_NEG, float_floor(b, k_unary(b, K_NEG, x)));
}

/* Square root */

/*
 * sqrt(x) for 1 <= x < 4. Heron's method comes within 1 ULP, and an exact integer residue decides
 * the rounding.
 */
static Expr sqrt_of_mantissa(Builder *b, Expr x)
{
    const FloatFormat *format = float_format(x);
    Expr root = k_madd(b, x, k_like(b, x, 0.34), k_like(b, x, 0.68));
    for (int digits = 5; digits < format->fraction_bits + 8; digits = 2 * digits + 1) {
        bool is_last = 2 * digits + 1 >= format->fraction_bits + 8;
        Expr quotient = is_last ? float_divide(b, x, root) : k_div(b, x, root);
        root = with_real(b, K_MUL, k_add(b, root, quotient), 0.5);
    }

    /* The squares wrap, but their difference is small. */
    double unit = ldexp(1, format->fraction_bits);
    Expr y = k_convert(b, with_real(b, K_MUL, root, unit), format->signed_bits);
    Expr square = k_convert(b, with_real(b, K_MUL, x, unit), format->signed_bits);
    square = with_integer(b, K_SHIFT_LEFT, square, format->fraction_bits);
    Expr residue = k_sub(b, square, k_mul(b, y, y));
    Expr up = k_convert(b, k_binary(b, K_LESS, y, residue), format->signed_bits);
    Expr down =
        k_convert(b, k_binary(b, K_LESS_EQUAL, residue, k_unary(b, K_NEG, y)), format->signed_bits);
    y = k_sub(b, k_add(b, y, up), down);
    return with_real(b, K_MUL, k_convert(b, y, x->type.element), 1 / unit);
}

Expr float_sqrt(Builder *b, Expr x)
{
    if (k_target(b)->has_sqrt)
        return k_unary(b, K_SQRT, x);
    const FloatFormat *format = float_format(x);
    Type type = x->type.element;
    int shift = format->fraction_bits;
    Expr is_small = is_below(b, x, ldexp(1, 1 - format->bias));
    Expr bits = bits_of(b, k_select(b, is_small, with_real(b, K_MUL, x, 0x1p64), x));

    /* x is mantissa * 4^n, where `half` is n + bias. The bias is odd. */
    Expr field = with_integer(b, K_SHIFT_RIGHT, bits, shift);
    Expr half = with_integer(b, K_SHIFT_RIGHT, with_integer(b, K_ADD, field, format->bias), 1);
    Expr twice_n = with_integer(b, K_SUB, k_add(b, half, half), 2 * format->bias);
    Expr mantissa = k_sub(b, bits, with_integer(b, K_SHIFT_LEFT, twice_n, shift));
    Expr root = k_mul(b, sqrt_of_mantissa(b, k_bitcast(b, mantissa, type)),
                      float_from_exponent(b, half, type));
    root = k_select(b, is_small, with_real(b, K_MUL, root, 0x1p-32), root);

    Expr is_ordinary = k_binary(b, K_AND, is_above(b, x, 0), is_below(b, x, INFINITY));
    return k_select(b, is_ordinary, root, k_select(b, is_below(b, x, 0), k_like(b, x, NAN), x));
}

/* Division */

/* |x| = digits * 2^(field - bias - fraction_bits), in signed integers. */
typedef struct Unpacked {
    Expr digits, field;
} Unpacked;

static Unpacked unpack(Builder *b, Expr x)
{
    const FloatFormat *format = float_format(x);
    Expr bits = with_integer(b, K_AND, k_bitcast(b, x, format->signed_bits),
                             scalar_highest(format->signed_bits).integer);
    Expr field = at_least(b, with_integer(b, K_SHIFT_RIGHT, bits, format->fraction_bits), 1);
    Expr rest =
        with_integer(b, K_SHIFT_LEFT, with_integer(b, K_SUB, field, 1), format->fraction_bits);
    return (Unpacked){k_sub(b, bits, rest), field};
}

/* Unpacks an f32 to exactly 24 digits. Converting a subnormal's digits normalizes them. */
static Unpacked unpack_normal(Builder *b, Expr x)
{
    Unpacked given = unpack(b, x);
    Unpacked shifted = unpack(b, k_convert(b, at_least(b, given.digits, 1), TYPE_F32));
    return (Unpacked){shifted.digits,
                      k_add(b, given.field, with_integer(b, K_SUB, shifted.field, 127 + 23))};
}

/*
 * The 25 bits of x * 2^24 / y, for y <= x < 2 y, followed by a sticky bit. Floats estimate the
 * quotient. The integer products wrap, but their difference, the remainder, is small.
 */
static Expr divide_digits(Builder *b, Expr x, Expr y)
{
    Expr real = k_convert(b, y, TYPE_F32), inverse = k_div(b, k_like(b, real, 1), real);
    Expr estimate = k_mul(b, with_real(b, K_MUL, k_convert(b, x, TYPE_F32), 0x1p24), inverse);
    Expr quotient = k_convert(b, estimate, TYPE_I32);
    Expr rest = k_sub(b, with_integer(b, K_SHIFT_LEFT, x, 24), k_mul(b, quotient, y));
    Expr error = float_round(b, k_mul(b, k_convert(b, rest, TYPE_F32), inverse));
    error = k_convert(b, error, TYPE_I32);
    rest = k_sub(b, rest, k_mul(b, error, y));
    quotient = with_integer(b, K_SHIFT_LEFT, k_add(b, quotient, error), 1);
    return k_add(b, quotient, at_least(b, at_most(b, rest, 1), -1));
}

static Expr magnitude_bits(Builder *b, Expr x)
{
    return with_integer(b, K_AND, bits_of(b, x), INT32_MAX);
}

/* |x / y|, given what it is if both are finite and not 0. A GPU's reciprocal knows none of these.
 */
static Expr division_edges(Builder *b, Expr x, Expr y, Expr ordinary)
{
    enum { INFINITE = 0x7f800000, NOT_A_NUMBER = 0x7fc00000 };
    Expr top = magnitude_bits(b, x), bottom = magnitude_bits(b, y);
    Expr is_zero = k_binary(b, K_OR, with_integer(b, K_EQUAL, top, 0),
                            with_integer(b, K_EQUAL, bottom, INFINITE));
    Expr is_infinite = k_binary(b, K_OR, with_integer(b, K_EQUAL, top, INFINITE),
                                with_integer(b, K_EQUAL, bottom, 0));
    Expr is_undefined = k_binary(b, K_OR, k_binary(b, K_AND, is_zero, is_infinite),
                                 is_above(b, k_binary(b, K_MAX, top, bottom), INFINITE));
    Expr bits = k_select(b, is_zero, k_like(b, ordinary, 0), ordinary);
    bits = k_select(b, is_infinite, k_like(b, bits, INFINITE), bits);
    return k_select(b, is_undefined, k_like(b, bits, NOT_A_NUMBER), bits);
}

Expr float_divide(Builder *b, Expr x, Expr y)
{
    Expr rough = k_div(b, x, y);
    if (!k_target(b)->is_gpu || rough->op != K_DIV || x->type.element != TYPE_F32)
        return rough;
    Unpacked dividend = unpack_normal(b, x), divisor = unpack_normal(b, y);
    Expr is_less = k_convert(b, k_binary(b, K_LESS, dividend.digits, divisor.digits), TYPE_I32);
    Expr digits = divide_digits(b, k_binary(b, K_SHIFT_LEFT, dividend.digits, is_less),
                                k_splat(b, divisor.digits, rough->type.lanes));
    /* One below the result's field, since the leading digit carries into it. */
    Expr field = k_sub(b, k_sub(b, dividend.field, divisor.field), is_less);
    field = with_integer(b, K_ADD, field, 126);

    Expr one = k_like(b, field, 1);
    Expr spare = at_most(b, at_least(b, k_sub(b, k_like(b, field, 2), field), 2), 28);
    Expr parity = k_binary(b, K_AND, k_binary(b, K_SHIFT_RIGHT, digits, spare), one);
    Expr half = k_binary(b, K_SHIFT_LEFT, one, k_sub(b, spare, one));
    digits = k_add(b, k_add(b, digits, parity), k_sub(b, half, one));
    Expr bits = k_add(b, with_integer(b, K_SHIFT_LEFT, at_most(b, at_least(b, field, 0), 254), 23),
                      k_binary(b, K_SHIFT_RIGHT, digits, spare));
    bits = division_edges(b, x, y, at_most(b, k_bitcast(b, bits, TYPE_U32), 0x7f800000));
    return float_flip_sign(b, float_flip_sign(b, k_bitcast(b, bits, TYPE_F32), x), y);
}

Expr float_quotient(Builder *b, Expr x, Expr y)
{
    return k_target(b)->is_exact ? float_divide(b, x, y) : k_div(b, x, y);
}

/* Remainder */

/*
 * A value congruent to x * y, and hardly larger than the modulus. Floats estimate the quotient. The
 * integer products wrap, but their difference is small, and a second pass corrects the estimate.
 */
static Expr multiply_modulo(Builder *b, Expr x, Expr y, Expr modulus, Expr inverse)
{
    Type real = inverse->type.element, integer = modulus->type.element;
    Expr rest = k_mul(b, x, y), estimate = k_mul(b, k_convert(b, x, real), k_convert(b, y, real));
    for (int pass = 0; pass < 2; pass++) {
        Expr quotient = k_convert(b, k_mul(b, estimate, inverse), integer);
        rest = k_sub(b, rest, k_mul(b, quotient, modulus));
        estimate = k_convert(b, rest, real);
    }
    return rest;
}

/* (x's digits * 2^gap) mod y's digits, with the power by repeated squaring. */
Expr float_remainder(Builder *b, Expr x, Expr y)
{
    const FloatFormat *format = float_format(x);
    Type type = x->type.element;
    Unpacked dividend = unpack(b, x), divisor = unpack(b, y);
    Expr gap = at_least(b, k_sub(b, dividend.field, divisor.field), 0);
    Expr modulus = at_least(b, divisor.digits, 1);
    Expr inverse = k_div(b, k_like(b, y, 1), k_convert(b, modulus, type));

    /* A shift takes care of the gap's first three bits. */
    int bit = format->width - 1 - format->fraction_bits - 3;
    Expr rest =
        k_binary(b, K_SHIFT_LEFT, k_like(b, gap, 1), with_integer(b, K_SHIFT_RIGHT, gap, bit));
    while (bit-- > 0) {
        Expr doubles = with_integer(b, K_AND, with_integer(b, K_SHIFT_RIGHT, gap, bit), 1);
        rest = multiply_modulo(b, rest, k_binary(b, K_SHIFT_LEFT, rest, doubles), modulus, inverse);
    }
    rest = multiply_modulo(b, rest, dividend.digits, modulus, inverse);
    for (int pass = 0; pass < 2; pass++)
        rest = k_select(b, is_below(b, rest, 0), k_add(b, rest, modulus), rest);
    rest = k_select(b, k_binary(b, K_LESS, rest, modulus), rest, k_sub(b, rest, modulus));

    Expr magnitude =
        with_real(b, K_MUL, k_convert(b, rest, type), ldexp(1, -format->fraction_bits));
    magnitude = k_mul(b, magnitude, float_from_exponent(b, divisor.field, type));
    Expr x_magnitude = k_unary(b, K_ABS, x), y_magnitude = k_unary(b, K_ABS, y);
    Expr result = k_select(b, k_binary(b, K_LESS, x_magnitude, y_magnitude), x,
                           float_flip_sign(b, magnitude, x));
    Expr is_defined =
        k_binary(b, K_AND, is_below(b, x_magnitude, INFINITY), is_above(b, y_magnitude, 0));
    return k_select(b, is_defined, result, k_like(b, x, NAN));
}
