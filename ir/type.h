/* Element types, and single elements of them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum TypeClass { CLASS_BOOL, CLASS_SIGNED, CLASS_UNSIGNED, CLASS_FLOAT } TypeClass;

/*    name  text   bytes class */
#define TYPES(X)                     \
    X(BOOL, "bool", 1, CLASS_BOOL)   \
    X(I8, "i8", 1, CLASS_SIGNED)     \
    X(U8, "u8", 1, CLASS_UNSIGNED)   \
    X(I16, "i16", 2, CLASS_SIGNED)   \
    X(U16, "u16", 2, CLASS_UNSIGNED) \
    X(I32, "i32", 4, CLASS_SIGNED)   \
    X(U32, "u32", 4, CLASS_UNSIGNED) \
    X(I64, "i64", 8, CLASS_SIGNED)   \
    X(U64, "u64", 8, CLASS_UNSIGNED) \
    X(F16, "f16", 2, CLASS_FLOAT)    \
    X(BF16, "bf16", 2, CLASS_FLOAT)  \
    X(F32, "f32", 4, CLASS_FLOAT)    \
    X(F64, "f64", 8, CLASS_FLOAT)

typedef enum Type {
#define X(name, text, bytes, class) TYPE_##name,
    TYPES(X)
#undef X
} Type;

enum { TYPE_COUNT = TYPE_F64 + 1 };

const char *type_name(Type type);
int type_bytes(Type type);
TypeClass type_class(Type type);
bool type_is_float(Type type);
bool type_is_integer(Type type); /* Signed or unsigned; not bool. */

/* One element: `real` for the float types, `integer` for the rest (a u64 by its bits). */
typedef union Scalar {
    int64_t integer;
    double real;
} Scalar;

Scalar scalar_load(Type type, const void *elements, int64_t index);
/* Wraps an integer, and rounds a float to nearest even. */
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
