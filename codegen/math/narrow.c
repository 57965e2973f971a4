/* Between f32 and the floats of 16 bits and fewer, whose bits are the low ones of an i32. */
#include "codegen/math/float.h"
#include "ir/narrow_float.h"

#include <math.h>

enum { F32_FRACTION_BITS = 23, F32_BIAS = 127, F32_INFINITY = 0x7f800000, F32_NAN = 0x7fc00000 };

static int dropped_bits(NarrowFloat format)
{
    return F32_FRACTION_BITS - format.fraction_bits;
}

/* What to add to a normal number's shifted bits to change its exponent's bias to f32's. */
static int rebias(NarrowFloat format)
{
    return (F32_BIAS - format.bias) << F32_FRACTION_BITS;
}

static double least_subnormal(NarrowFloat format)
{
    return ldexp(1, 1 - format.bias - format.fraction_bits);
}

static Expr nan_where(Builder *b, Expr condition, Expr x)
{
    return k_select(b, condition, k_like(b, x, NAN), x);
}

/* The least power of two in e8m0 is a subnormal f32. */
static Expr widen_e8m0(Builder *b, Expr bits)
{
    Expr shifted = with_integer(b, K_SHIFT_LEFT, bits, F32_FRACTION_BITS);
    Expr raised = with_integer(b, K_MAX, shifted, 1 << (F32_FRACTION_BITS - 1));
    Expr is_number = is_below(b, raised, F32_INFINITY);
    return k_bitcast(b, k_select(b, is_number, raised, k_like(b, raised, F32_NAN)), TYPE_F32);
}

/* The magnitude that a code stands for, unless it is NaN in a format without infinities. */
static Expr widen_code(Builder *b, NarrowFloat format, Expr code)
{
    Expr gain = k_like(b, code, rebias(format));
    if (format.specials == SPECIALS_IEEE)
        gain = k_select(b, is_below(b, code, format.overflow), gain,
                        k_like(b, code, 2 * rebias(format)));
    Expr normal = k_add(b, with_integer(b, K_SHIFT_LEFT, code, dropped_bits(format)), gain);
    Expr subnormal = with_real(b, K_MUL, k_convert(b, code, TYPE_F32), least_subnormal(format));
    return k_select(b, is_below(b, code, 1 << format.fraction_bits), subnormal,
                    k_bitcast(b, normal, TYPE_F32));
}

/* A constant folds only by the formulas. */
static bool has_instruction(const Builder *b, Type type, Expr x)
{
    return type == TYPE_F16 && k_target(b)->has_f16_loads && x->op != K_CONSTANT;
}

Expr float_widen(Builder *b, Type type, Expr bits)
{
    if (has_instruction(b, type, bits))
        return k_convert_half(b, bits);
    if (type == TYPE_F8E8M0)
        return widen_e8m0(b, with_integer(b, K_AND, bits, UINT8_MAX));
    Expr at_top = with_integer(b, K_SHIFT_LEFT, bits, 32 - type_bits(type));
    if (type == TYPE_BF16)
        return k_bitcast(b, at_top, TYPE_F32);

    NarrowFloat format = narrow_float(type);
    Expr code = with_integer(b, K_AND, bits, format.sign - 1);
    Expr value = float_flip_sign(b, widen_code(b, format, code), k_bitcast(b, at_top, TYPE_F32));
    if (format.specials == SPECIALS_TOP_NAN)
        return nan_where(b, with_integer(b, K_EQUAL, code, format.nan), value);
    if (format.specials == SPECIALS_SIGNED_NAN)
        return nan_where(b, with_integer(b, K_EQUAL, at_top, INT32_MIN), value);
    return value;
}

/* bits / 2^count, with ties to even. */
static Expr round_bits(Builder *b, Expr bits, int count)
{
    Expr parity = with_integer(b, K_AND, with_integer(b, K_SHIFT_RIGHT, bits, count), 1);
    Expr raised = with_integer(b, K_ADD, k_add(b, bits, parity), (1 << (count - 1)) - 1);
    return with_integer(b, K_SHIFT_RIGHT, raised, count);
}

static Expr pack_e8m0(Builder *b, Expr x)
{
    enum { HALF = 1 << (F32_FRACTION_BITS - 1) };
    Expr bits = k_bitcast(b, k_unary(b, K_ABS, x), TYPE_I32);
    Expr code =
        with_integer(b, K_SHIFT_RIGHT, with_integer(b, K_ADD, bits, HALF), F32_FRACTION_BITS);
    return k_select(b, is_below(b, bits, 1.5 * HALF), k_like(b, code, 0), code);
}

static Expr pack_signed(Builder *b, Type type, Expr x)
{
    NarrowFloat format = narrow_float(type);
    Expr magnitude = k_unary(b, K_ABS, x);
    Expr normal = with_integer(b, K_SUB, k_bitcast(b, magnitude, TYPE_I32), rebias(format));
    normal = at_most(b, round_bits(b, normal, dropped_bits(format)), format.overflow);
    /* This sum's ULP is the least subnormal, so the addition does the rounding. */
    Expr sum = with_real(b, K_ADD, magnitude, ldexp(least_subnormal(format), F32_FRACTION_BITS));
    Expr subnormal =
        with_integer(b, K_AND, k_bitcast(b, sum, TYPE_I32), (2 << format.fraction_bits) - 1);
    Expr code = k_select(b, is_below(b, magnitude, ldexp(1, 1 - format.bias)), subnormal, normal);
    Expr sign = with_integer(b, K_SHIFT_RIGHT, k_bitcast(b, x, TYPE_I32), 32 - type_bits(type));
    Expr bits = k_binary(b, K_OR, code, with_integer(b, K_AND, sign, format.sign));
    if (format.specials == SPECIALS_SIGNED_NAN)
        return k_select(b, with_integer(b, K_EQUAL, code, 0), code, bits);
    return bits;
}

Expr float_pack(Builder *b, Type type, Expr x)
{
    /* What was just widened needs no rounding. */
    if (has_instruction(b, type, x) && x->op == K_FROM_HALF && !k_target(b)->is_exact)
        return with_integer(b, K_AND, x->operands[0], UINT16_MAX);
    Expr bits = has_instruction(b, type, x) ? k_convert_half(b, x)
                : type == TYPE_BF16   ? k_bitcast(b, round_bits(b, bits_of(b, x), 16), TYPE_I32)
                : type == TYPE_F8E8M0 ? pack_e8m0(b, x)
                                      : pack_signed(b, type, x);
    return k_select(b, is_nan(b, x), k_like(b, bits, narrow_float(type).nan), bits);
}
