#include "ir/type.h"

#include "ir/narrow_float.h"
#include "support/diagnostic.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    int bits;
    TypeClass class;
} types[TYPE_COUNT] = {
#define X(name, text, bits, class) {text, bits, class},
    TYPES(X)
#undef X
};

const char *type_name(Type type)
{
    return types[type].name;
}

int type_bits(Type type)
{
    return types[type].bits;
}

int type_bytes(Type type)
{
    return (type_bits(type) + 7) / 8;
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

bool type_is_narrow_float(Type type)
{
    return type_is_float(type) && type_bits(type) <= 16;
}

bool type_is_half(Type type)
{
    return type == TYPE_F16 || type == TYPE_BF16;
}

Type held_type(Type declared)
{
    return declared == TYPE_F16 ? TYPE_HELD_F16 : declared == TYPE_BF16 ? TYPE_HELD_BF16 : declared;
}

Type declared_type(Type held)
{
    return held == TYPE_HELD_F16 ? TYPE_F16 : held == TYPE_HELD_BF16 ? TYPE_BF16 : held;
}

Type computed_type(Type held)
{
    return held == TYPE_STRING ? TYPE_I32 : declared_type(held) == held ? held : TYPE_F32;
}

Type storage_type(Type type)
{
    if (type == TYPE_BOOL || type_bits(type) < 8 || type_is_narrow_float(type))
        return type_bytes(type) == 1 ? TYPE_U8 : TYPE_U16;
    return type == TYPE_STRING ? TYPE_I32 : type;
}

double type_largest(Type type)
{
    type = declared_type(type);
    if (!type_is_narrow_float(type))
        return type == TYPE_F64 ? DBL_MAX : FLT_MAX;
    return narrow_float_decode(type, narrow_float(type).largest);
}

static uint8_t low_bits(Type type, int64_t bits)
{
    return (uint8_t)(bits & ((1 << type_bits(type)) - 1));
}

static int64_t tiny_integer(Type type, uint8_t byte)
{
    int sign = type_class(type) == CLASS_SIGNED ? 1 << (type_bits(type) - 1) : 0;
    return (low_bits(type, byte) ^ sign) - sign;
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
    case TYPE_STRING:
        return (Scalar){.integer = ((const int32_t *)elements)[index]};
    case TYPE_U32:
        return (Scalar){.integer = ((const uint32_t *)elements)[index]};
    case TYPE_I64:
    case TYPE_U64:
        return (Scalar){.integer = ((const int64_t *)elements)[index]};
    case TYPE_I2:
    case TYPE_U2:
    case TYPE_I4:
    case TYPE_U4:
        return (Scalar){.integer = tiny_integer(type, ((const uint8_t *)elements)[index])};
    case TYPE_F4E2M1:
    case TYPE_F6E2M3:
    case TYPE_F6E3M2:
    case TYPE_F8E4M3FN:
    case TYPE_F8E4M3FNUZ:
    case TYPE_F8E5M2:
    case TYPE_F8E5M2FNUZ:
    case TYPE_F8E8M0:
        return (Scalar){.real = narrow_float_decode(type, ((const uint8_t *)elements)[index])};
    case TYPE_F16:
    case TYPE_BF16:
        return (Scalar){.real = narrow_float_decode(type, ((const uint16_t *)elements)[index])};
    case TYPE_F32:
    case TYPE_HELD_F16:
    case TYPE_HELD_BF16:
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
    case TYPE_STRING:
        ((uint32_t *)elements)[index] = (uint32_t)value.integer;
        return;
    case TYPE_I64:
    case TYPE_U64:
        ((int64_t *)elements)[index] = value.integer;
        return;
    case TYPE_I2:
    case TYPE_U2:
    case TYPE_I4:
    case TYPE_U4:
        ((uint8_t *)elements)[index] = low_bits(type, value.integer);
        return;
    case TYPE_F4E2M1:
    case TYPE_F6E2M3:
    case TYPE_F6E3M2:
    case TYPE_F8E4M3FN:
    case TYPE_F8E4M3FNUZ:
    case TYPE_F8E5M2:
    case TYPE_F8E5M2FNUZ:
    case TYPE_F8E8M0:
        ((uint8_t *)elements)[index] = (uint8_t)narrow_float_encode(type, value.real);
        return;
    case TYPE_F16:
    case TYPE_BF16:
        ((uint16_t *)elements)[index] = (uint16_t)narrow_float_encode(type, value.real);
        return;
    case TYPE_F32:
    case TYPE_HELD_F16:
    case TYPE_HELD_BF16:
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

/* Bits that a double would round away become one sticky bit, which still breaks a tie. */
static double with_sticky_bit(Type type, Scalar value)
{
    const uint64_t low = (1U << (64 - DBL_MANT_DIG)) - 1;
    uint64_t bits = (uint64_t)value.integer;
    if (fabs(scalar_as_double(type, value)) >= 0x1p53 && bits & low)
        value.integer = (int64_t)((bits & ~low) | (low + 1));
    return scalar_as_double(type, value);
}

Scalar scalar_cast(Type from, Type to, Scalar value)
{
    if (type_is_float(from) && to == TYPE_BOOL)
        return (Scalar){.integer = value.real != 0};
    if (type_is_float(from) && !type_is_float(to))
        return saturate(to, value.real);
    if (type_is_float(from) || !type_is_float(to))
        return scalar_narrow(to, value);
    if (to == TYPE_F64)
        return (Scalar){.real = scalar_as_double(from, value)};
    return scalar_narrow(to, (Scalar){.real = with_sticky_bit(from, value)});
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
        return (Scalar){.integer = INT64_MAX >> (64 - type_bits(type))};
    return scalar_narrow(type, (Scalar){.integer = -1});
}
