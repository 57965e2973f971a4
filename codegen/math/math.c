/* Types, casts and the choice of a formula for each operator. float.h has the functions. */
#include "codegen/math/math.h"

#include "codegen/math/float.h"
#include "support/diagnostic.h"

#include <math.h>

Type register_type(Type type)
{
    if (type == TYPE_BOOL || type_bytes(type) >= 4)
        return type;
    return type_is_float(type) ? TYPE_F32 : TYPE_I32;
}

Expr math_constant(Builder *b, Type type, Scalar value)
{
    return k_constant(b, (KType){register_type(type), 1}, scalar_narrow(type, value));
}

Expr math_from_storage(Builder *b, Type type, Expr loaded)
{
    if (type == TYPE_BOOL)
        return k_convert(b, loaded, TYPE_BOOL);
    if (type_is_narrow_float(type))
        return float_widen(b, type, loaded);
    return type_bits(type) < 8 ? math_narrow(b, type, loaded) : loaded;
}

Expr math_to_storage(Builder *b, Type type, Expr value)
{
    if (type == TYPE_BOOL)
        return k_convert(b, value, TYPE_I32);
    if (type_is_narrow_float(type))
        return float_pack(b, type, value);
    if (type_bits(type) < 8)
        return with_integer(b, K_AND, value, (1 << type_bits(type)) - 1);
    /* Machines differ in which NaN an operation gives. */
    if (type_is_float(type) && k_target(b)->is_exact)
        return k_select(b, is_nan(b, value), k_like(b, value, NAN), value);
    return value;
}

/* Whether x is min(max(_, least), most), for two constants that the type holds. */
static bool is_clamped_to(Type type, Expr x)
{
    const KernelOp ops[] = {K_MIN, K_MAX};
    for (int i = 0; i < COUNT_OF(ops); i++, x = x->operands[0]) {
        if (x->op != ops[i] || x->operands[1]->op != K_CONSTANT)
            return false;
        Scalar bound = x->operands[1]->constant;
        if (scalar_narrow(type, bound).integer != bound.integer)
            return false;
    }
    return true;
}

Expr math_narrow(Builder *b, Type type, Expr value)
{
    if (register_type(type) == type || (type_is_integer(type) && is_clamped_to(type, value)))
        return value;
    if (type_is_float(type))
        return math_from_storage(b, type, math_to_storage(b, type, value));
    if (type_class(type) == CLASS_UNSIGNED)
        return with_integer(b, K_AND, value, scalar_highest(type).integer);
    int spare = 32 - type_bits(type);
    return with_integer(b, K_SHIFT_RIGHT, with_integer(b, K_SHIFT_LEFT, value, spare), spare);
}

/* Casts */

static Expr saturate(Builder *b, Expr x, Type to)
{
    Type result = register_type(to);
    int digits = type_bits(to) - (type_class(to) == CLASS_SIGNED);
    double limit = ldexp(1, digits), lowest = scalar_as_double(to, scalar_lowest(to));
    Expr raised = with_real(b, K_MAX, x, lowest), zero = k_like(b, x, 0);
    if (lowest < 0)
        raised = k_select(b, is_nan(b, x), zero, raised);
    if (digits <= float_format(x)->fraction_bits)
        return k_convert(b, at_most(b, raised, limit - 1), result);

    /* The float type cannot represent the highest integer, so select it separately. */
    Expr fits = is_below(b, raised, limit);
    return k_select(b, fits, k_convert(b, k_select(b, fits, raised, zero), result),
                    math_constant(b, to, scalar_highest(to)));
}

/* These two round to odd, so that rounding the f32 on to a narrow float does not round twice. */

static Expr double_to_odd(Builder *b, Expr x)
{
    Expr nearest = k_convert(b, x, TYPE_F32), back = k_convert(b, nearest, TYPE_F64);
    Expr grew = k_binary(b, K_LESS, k_unary(b, K_ABS, x), k_unary(b, K_ABS, back));
    Expr truncated = k_sub(b, bits_of(b, nearest), k_convert(b, grew, TYPE_U32));
    Expr is_inexact = k_convert(b, k_binary(b, K_NOT_EQUAL, x, back), TYPE_U32);
    return k_bitcast(b, k_binary(b, K_OR, truncated, is_inexact), TYPE_F32);
}

static Expr integer_to_odd(Builder *b, Expr x)
{
    enum { F32_DIGITS = 24, KEPT_DIGITS = 10 };
    Expr magnitude = k_unary(b, K_ABS, k_convert(b, x, TYPE_F32));
    for (int bits = F32_DIGITS; bits < type_bits(x->type.element);
         bits += F32_DIGITS - KEPT_DIGITS) {
        int64_t mask = ((int64_t)1 << (bits - KEPT_DIGITS)) - 1;
        Expr sticky = with_integer(b, K_ADD, with_integer(b, K_AND, x, mask), mask);
        Expr odd = with_integer(b, K_AND, k_binary(b, K_OR, x, sticky), ~mask);
        x = k_select(b, is_below(b, magnitude, ldexp(1, bits)), x, odd);
    }
    return k_convert(b, x, TYPE_F32);
}

static Expr cast(Builder *b, Type from, Type to, Expr x)
{
    if (from == to)
        return x;
    if (from == TYPE_BOOL || to == TYPE_BOOL)
        return k_convert(b, x, register_type(to));
    if (type_is_float(from) && !type_is_float(to))
        return saturate(b, x, to);
    if (from == TYPE_F64 && type_is_narrow_float(to))
        x = double_to_odd(b, x);
    else if (type_is_integer(from) && type_bytes(from) >= 4 &&
             (to == TYPE_BF16 || to == TYPE_F8E8M0))
        x = integer_to_odd(b, x);
    return math_narrow(b, to, k_convert(b, x, register_type(to)));
}

static Expr bitcast(Builder *b, Type from, Type to, Expr x)
{
    Expr bits = math_to_storage(b, from, x);
    if (type_bytes(to) >= 4)
        return k_bitcast(b, bits, to);
    return type_is_integer(to) ? math_narrow(b, to, bits) : math_from_storage(b, to, bits);
}

/*
 * Adding 1.5 * 2^23 rounds to an integer, which the low bits then hold. A CPU without a rounding
 * instruction has no float minimum either, so there the bits are clamped as integers. They are
 * monotonic in the sum, once adding nan_count has wrapped every NaN around to the low end.
 */
static Expr quantize(Builder *b, Type type, Expr x, Expr zero)
{
    if (type == TYPE_I32)
        return k_add(b, k_nearest(b, x), zero);
    const double shifter = 0x1.8p23;
    const int64_t shifter_bits = 0x4b400000, nan_count = 0x7fffff;
    Expr lowest = math_constant(b, type, scalar_lowest(type));
    Expr highest = math_constant(b, type, scalar_highest(type));
    Expr offset = with_integer(b, K_ADD, zero, -shifter_bits);
    if (k_target(b)->lanes == 1 && !k_target(b)->has_rounding) {
        Expr bits = k_bitcast(b, with_real(b, K_ADD, x, shifter), TYPE_I32);
        bits = with_integer(b, K_MAX, with_integer(b, K_ADD, bits, nan_count), 0);
        Expr rounded = k_add(b, bits, with_integer(b, K_ADD, offset, -nan_count));
        return k_binary(b, K_MIN, k_binary(b, K_MAX, rounded, lowest), highest);
    }
    x = k_binary(b, K_MAX, x, k_convert(b, k_sub(b, lowest, zero), TYPE_F32));
    x = k_binary(b, K_MIN, x, k_convert(b, k_sub(b, highest, zero), TYPE_F32));
    return k_add(b, k_bitcast(b, with_real(b, K_ADD, x, shifter), TYPE_I32), offset);
}

/* Integers. The guards fold away where the second operand is a constant. */

/* No CPU divides vectors of integers, but a quotient of 32 bits truncates exactly from an f64. */
static Expr divide_safely(Builder *b, KernelOp op, Expr x, Expr divisor)
{
    const Target *target = k_target(b);
    Type type = x->type.element;
    if (type_bits(type) != 32 || divisor->op == K_CONSTANT || target->is_gpu ||
        (x->type.lanes == 1 && divisor->type.lanes == 1) || !(target->vector_types >> TYPE_F64 & 1))
        return k_binary(b, op, x, divisor);
    Expr wide = k_convert(b, x, TYPE_F64);
    Expr quotient = k_convert(b, k_div(b, wide, k_convert(b, divisor, TYPE_F64)), type);
    return op == K_DIV ? quotient : k_sub(b, x, k_mul(b, quotient, divisor));
}

static Expr divide_integers(Builder *b, KernelOp op, Type type, Expr x, Expr y)
{
    Expr by_zero = with_integer(b, K_EQUAL, y, 0), zero = k_like(b, x, 0);
    bool may_overflow = type_class(type) == CLASS_SIGNED && register_type(type) == type;
    Expr negates = may_overflow ? with_integer(b, K_EQUAL, y, -1) : k_integer(b, TYPE_BOOL, false);
    Expr divisor = k_select(b, k_binary(b, K_OR, by_zero, negates), k_like(b, y, 1), y);
    Expr result = divide_safely(b, op, x, divisor);
    if (op == K_REM)
        return result;
    return k_select(b, by_zero, zero, k_select(b, negates, k_unary(b, K_NEG, x), result));
}

static Expr shift_integer(Builder *b, KernelOp op, Expr x, Expr y)
{
    Type type = x->type.element;
    int bits = type_bits(type);
    Expr fits = is_below(b, k_bitcast(b, y, bits == 32 ? TYPE_U32 : TYPE_U64), bits);
    Expr shifted = k_binary(b, op, x, k_select(b, fits, y, k_like(b, y, bits - 1)));
    if (op == K_SHIFT_RIGHT && type_class(type) == CLASS_SIGNED)
        return shifted;
    return k_select(b, fits, shifted, k_like(b, x, 0));
}

/* Square and multiply, over every bit of the exponent. */
static Expr integer_power(Builder *b, Type type, Expr x, Expr y)
{
    Expr one = k_like(b, x, 1), power = one, square = x;
    for (int bit = 0; bit < type_bits(type); bit++) {
        Expr is_set = with_integer(b, K_AND, with_integer(b, K_SHIFT_RIGHT, y, bit), 1);
        power = k_mul(b, power, k_select(b, k_convert(b, is_set, TYPE_BOOL), square, one));
        square = k_mul(b, square, square);
    }
    if (type_class(type) != CLASS_SIGNED)
        return power;
    Expr is_unit =
        k_binary(b, K_OR, with_integer(b, K_EQUAL, x, 1), with_integer(b, K_EQUAL, x, -1));
    Expr vanishes = k_binary(b, K_AND, is_below(b, y, 0), k_unary(b, K_NOT, is_unit));
    return k_select(b, vanishes, k_like(b, x, 0), power);
}

/* Operators */

static Expr absolute(Builder *b, Type type, Expr x)
{
    if (type_is_float(type))
        return k_unary(b, K_ABS, x);
    return type_class(type) == CLASS_SIGNED ? k_binary(b, K_MAX, x, k_unary(b, K_NEG, x)) : x;
}

static bool is_number_constant(Expr x)
{
    return x->op == K_CONSTANT && !isnan(x->constant.real);
}

/* A minimum or maximum that propagates NaN. K_MIN and K_MAX do so only for their second operand. */
static Expr extreme(Builder *b, KernelOp op, Expr x, Expr y)
{
    if (x->type.element == TYPE_BOOL)
        return k_binary(b, op == K_MIN ? K_AND : K_OR, x, y);
    if (!type_is_float(x->type.element) || is_number_constant(x))
        return k_binary(b, op, x, y);
    if (is_number_constant(y))
        return k_binary(b, op, y, x);
    return k_select(b, is_nan(b, x), x, k_binary(b, op, x, y));
}

static Expr (*const functions[SCALAR_OP_COUNT])(Builder *, Expr) = {
    [OP_FLOOR] = float_floor, [OP_CEIL] = float_ceil,   [OP_ROUND] = float_round,
    [OP_SQRT] = float_sqrt,   [OP_EXP] = float_exp,     [OP_EXPM1] = float_expm1,
    [OP_LOG] = float_log,     [OP_LOG1P] = float_log1p, [OP_SIGMOID] = float_sigmoid,
    [OP_ERF] = float_erf,     [OP_GELU] = float_gelu,   [OP_SIN] = float_sin,
    [OP_COS] = float_cos,     [OP_TAN] = float_tan,     [OP_ASIN] = float_asin,
    [OP_ACOS] = float_acos,   [OP_ATAN] = float_atan,   [OP_SINH] = float_sinh,
    [OP_COSH] = float_cosh,   [OP_TANH] = float_tanh,   [OP_ASINH] = float_asinh,
    [OP_ACOSH] = float_acosh, [OP_ATANH] = float_atanh,
};

/* The operators whose result a narrow type may not hold. */
static Expr compute(Builder *b, ScalarOp op, Type type, Expr x, Expr y)
{
    bool is_float = type_is_float(type);
    switch (op) {
    case OP_NEG:
        return k_unary(b, K_NEG, x);
    case OP_ABS:
        return absolute(b, type, x);
    case OP_NOT:
        return k_unary(b, K_NOT, x);
    case OP_ADD:
        return k_add(b, x, y);
    case OP_SUB:
        return k_sub(b, x, y);
    case OP_MUL:
        return k_mul(b, x, y);
    case OP_DIV:
        return is_float ? float_divide(b, x, y) : divide_integers(b, K_DIV, type, x, y);
    case OP_REM:
        return is_float ? float_remainder(b, x, y) : divide_integers(b, K_REM, type, x, y);
    case OP_POW:
        return is_float ? float_pow(b, x, y) : integer_power(b, type, x, y);
    case OP_SHIFT_LEFT:
        return shift_integer(b, K_SHIFT_LEFT, x, y);
    default:
        ASSERT(functions[op]);
        return functions[op](b, x);
    }
}

Expr math_apply(Builder *b, ScalarOp op, Type from, Type to, const Expr *operands)
{
    ASSERT(scalar_op_accepts(op, from));
    Expr x = operands[0], y = operands[scalar_op_info(op)->operand_count - 1];
    switch (op) {
    case OP_CAST:
        return cast(b, from, to, x);
    case OP_BITCAST:
        return bitcast(b, from, to, x);
    case OP_MIN:
        return extreme(b, K_MIN, x, y);
    case OP_MAX:
        return extreme(b, K_MAX, x, y);
    case OP_AND:
        return k_binary(b, K_AND, x, y);
    case OP_OR:
        return k_binary(b, K_OR, x, y);
    case OP_XOR:
        return k_binary(b, K_XOR, x, y);
    case OP_SHIFT_RIGHT:
        return shift_integer(b, K_SHIFT_RIGHT, x, y);
    case OP_EQUAL:
        return k_binary(b, K_EQUAL, x, y);
    case OP_LESS:
        return k_binary(b, K_LESS, x, y);
    case OP_LESS_EQUAL:
        return k_binary(b, K_LESS_EQUAL, x, y);
    case OP_SELECT:
        return k_select(b, x, operands[1], y);
    case OP_QUANTIZE:
        return quantize(b, to, x, y);
    case OP_RESCALE:
        return k_rescale(b, x, operands[1], y);
    case OP_DEQUANTIZE:
        return k_mul(b, k_convert(b, k_sub(b, operands[1], y), TYPE_F32), x);
    default:
        return math_narrow(b, to, compute(b, op, from, x, y));
    }
}

Expr math_unary(Builder *b, ScalarOp op, Expr x)
{
    return math_apply(b, op, x->type.element, x->type.element, &x);
}

Expr math_binary(Builder *b, ScalarOp op, Expr x, Expr y)
{
    Type type = x->type.element;
    bool gives_bool = (scalar_op_info(op)->flags & GIVES_BOOL) != 0;
    return math_apply(b, op, type, gives_bool ? TYPE_BOOL : type, (Expr[]){x, y});
}

Scalar math_evaluate(ScalarOp op, Type from, Type to, const Scalar *operands)
{
    static const Target exact = {.index_type = TYPE_I32, .lanes = 1, .is_exact = true};
    if (!functions[op] && op != OP_POW)
        return scalar_apply(op, from, to, operands);
    Arena *arena = arena_create();
    Builder *b = k_begin(arena, NULL, &exact);
    Expr last = math_constant(b, from, operands[scalar_op_info(op)->operand_count - 1]);
    Expr constants[] = {math_constant(b, from, operands[0]), last, last};
    Expr folded = math_apply(b, op, from, to, constants);
    /* Only the bits of a NaN do not fold. */
    Scalar result =
        folded->op == K_CONSTANT ? folded->constant : scalar_apply(op, from, to, operands);
    arena_destroy(arena);
    return result;
}
