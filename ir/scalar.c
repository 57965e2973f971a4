#include "ir/scalar.h"

#include "support/diagnostic.h"

#include <math.h>

static const ScalarOpInfo ops[SCALAR_OP_COUNT] = {
#define X(name, text, operands, flags, cost) {text, operands, flags, cost},
    SCALAR_OPS(X)
#undef X
};

const ScalarOpInfo *scalar_op_info(ScalarOp op)
{
    return &ops[op];
}

bool scalar_op_accepts(ScalarOp op, Type type)
{
    if (type == TYPE_STRING)
        return op == OP_CAST || op == OP_BITCAST || op == OP_EQUAL || op == OP_SELECT;
    ScalarFlags needed = type == TYPE_BOOL ? ON_BOOL : type_is_float(type) ? ON_FLOAT : ON_INTEGER;
    return (ops[op].flags & needed) != 0;
}

static double negate(double x)
{
    return -x;
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double gelu(double x)
{
    return x / 2 * erfc(-x / sqrt(2));
}

static double (*const real_functions[SCALAR_OP_COUNT])(double) = {
    [OP_NEG] = negate,      [OP_ABS] = fabs,    [OP_FLOOR] = floor,     [OP_CEIL] = ceil,
    [OP_ROUND] = nearbyint, [OP_SQRT] = sqrt,   [OP_EXP] = exp,         [OP_EXPM1] = expm1,
    [OP_LOG] = log,         [OP_LOG1P] = log1p, [OP_SIGMOID] = sigmoid, [OP_ERF] = erf,
    [OP_GELU] = gelu,       [OP_SIN] = sin,     [OP_COS] = cos,         [OP_TAN] = tan,
    [OP_ASIN] = asin,       [OP_ACOS] = acos,   [OP_ATAN] = atan,       [OP_SINH] = sinh,
    [OP_COSH] = cosh,       [OP_TANH] = tanh,   [OP_ASINH] = asinh,     [OP_ACOSH] = acosh,
    [OP_ATANH] = atanh,
};

/*
 * A double has more than twice the digits of an f32, so narrowing its sum, product, quotient or
 * square root gives the correctly rounded f32 result.
 */
static Scalar apply_to_reals(ScalarOp op, double x, double y)
{
    switch (op) {
    case OP_ADD:
        return (Scalar){.real = x + y};
    case OP_SUB:
        return (Scalar){.real = x - y};
    case OP_MUL:
        return (Scalar){.real = x * y};
    case OP_DIV:
        return (Scalar){.real = x / y};
    case OP_REM:
        return (Scalar){.real = fmod(x, y)};
    case OP_POW:
        return (Scalar){.real = pow(x, y)};
    case OP_MIN:
        return (Scalar){.real = x < y || isnan(x) ? x : y};
    case OP_MAX:
        return (Scalar){.real = x > y || isnan(x) ? x : y};
    case OP_EQUAL:
        return (Scalar){.integer = x == y};
    case OP_LESS:
        return (Scalar){.integer = x < y};
    case OP_LESS_EQUAL:
        return (Scalar){.integer = x <= y};
    default:
        ASSERT(real_functions[op]);
        return (Scalar){.real = real_functions[op](x)};
    }
}

/* Integers are held as uint64_t, which wraps; the type says how to read the top bit. */

static bool is_negative(Type type, uint64_t x)
{
    return type_class(type) == CLASS_SIGNED && (int64_t)x < 0;
}

static bool is_less(Type type, uint64_t x, uint64_t y)
{
    return type_class(type) == CLASS_SIGNED ? (int64_t)x < (int64_t)y : x < y;
}

static uint64_t magnitude(Type type, uint64_t x)
{
    return is_negative(type, x) ? -x : x;
}

static uint64_t quotient(Type type, uint64_t x, uint64_t y)
{
    if (y == 0)
        return 0;
    uint64_t result = magnitude(type, x) / magnitude(type, y);
    return is_negative(type, x) == is_negative(type, y) ? result : -result;
}

static uint64_t power(Type type, uint64_t base, uint64_t exponent)
{
    if (is_negative(type, exponent) && magnitude(type, base) != 1)
        return 0;
    uint64_t result = 1;
    for (; exponent; exponent >>= 1) {
        if (exponent & 1)
            result *= base;
        base *= base;
    }
    return result;
}

static uint64_t shift_right(Type type, uint64_t x, uint64_t count)
{
    if (is_negative(type, x))
        return ~shift_right(type, ~x, count);
    return count < 64 ? x >> count : 0;
}

static uint64_t apply_to_integers(ScalarOp op, Type type, uint64_t x, uint64_t y)
{
    switch (op) {
    case OP_NEG:
        return -x;
    case OP_ABS:
        return magnitude(type, x);
    case OP_NOT:
        return type == TYPE_BOOL ? x ^ 1 : ~x;
    case OP_ADD:
        return x + y;
    case OP_SUB:
        return x - y;
    case OP_MUL:
        return x * y;
    case OP_DIV:
        return quotient(type, x, y);
    case OP_REM:
        return y ? x - y * quotient(type, x, y) : 0;
    case OP_POW:
        return power(type, x, y);
    case OP_MIN:
        return is_less(type, x, y) ? x : y;
    case OP_MAX:
        return is_less(type, x, y) ? y : x;
    case OP_AND:
        return x & y;
    case OP_OR:
        return x | y;
    case OP_XOR:
        return x ^ y;
    case OP_SHIFT_LEFT:
        return y < 64 ? x << y : 0;
    case OP_SHIFT_RIGHT:
        return shift_right(type, x, y);
    case OP_EQUAL:
        return x == y;
    case OP_LESS:
        return is_less(type, x, y);
    case OP_LESS_EQUAL:
        return !is_less(type, y, x);
    default:
        BUG("%s does not apply to %s", ops[op].name, type_name(type));
    }
}

static Scalar quantize(Type type, Scalar x, Scalar zero)
{
    if (isnan(x.real))
        return scalar_lowest(type);
    return scalar_cast(TYPE_F64, type, (Scalar){.real = nearbyint(x.real) + (double)zero.integer});
}

static Scalar dequantize(Scalar scale, Scalar x, Scalar zero)
{
    Scalar steps = scalar_narrow(TYPE_I32, (Scalar){.integer = x.integer - zero.integer});
    double real = scalar_cast(TYPE_I32, TYPE_F32, steps).real;
    return scalar_narrow(TYPE_F32, (Scalar){.real = scale.real * real});
}

static Scalar rescale(Scalar x, Scalar multiplier, Scalar shift)
{
    float real =
        (float)x.integer * ldexpf((float)multiplier.integer, (int)shift.integer - RESCALE_BITS);
    return scalar_cast(TYPE_F32, TYPE_I16, (Scalar){.real = nearbyintf(real)});
}

Scalar scalar_apply(ScalarOp op, Type from, Type to, const Scalar *operands)
{
    if (op == OP_CAST)
        return scalar_cast(from, to, operands[0]);
    if (op == OP_BITCAST)
        return scalar_bitcast(from, to, operands[0]);
    if (op == OP_SELECT)
        return scalar_narrow(to, operands[operands[0].integer ? 1 : 2]);
    if (op == OP_QUANTIZE)
        return quantize(to, operands[0], operands[1]);
    if (op == OP_RESCALE)
        return rescale(operands[0], operands[1], operands[2]);
    if (op == OP_DEQUANTIZE)
        return dequantize(operands[0], operands[1], operands[2]);

    Scalar x = operands[0], y = operands[ops[op].operand_count - 1];
    if (type_is_float(from))
        return scalar_narrow(to, apply_to_reals(op, x.real, y.real));
    uint64_t bits = apply_to_integers(op, from, (uint64_t)x.integer, (uint64_t)y.integer);
    return scalar_narrow(to, (Scalar){.integer = (int64_t)bits});
}

Scalar scalar_identity(ScalarOp op, Type type)
{
    switch (op) {
    case OP_ADD:
        return scalar_of(type, 0);
    case OP_MUL:
        return scalar_of(type, 1);
    case OP_MIN:
        return scalar_highest(type);
    case OP_MAX:
        return scalar_lowest(type);
    default:
        BUG("%s is not a reduction", ops[op].name);
    }
}
