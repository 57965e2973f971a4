/* Element types, and single elements of them. The files at the top of ir/ are the vocabulary that
 * both IRs share. The folders are best read in this order: dim (symbolic sizes), graph and tensor
 * (tensor IR and its builders), evaluate (its interpreter), and kernel (the IR of loops). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum TypeClass {
    CLASS_BOOL,
    CLASS_SIGNED,
    CLASS_UNSIGNED,
    CLASS_FLOAT,
    CLASS_STRING,
} TypeClass;

/*
 * An element of fewer than 8 bits takes a whole byte, as its low bits. The other bits are ignored
 * when it is read, and zero when it is written.
 *
 * Half precision is storage: between operators, a value that the model declares f16 or bf16 is
 * *held* in an f32, like C's excess precision. A held type computes exactly as f32 does, and only
 * remembers what to round to at an output or a Cast. The first pass replaces it with f32.
 *
 * A string is its index in the model's table (ir/boundary.h), so it can be moved and tested for
 * equality, and nothing else. The first pass replaces the type with i32.
 */
/*    name  text   bits class */
#define TYPES(X)                                \
    X(BOOL, "bool", 8, CLASS_BOOL)              \
    X(I2, "i2", 2, CLASS_SIGNED)                \
    X(U2, "u2", 2, CLASS_UNSIGNED)              \
    X(I4, "i4", 4, CLASS_SIGNED)                \
    X(U4, "u4", 4, CLASS_UNSIGNED)              \
    X(I8, "i8", 8, CLASS_SIGNED)                \
    X(U8, "u8", 8, CLASS_UNSIGNED)              \
    X(I16, "i16", 16, CLASS_SIGNED)             \
    X(U16, "u16", 16, CLASS_UNSIGNED)           \
    X(I32, "i32", 32, CLASS_SIGNED)             \
    X(U32, "u32", 32, CLASS_UNSIGNED)           \
    X(I64, "i64", 64, CLASS_SIGNED)             \
    X(U64, "u64", 64, CLASS_UNSIGNED)           \
    X(F4E2M1, "f4e2m1", 4, CLASS_FLOAT)         \
    X(F6E2M3, "f6e2m3", 6, CLASS_FLOAT)         \
    X(F6E3M2, "f6e3m2", 6, CLASS_FLOAT)         \
    X(F8E4M3FN, "f8e4m3fn", 8, CLASS_FLOAT)     \
    X(F8E4M3FNUZ, "f8e4m3fnuz", 8, CLASS_FLOAT) \
    X(F8E5M2, "f8e5m2", 8, CLASS_FLOAT)         \
    X(F8E5M2FNUZ, "f8e5m2fnuz", 8, CLASS_FLOAT) \
    X(F8E8M0, "f8e8m0", 8, CLASS_FLOAT)         \
    X(F16, "f16", 16, CLASS_FLOAT)              \
    X(BF16, "bf16", 16, CLASS_FLOAT)            \
    X(F32, "f32", 32, CLASS_FLOAT)              \
    X(F64, "f64", 64, CLASS_FLOAT)              \
    X(STRING, "string", 32, CLASS_STRING)       \
    X(HELD_F16, "f16", 32, CLASS_FLOAT)         \
    X(HELD_BF16, "bf16", 32, CLASS_FLOAT)

typedef enum Type {
#define X(name, text, bits, class) TYPE_##name,
    TYPES(X)
#undef X
} Type;

enum { TYPE_COUNT = TYPE_HELD_BF16 + 1 };

const char *type_name(Type type);
int type_bits(Type type);
int type_bytes(Type type);
TypeClass type_class(Type type);
bool type_is_float(Type type);
bool type_is_integer(Type type);      /* Signed or unsigned; not bool. */
bool type_is_narrow_float(Type type); /* Of 16 bits or fewer; see ir/narrow_float.h. */
bool type_is_half(Type type);         /* f16 or bf16 */
/* From a half to its held type, back again, and on to f32. Each leaves other types as they are. */
Type held_type(Type declared);
Type declared_type(Type held);
Type computed_type(Type held); /* Also from string to i32 */
/* The plain type that holds the bits: u16 for 16-bit floats, u8 for bool and the smaller types. */
Type storage_type(Type type);
/* The largest finite value of a float; of a held type, that of the declared one. */
double type_largest(Type type);

/* One element: `real` for the float types, `integer` for the rest (a u64 by its bits). */
typedef union Scalar {
    int64_t integer;
    double real;
} Scalar;

Scalar scalar_load(Type type, const void *elements, int64_t index);
/* Wraps an integer, and rounds a float as narrow_float_encode does. */
void scalar_store(Type type, void *elements, int64_t index, Scalar value);
/* What a store and a load would give. */
Scalar scalar_narrow(Type type, Scalar value);
/* Float to integer truncates and saturates, with NaN as 0. Anything but zero is true. */
Scalar scalar_cast(Type from, Type to, Scalar value);
/* The same bits, as another type of the same size. */
Scalar scalar_bitcast(Type from, Type to, Scalar value);
Scalar scalar_of(Type type, double value);
double scalar_as_double(Type type, Scalar value);
/* The extremes of a type; for floats, the infinities. */
Scalar scalar_lowest(Type type);
Scalar scalar_highest(Type type);
