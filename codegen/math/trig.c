/* The circular functions and their inverses. */
#include "codegen/math/float.h"

#include <math.h>

/* A window on 2 / pi has three words; cutting it out takes one more. */
enum { WINDOW_WORDS = 3 };

/* |x| = (4 k + quadrant) pi / 2 + rest, where |rest| <= pi / 4. */
typedef struct Angle {
    Expr quadrant;
    Wide rest;
} Angle;

static Wide half_pi(Builder *b, Expr like, double scale)
{
    return wide_constant(b, like, M_PI_2 * scale, 0x1.1a62633145c07p-54 * scale);
}

static Expr has_bit(Builder *b, Expr x, int64_t bit)
{
    return with_integer(b, K_NOT_EQUAL, with_integer(b, K_AND, x, bit), 0);
}

/* The bits of 2 / pi from `position` on, by a barrel shifter over constants. */
static void cut_window(Builder *b, const FloatFormat *format, Expr position, Expr *window)
{
    int width = format->width, count = (format->bias + 1) / width + WINDOW_WORDS + 1;
    Expr words[MAX_TURN_WORDS];
    for (int i = 0; i < MAX_TURN_WORDS; i++)
        words[i] = k_integer(b, format->bits, (int64_t)format->constants->two_over_pi[i]);
    for (int step = (format->bias + 1) / width; step >= 1; step /= 2)
        for (int i = 0; i + step < count; i++)
            words[i] = k_select(b, has_bit(b, position, step * width), words[i + step], words[i]);

    Expr left = with_integer(b, K_AND, position, width - 1);
    Expr right = with_integer(b, K_XOR, left, width - 1);
    for (int i = 0; i < WINDOW_WORDS; i++) {
        Expr next = with_integer(b, K_SHIFT_RIGHT, words[i + 1], 1);
        window[i] = k_binary(b, K_OR, k_binary(b, K_SHIFT_LEFT, words[i], left),
                             k_binary(b, K_SHIFT_RIGHT, next, right));
    }
}

static Expr low_bits(Builder *b, Expr x, int count)
{
    return with_integer(b, K_AND, x, ((int64_t)1 << count) - 1);
}

/* The upper word of an unsigned product, since not every target has a wider integer. */
static Expr multiply_high(Builder *b, Expr x, Expr y, int width)
{
    int half = width / 2;
    Expr x0 = low_bits(b, x, half), x1 = with_integer(b, K_SHIFT_RIGHT, x, half);
    Expr y0 = low_bits(b, y, half), y1 = with_integer(b, K_SHIFT_RIGHT, y, half);
    Expr first = k_madd(b, x1, y0, with_integer(b, K_SHIFT_RIGHT, k_mul(b, x0, y0), half));
    Expr second = k_madd(b, x0, y1, low_bits(b, first, half));
    Expr carries = k_add(b, with_integer(b, K_SHIFT_RIGHT, first, half),
                         with_integer(b, K_SHIFT_RIGHT, second, half));
    return k_madd(b, x1, y1, carries);
}

static Expr piece_to_float(Builder *b, Expr piece, Expr like, int exponent)
{
    Expr integer = k_bitcast(b, piece, float_format(like)->signed_bits);
    return with_real(b, K_MUL, k_convert(b, integer, like->type.element), ldexp(1, exponent));
}

/* Converts fixed point (integer word `high`, fraction word `low`) in three exact pieces. */
static Wide fixed_to_wide(Builder *b, Expr high, Expr low, Expr like)
{
    int half = float_format(like)->width / 2;
    Expr crumbs = low_bits(b, high, half / 2);
    Expr middle = k_binary(b, K_OR, with_integer(b, K_SHIFT_LEFT, crumbs, half),
                           with_integer(b, K_SHIFT_RIGHT, low, half));
    Wide sum = wide_sum(b, piece_to_float(b, k_sub(b, high, crumbs), like, 0),
                        piece_to_float(b, middle, like, -half));
    Expr last = piece_to_float(b, low_bits(b, low, half), like, -2 * half);
    return wide_sum(b, sum.high, k_add(b, sum.low, last));
}

/*
 * Payne and Hanek's reduction. Only a window of the bits of 2 / pi matters: in the product with x,
 * earlier bits add whole turns, and later ones add too little to count.
 */
static Angle reduce_angle(Builder *b, Expr x)
{
    const FloatFormat *format = float_format(x);
    int width = format->width, fraction_bits = format->fraction_bits;
    Expr magnitude = k_unary(b, K_ABS, x), bits = bits_of(b, magnitude);
    Expr digits =
        with_integer(b, K_OR, low_bits(b, bits, fraction_bits), (int64_t)1 << fraction_bits);
    Expr position = with_integer(b, K_ADD, with_integer(b, K_SHIFT_RIGHT, bits, fraction_bits),
                                 width - format->bias - fraction_bits - 2);
    Expr window[WINDOW_WORDS];
    cut_window(b, format, position, window);

    /* Two words of the fraction of a turn. */
    Expr inflow = multiply_high(b, digits, window[2], width);
    Expr low = k_madd(b, digits, window[1], inflow);
    Expr high = k_madd(b, digits, window[0], multiply_high(b, digits, window[1], width));
    high = k_add(b, high, k_convert(b, k_binary(b, K_LESS, low, inflow), format->bits));

    Expr quadrant = with_integer(b, K_ADD, high, (int64_t)1 << (width - 3));
    quadrant = with_integer(b, K_SHIFT_RIGHT, quadrant, width - 2);
    high = k_sub(b, high, with_integer(b, K_SHIFT_LEFT, quadrant, width - 2));
    Wide rest =
        wide_multiply(b, fixed_to_wide(b, high, low, x), half_pi(b, x, ldexp(1, 2 - width)));

    /* A value minus itself is 0, or NaN for an infinity or a NaN. */
    Expr is_small = is_below(b, magnitude, M_PI_4), poison = k_sub(b, magnitude, magnitude);
    return (Angle){k_select(b, is_small, k_like(b, quadrant, 0), quadrant),
                   {k_select(b, is_small, magnitude, k_add(b, rest.high, poison)),
                    k_select(b, is_small, poison, rest.low)}};
}

static Expr sin_near_zero(Builder *b, Wide r)
{
    Expr z = k_mul(b, r.high, r.high);
    Expr series = float_polynomial(b, &float_format(z)->constants->sin, z);
    return k_add(b, r.high, k_madd(b, k_mul(b, r.high, z), series, r.low));
}

static Expr cos_near_zero(Builder *b, Wide r)
{
    Expr z = k_mul(b, r.high, r.high);
    Expr series = float_polynomial(b, &float_format(z)->constants->cos, z);
    Expr correction = k_unary(b, K_NEG, k_mul(b, r.high, r.low));
    return with_real(b, K_ADD, k_madd(b, z, series, correction), 1);
}

/* sin(angle + quarters * pi / 2) */
static Expr turned_sine(Builder *b, Angle angle, int quarters)
{
    Expr quadrant = with_integer(b, K_ADD, angle.quadrant, quarters);
    Expr value = k_select(b, has_bit(b, quadrant, 1), cos_near_zero(b, angle.rest),
                          sin_near_zero(b, angle.rest));
    return k_select(b, has_bit(b, quadrant, 2), k_unary(b, K_NEG, value), value);
}

Expr float_sin(Builder *b, Expr x)
{
    return float_flip_sign(b, turned_sine(b, reduce_angle(b, x), 0), x);
}

Expr float_cos(Builder *b, Expr x)
{
    return turned_sine(b, reduce_angle(b, x), 1);
}

Expr float_tan(Builder *b, Expr x)
{
    return float_quotient(b, float_sin(b, x), float_cos(b, x));
}

/* Inverses */

/* quarters * pi / 2 - angle */
static Expr complement(Builder *b, int quarters, Expr angle)
{
    Wide whole = half_pi(b, angle, quarters);
    return k_sub(b, whole.high, k_sub(b, angle, whole.low));
}

static Expr is_steep(Builder *b, Expr x)
{
    return is_above(b, k_unary(b, K_ABS, x), 0.5);
}

/* asin |x|; or where that is steep, acos |x|, which is 2 asin(sqrt((1 - |x|) / 2)). */
static Expr gentle_arc(Builder *b, Expr x)
{
    Expr magnitude = k_unary(b, K_ABS, x), steep = is_steep(b, x);
    Expr rest = k_madd(b, magnitude, k_like(b, x, -0.5), k_like(b, x, 0.5));
    Expr root = k_select(b, steep, with_real(b, K_MUL, float_sqrt(b, rest), 2), magnitude);
    Expr z = k_select(b, steep, rest, k_mul(b, x, x));
    return float_odd_polynomial(b, &float_format(x)->constants->asin, root, z);
}

Expr float_asin(Builder *b, Expr x)
{
    Expr arc = gentle_arc(b, x);
    return float_flip_sign(b, k_select(b, is_steep(b, x), complement(b, 1, arc), arc), x);
}

Expr float_acos(Builder *b, Expr x)
{
    Expr arc = gentle_arc(b, x);
    return k_select(b, is_steep(b, x), k_select(b, is_below(b, x, 0), complement(b, 2, arc), arc),
                    complement(b, 1, float_flip_sign(b, arc, x)));
}

Expr float_atan(Builder *b, Expr x)
{
    Expr magnitude = k_unary(b, K_ABS, x), is_large = is_above(b, magnitude, 1);
    Expr t = k_select(b, is_large, float_quotient(b, k_like(b, x, 1), magnitude), magnitude);
    Expr arc = float_odd_polynomial(b, &float_format(x)->constants->atan, t, k_mul(b, t, t));
    return float_flip_sign(b, k_select(b, is_large, complement(b, 1, arc), arc), x);
}
