/*
 * The builders of kernel IR. One that returns a value emits nothing; one that emits returns void.
 * Indices and extents are Dims, so that one generator serves fixed and dynamic shapes.
 */
#pragma once

#include "ir/dim/dim.h"
#include "ir/kernel/kernel.h"
#include "ir/target.h"
#include "support/table.h"

typedef struct Builder Builder;

/*
 * The function lives in `arena`. A Dim's symbols that the builder did not bind become parameters.
 */
Builder *k_begin(Arena *arena, Symbols *symbols, const Target *target);
/* Names common subexpressions, hoists loop invariants, and drops dead code. An expression that
 * is_stable may move out of a K_IF, so its operators' preconditions must not rely on the condition.
 * Frees every Expr and Variable that the builder returned. */
Function *k_finish(Builder *b, const char *name);

const Target *k_target(const Builder *b);
Arena *k_arena(const Builder *b);
Symbols *k_symbols(const Builder *b);
Buffer *k_buffer(Builder *b, const char *hint, Type element);
/* After k_finish: the symbol for which a parameter stands, or NULL for a GPU's first group. */
const Atom *k_parameter_symbol(const Builder *b, int number);

/* Expressions. Where lanes differ, a scalar operand is splat. Constant operands fold. */

Expr k_constant(Builder *b, KType type, Scalar value);
Expr k_number(Builder *b, Type type, double value);   /* A scalar */
Expr k_integer(Builder *b, Type type, int64_t value); /* A scalar */
Expr k_like(Builder *b, Expr like, double value);     /* Of the same type and lanes */
Expr k_dim(Builder *b, Dim value);                    /* A scalar of the index type */
Expr k_get(Builder *b, const Variable *variable);

Expr k_unary(Builder *b, KernelOp op, Expr x);
Expr k_binary(Builder *b, KernelOp op, Expr x, Expr y);
Expr k_add(Builder *b, Expr x, Expr y);
Expr k_sub(Builder *b, Expr x, Expr y);
Expr k_mul(Builder *b, Expr x, Expr y);
Expr k_div(Builder *b, Expr x, Expr y);
/* Whether the target is sure to fuse an FMA of this type, and is not is_exact. */
bool k_fuses(const Builder *b, Type type);
/* x * y + z, fused if k_fuses. A target that may_split_fma may fuse it too, unless it is exact. */
Expr k_madd(Builder *b, Expr x, Expr y, Expr z);
/* The widening dot product (K_DOT_*) for the type packed in x's lanes: i16, i8, u8 or u4. */
Expr k_dot(Builder *b, Type parts, Expr x, Expr y, Expr sum);
Expr k_dot_across(Builder *b, Expr x, Expr y, Expr sum);
Expr k_rescale(Builder *b, Expr x, Expr multiplier, Expr shift);
/* Sign-extends every other byte from `first`, which is 0 or 1, to the i16 pairs that k_dot
 * takes. */
Expr k_spread_bytes(Builder *b, Expr x, int first);
Expr k_select(Builder *b, Expr condition, Expr x, Expr y);
Expr k_convert(Builder *b, Expr x, Type type);
/* K_TO_HALF of an f32, and K_FROM_HALF of an i32. */
Expr k_convert_half(Builder *b, Expr x);
Expr k_nearest(Builder *b, Expr x);
Expr k_bitcast(Builder *b, Expr x, Type type);

Expr k_splat(Builder *b, Expr x, int lanes); /* x itself, if it has those lanes */
Expr k_vector(Builder *b, const Expr *elements, int lanes);
Expr k_shuffle(Builder *b, Expr x, Expr y, const uint8_t *picks, int lanes); /* y may be NULL */
Expr k_permute(Builder *b, Expr table, Expr indices);
Expr k_lane(Builder *b, Expr x, int lane); /* x, if a scalar */

/* In f32, which cannot wrap around. Quotients are not rounded. */
Expr k_approximate(Builder *b, Dim value);
/* About value / unit, where the value may be past the index type. It saturates at 2^30. */
Expr k_estimate(Builder *b, Dim value, int64_t unit);
/* x < y, folded where the bounds of the Dims decide it. */
Expr k_dim_less(Builder *b, Dim x, Dim y);
/* A symbol that stands for an integer scalar, which must lie in 0 <= value < limit. */
Dim k_as_index(Builder *b, Expr value, Dim limit);

Expr k_load(Builder *b, const Buffer *buffer, Dim index, int lanes);
Expr k_load_partial(Builder *b, const Buffer *buffer, Dim index, int lanes, Dim active);
/* Loads 4 bytes per lane, from the element `index` on. */
Expr k_load_words(Builder *b, const Buffer *buffer, Dim index, int lanes);

/* Statements. */

/* Computes `value` here; `*named` then keeps that value whatever is stored or assigned. */
void k_let(Builder *b, Expr *named, const char *hint, Expr value);
/* The same for an index: `*named` is a new symbol, so that formulas that use it stay small. */
void k_let_dim(Builder *b, Dim *named, const char *hint, Dim value);
/* From here on, `symbol` has this value. */
void k_bind(Builder *b, const Atom *symbol, Expr value);
/*
 * A kernel takes each symbol and alias that is not bound as a parameter. After this call, a
 * function instead reads them from the frame as it begins, and computes the aliases that have no
 * slot. `slots` maps an Atom to an int.
 */
void k_read_frame(Builder *b, const Buffer *frame, const Table *slots);
/* The aliases that the function has computed so far, except those that change within a loop. */
Atoms k_computed_aliases(const Builder *b);
void k_declare(Builder *b, const Variable **variable, const char *hint, Expr initial);
void k_set(Builder *b, const Variable *variable, Expr value);
void k_store(Builder *b, Buffer *buffer, Dim index, Expr value);
void k_store_partial(Builder *b, Buffer *buffer, Dim index, Expr value, Dim active);
void k_store_words(Builder *b, Buffer *buffer, Dim index, Expr value);
void k_prefetch(Builder *b, const Buffer *buffer, Dim index);
void k_return(Builder *b, int status);
void k_launch(Builder *b, const Launch *launch);
void k_fetch(Builder *b, Expr *named, Binding source);

/* Blocks. The body of one that can never run is not generated. */

/* The flag is named for its line, so that nested scopes do not shadow one another. */
#define K_SCOPE_(b, open) K_SCOPE_ON_LINE_(b, open, __LINE__)
#define K_SCOPE_ON_LINE_(b, open, line) K_SCOPE_WITH_FLAG_(b, open, line)
#define K_SCOPE_WITH_FLAG_(b, open, line) \
    for (bool k_open_##line = (open); k_open_##line; k_open_##line = k_close(b))

/* Declares the Dim `counter`, for which begin <= counter < end. `begin` is never negative. */
#define K_FOR_RANGE(b, counter, begin, end)                                                      \
    for (Dim counter, *k_once_##counter = &(counter); k_once_##counter; k_once_##counter = NULL) \
    K_SCOPE_(b, k_open_for(b, &(counter), #counter, begin, end))
#define K_FOR(b, counter, count) K_FOR_RANGE(b, counter, dim(0), count)
#define K_IF(b, condition) K_SCOPE_(b, k_open_if(b, condition))
#define K_ELSE(b) K_SCOPE_(b, k_open_else(b))

/* What the macros call. An open that returns true needs a close, which returns false. */
bool k_open_for(Builder *b, Dim *counter, const char *hint, Dim begin, Dim end);
/* Makes the function a kernel, and loops over its range of tasks, of which there are `count`. */
bool k_open_tasks(Builder *b, Dim *task, Dim count);
bool k_open_if(Builder *b, Expr condition);
bool k_open_else(Builder *b);
bool k_close(Builder *b);

/* Makes the function a GPU's kernel. Call it before anything else is built. */
void k_take_group(Builder *b, int threads, Expr *group, Dim *thread);
/* An index that is 0 at run time, but that no shader compiler can fold. */
Expr k_opaque_zero(Builder *b);
Buffer *k_shared(Builder *b, const char *hint, Type element, int count);
/* Every thread of a workgroup must reach it. */
void k_barrier(Builder *b);
/* A bound on the loop iterations in one run of the function, summed over its loops so far. */
double k_most_trips(const Builder *b);

/* Inside the loop over tasks: whether the scratch holds nothing from the task before. */
Expr k_is_first_task(Builder *b);
