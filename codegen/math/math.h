/*
 * This folder takes a scalar operator of tensor IR with its operands, and gives an expression in
 * kernel IR, for any number of lanes and with no call to libm. Read math.c first, then float.h.
 */
#pragma once

#include "ir/kernel/build.h"
#include "ir/scalar.h"

/* The type of an element in a register: i32 for narrow integers, f32 for narrow floats. */
Type register_type(Type type);

/* Convert a loaded value to the register type, and a register's value to its stored form. */
Expr math_from_storage(Builder *b, Type type, Expr loaded);
Expr math_to_storage(Builder *b, Type type, Expr value);
/* Wraps or rounds a value of the register type to one that `type` can hold. */
Expr math_narrow(Builder *b, Type type, Expr value);
/* An element of a tensor, as a scalar of the register type. */
Expr math_constant(Builder *b, Type type, Scalar value);

/*
 * As scalar_apply, on register types; operands may mix scalars and vectors. Emits nothing.
 * Division and square root are correctly rounded, and the other functions within 4 ULP.
 */
Expr math_apply(Builder *b, ScalarOp op, Type from, Type to, const Expr *operands);
Expr math_unary(Builder *b, ScalarOp op, Expr x);          /* Of x's own type */
Expr math_binary(Builder *b, ScalarOp op, Expr x, Expr y); /* Of x's own type */

/* A faster exp for x <= 0 or NaN, as in a softmax. Results below the least normal may be 0. */
Expr math_exp_nonpositive(Builder *b, Expr x);

/* As scalar_apply, but with the very bits that an exact target's kernels give. */
Scalar math_evaluate(ScalarOp op, Type from, Type to, const Scalar *operands);
