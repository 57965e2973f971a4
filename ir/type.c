#include "ir/type.h"

#include "support/diagnostic.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    int bytes;
    TypeClass class;
} types[TYPE_COUNT] = {
#define X(name, text, bytes, class) {text, bytes, class},
    TYPES(X)
#undef X
};

const char *type_name(Type type)
{
    return types[type].name;
}

int type_bytes(Type type)
{
    return types[type].bytes;
}

TypeClass type_class(Type type)
{
    return types[type].class;
}

bool type_is_float(Type type)
{
    return type_class(type) == CLASS_FLOAT;
}

bool type_is_integer(Type type)
{
    return type_class(type) == CLASS_SIGNED || type_class(type) == CLASS_UNSIGNED;
}

/* The 16-bit floats: a sign, an exponent, and a fraction. */
enum { F16_FRACTION_BITS = 10, BF16_FRACTION_BITS = 7, HALF_SIGN = 0x8000 };

static int half_bias(int fraction_bits)
{
    return (1 << (14 - fraction_bits)) - 1;
}

static int half_infinity(int fraction_bits)
{
    return HALF_SIGN - (1 << fraction_bits);
}

static double half_decode(uint16_t bits, int fraction_bits)
{
    int body = bits & ~HALF_SIGN;
    int exponent = body >> fraction_bits;
    int fraction = body & ((1 << fraction_bits) - 1);
    int shift = half_bias(fraction_bits) + fraction_bits;
    double magnitude;
    if (body >= half_infinity(fraction_bits))
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        magnitude = ldexp(fraction, 1 - shift);
    else
        magnitude = ldexp(fraction + (1 << fraction_bits), exponent - shift);
    return bits & HALF_SIGN ? -magnitude : magnitude;
}

static uint16_t half_encode(double value, int fraction_bits)
{
    int sign = signbit(value) ? HALF_SIGN : 0;
    int bias = half_bias(fraction_bits);
    double magnitude = fabs(value);
    if (isnan(value))
        return (uint16_t)(sign | half_infinity(fraction_bits) | 1 << (fraction_bits - 1));
    if (magnitude >= ldexp(1, bias + 1))
        return (uint16_t)(sign | half_infinity(fraction_bits));

    int exponent = magnitude < ldexp(1, 1 - bias) ? 1 - bias : ilogb(magnitude);
    int significand = (int)nearbyint(ldexp(magnitude, fraction_bits - exponent));
    /* The leading bit, and any carry from rounding, add themselves to the exponent. */
    return (uint16_t)(sign | (((exponent + bias - 1) << fraction_bits) + significand));
}

Scalar scalar_load(Type type, const void *elements, int64_t index)
{
    switch (type) {
    case TYPE_BOOL:
        return (Scalar){.integer = ((const uint8_t *)elements)[index] != 0};
    case TYPE_I8:
        return (Scalar){.integer = ((const int8_t *)elements)[index]};
    case TYPE_U8:
        return (Scalar){.integer = ((const uint8_t *)elements)[index]};
    case TYPE_I16:
        return (Scalar){.integer = ((const int16_t *)elements)[index]};
    case TYPE_U16:
        return (Scalar){.integer = ((const uint16_t *)elements)[index]};
    case TYPE_I32:
        return (Scalar){.integer = ((const int32_t *)elements)[index]};
    case TYPE_U32:
        return (Scalar){.integer = ((const uint32_t *)elements)[index]};
    case TYPE_I64:
    case TYPE_U64:
        return (Scalar){.integer = ((const int64_t *)elements)[index]};
    case TYPE_F16:
        return (Scalar){.real =
                            half_decode(((const uint16_t *)elements)[index], F16_FRACTION_BITS)};
    case TYPE_BF16:
        return (Scalar){.real =
                            half_decode(((const uint16_t *)elements)[index], BF16_FRACTION_BITS)};
    case TYPE_F32:
        return (Scalar){.real = ((const float *)elements)[index]};
    case TYPE_F64:
        return (Scalar){.real = ((const double *)elements)[index]};
    }
    BUG("unknown type %d", (int)type);
}

void scalar_store(Type type, void *elements, int64_t index, Scalar value)
{
    switch (type) {
    case TYPE_BOOL:
        ((uint8_t *)elements)[index] = value.integer != 0;
        return;
    case TYPE_I8:
    case TYPE_U8:
        ((uint8_t *)elements)[index] = (uint8_t)value.integer;
        return;
    case TYPE_I16:
    case TYPE_U16:
        ((uint16_t *)elements)[index] = (uint16_t)value.integer;
        return;
    case TYPE_I32:
    case TYPE_U32:
        ((uint32_t *)elements)[index] = (uint32_t)value.integer;
        return;
    case TYPE_I64:
    case TYPE_U64:
        ((int64_t *)elements)[index] = value.integer;
        return;
    case TYPE_F16:
        ((uint16_t *)elements)[index] = half_encode(value.real, F16_FRACTION_BITS);
        return;
    case TYPE_BF16:
        ((uint16_t *)elements)[index] = half_encode(value.real, BF16_FRACTION_BITS);
        return;
    case TYPE_F32:
        ((float *)elements)[index] = (float)value.real;
        return;
    case TYPE_F64:
        ((double *)elements)[index] = value.real;
        return;
    }
}

/* Room for one element of any type. */
typedef union Cell {
    uint8_t byte;
    uint16_t half;
    uint32_t word;
    int64_t integer;
    float single;
    double real;
} Cell;

Scalar scalar_narrow(Type type, Scalar value)
{
    Cell cell = {.integer = 0};
    scalar_store(type, &cell, 0, value);
    return scalar_load(type, &cell, 0);
}

Scalar scalar_bitcast(Type from, Type to, Scalar value)
{
    Cell source = {.integer = 0}, destination;
    scalar_store(from, &source, 0, value);
    memcpy(&destination, &source, sizeof destination);
    return scalar_load(to, &destination, 0);
}

static Scalar saturate(Type type, double value)
{
    Scalar lowest = scalar_lowest(type), highest = scalar_highest(type);
    if (isnan(value))
        return (Scalar){.integer = 0};
    if (value <= scalar_as_double(type, lowest))
        return lowest;
    if (value >= scalar_as_double(type, highest))
        return highest;
    return (Scalar){.integer = type == TYPE_U64 ? (int64_t)(uint64_t)value : (int64_t)value};
}

Scalar scalar_cast(Type from, Type to, Scalar value)
{
    if (type_is_float(from) && to == TYPE_BOOL)
        return (Scalar){.integer = value.real != 0};
    if (type_is_float(from) && !type_is_float(to))
        return saturate(to, value.real);
    if (type_is_float(from) || !type_is_float(to))
        return scalar_narrow(to, value);
    /* By way of a double, a large integer would be rounded twice. */
    if (to == TYPE_F32)
        return (Scalar){.real = from == TYPE_U64 ? (float)(uint64_t)value.integer
                                                 : (float)value.integer};
    return scalar_narrow(to, (Scalar){.real = scalar_as_double(from, value)});
}

Scalar scalar_of(Type type, double value)
{
    return scalar_cast(TYPE_F64, type, (Scalar){.real = value});
}

double scalar_as_double(Type type, Scalar value)
{
    if (type_is_float(type))
        return value.real;
    return type == TYPE_U64 ? (double)(uint64_t)value.integer : (double)value.integer;
}

Scalar scalar_lowest(Type type)
{
    if (type_is_float(type))
        return (Scalar){.real = -INFINITY};
    if (type_class(type) == CLASS_SIGNED)
        return (Scalar){.integer = ~scalar_highest(type).integer};
    return (Scalar){.integer = 0};
}

Scalar scalar_highest(Type type)
{
    if (type_is_float(type))
        return (Scalar){.real = INFINITY};
    if (type_class(type) == CLASS_SIGNED)
        return (Scalar){.integer = INT64_MAX >> (64 - 8 * type_bytes(type))};
    return scalar_narrow(type, (Scalar){.integer = -1});
}
