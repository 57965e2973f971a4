/* The builders of tensor IR. This folder takes operand Values, from the frontend and the passes,
 * and gives interned nodes of ir/graph/graph.h. Each builder infers its result's type and shape,
 * checks its operands, and folds what it can: small constants, integer tensors of Dims, and views
 * of views. Read this header first; it also defines what each primitive computes.
 *
 * A builder that fails records the cause in the graph's diagnostic and returns poison, an f32
 * scalar. From then on every builder returns poison, so a caller checks only once, at the end. */
#pragma once

#include "ir/graph/graph.h"

/* Each symbol in an input's shape must be some input's dimension, alone or times a constant. */
Value graph_add_input(Graph *g, const char *name, Type type, Shape shape);

Value t_fail(Graph *g, const char *format, ...) PRINTF_LIKE(2, 3);

/* Facts about sizes. What cannot be proved or refuted now is checked at run time. */

/* Returns the simpler of the two. */
Dim t_require_equal(Graph *g, Dim a, Dim b, const char *what);
void t_require_at_most(Graph *g, Dim a, Dim b, const char *what);
/* That a truth value is 1. `reason` is a clause, for the message. */
void t_require(Graph *g, Dim holds, const char *reason);
/* That the two are equal, or one of them is 1. */
void t_require_broadcast(Graph *g, Dim a, Dim b);
/* Whether these hold in every run that passes the checks so far. False means only "not proved". */
bool t_knows_equal(Graph *g, Dim a, Dim b);
bool t_knows_at_most(const Graph *g, Dim a, Dim b);
/* Whether some run may have `extent` 1 and `to` another size. */
bool t_may_stretch(Graph *g, Dim extent, Dim to);
/*
 * If true, the caller may build the usual form of something, after a check that it applies. The
 * graph then gets a fallback, in which the answer is false.
 */
bool t_assumes(const Graph *g, Assumption assumption);
/* A symbol named after the current node, and narrowed by the graph's `bounds`: TENSOR#LABEL. */
Dim t_size_symbol(Graph *g, const char *label, Range range);
/* The value of a one-element integer tensor: a new symbol, if it is known only at run time. */
Dim t_define(Graph *g, Value scalar, Range range, const char *what);

/* For a value that one node of the model passes to the next: replaces long formulas by aliases, so
 * that formulas do not grow with the depth of the model. */
Value t_hand_over(Graph *g, Value v);

/* Leaves. */

/* Keeps the pointer, so the elements must outlive the graph. */
Value t_constant(Graph *g, Type type, Shape shape, const void *elements);
Value t_scalar(Graph *g, Type type, Scalar value);
Value t_number(Graph *g, Type type, double value);
Value t_fill(Graph *g, Type type, Scalar value, Shape shape);
/* A bool or integer tensor of constant shape, whose elements are Dims. */
Value t_dims(Graph *g, Type type, Shape shape, const Dim *elements);
Value t_dim(Graph *g, Dim value);  /* An i64 scalar. */
Value t_iota(Graph *g, Dim count); /* The i64 vector 0 .. count - 1. */
/*
 * The two u64 words from which a run's random numbers follow: its stream, and the count of runs
 * since a reset. The host provides them, and the evaluator takes zeros, as a first run with seed 0.
 */
Value t_stream(Graph *g);

/* The elements of a small bool or integer tensor, if they are known as Dims; otherwise NULL. */
const Dim *t_as_dims(Graph *g, Value v);
/* Whether v is a constant whose elements are all the same, and which. */
bool t_as_scalar(Value v, Scalar *value);
bool t_is_number(Value v, double value);

/* Views. */

Value t_reshape(Graph *g, Value x, Shape shape);
Value t_transpose(Graph *g, Value x, Permutation permutation);
/* The shape to which both broadcast, with the checks that this needs. */
Shape t_broadcast_shapes(Graph *g, Shape a, Shape b);
/* As numpy's broadcast_to. In the node, the operand has the result's rank, and each of its extents
 * is the result's or the constant 1. An open extent that stretches is a slice. */
Value t_broadcast(Graph *g, Value x, Shape shape);
/* The step of the slice that broadcasts an axis of this extent: 1, or 0 where it stretches. */
Dim step_to_stretch(Dim extent);
/* Broadcasts one axis of x, whatever the graph assumes. */
Value t_stretch(Graph *g, Value x, int axis, Dim to);
/* The caller vouches that each element lies inside x. */
Value t_slice(Graph *g, Value x, const Slice *slice, Shape shape);
Value t_slice_axis(Graph *g, Value x, int axis, Dim start, Dim count, int64_t step);
/* Drops the axis. */
Value t_pick(Graph *g, Value x, int axis, Dim index);
Value t_move_axis(Graph *g, Value x, int from, int to);
Value t_insert_axis(Graph *g, Value x, int axis);
/* Adds leading axes of extent 1. */
Value t_with_rank(Graph *g, Value x, int rank);
/* The value that v shows through any number of views; v itself if it is no view. */
Value t_behind_views(Value v);
/* Where the element of a view at `position` lies in its operand. */
Shape t_position_in_operand(Value view, Shape position);
Shape position_behind_slice(const Slice *slice, Shape position);
/* The position in `operand` that broadcasts to `position`. */
Shape broadcast_position(Value operand, Shape position);
/* The largest operand of a known value, or the first of equals. The value must have operands. */
Value t_main_operand(Value v);
/* f16 or bf16 if v is a large known f32 that comes mainly from those; otherwise v's own type. */
Type t_source_type(Value v);

/*
 * Elementwise operators broadcast as numpy does. In the node, each
 * operand is a scalar, or has the result's rank with extents that are the result's or 1.
 */
Value t_elementwise(Graph *g, ScalarOp op, Type type, const Value *operands);
Value t_unary(Graph *g, ScalarOp op, Value x);
Value t_binary(Graph *g, ScalarOp op, Value x, Value y);
Value t_select(Graph *g, Value condition, Value x, Value y);
Value t_cast(Graph *g, Value x, Type type);
Value t_bitcast(Graph *g, Value x, Type type);
Value t_add(Graph *g, Value x, Value y);
Value t_sub(Graph *g, Value x, Value y);
Value t_mul(Graph *g, Value x, Value y);
Value t_div(Graph *g, Value x, Value y);
/* x is an f32 that has been divided by the scale. The result has the type of the zero point. */
Value t_quantize(Graph *g, Value x, Value zero);
/* Never folded at once, and a large result is not known, so that weights stay quantized. */
Value t_dequantize(Graph *g, Value scale, Value x, Value zero);

/* Moving elements. */

/* Surrounds x with the scalar `fill`. The caller vouches that no amount is negative. */
Value t_pad(Graph *g, Value x, Shape before, Shape after, Value fill);
Value t_concat(Graph *g, const Value *parts, int count, int axis);
/* As numpy's take. The caller vouches that 0 <= index < extent: see t_check_index. */
Value t_gather(Graph *g, Value x, Value indices, int axis);
/* Whether v gathers from a constant list of bytes by computed indices, and so acts as elementwise.
 */
bool t_is_lookup(Value v);
/* Adds `extent` to negative indices. The run fails if any is then outside 0 <= index < extent. */
Value t_check_index(Graph *g, Value indices, Dim extent);

/* Reductions. `op` is ADD, MUL, MIN or MAX, and reduced axes stay, with extent 1. */

/*
 * Every target reduces in one order. Each block of BLOCK_TERMS terms has INTERLEAVED partial
 * results, which a tree then halves: i with i + 8, then i + 4, i + 2 and i + 1. The blocks are
 * combined in ascending order.
 */
enum { BLOCK_TERMS = 4096, INTERLEAVED = 16 };

Value t_reduce(Graph *g, ScalarOp op, Value x, AxisSet axes);
/* The i64 position of the MIN or MAX. A NaN beats any number; an empty axis gives 0. */
Value t_arg_reduce(Graph *g, ScalarOp op, Value x, int axis, bool last_wins);
/* Element i is the reduction of elements 0 .. i. */
Value t_cumulate(Graph *g, ScalarOp op, Value x, int axis);

/* Data-dependent moves. sort.h has whole algorithms on top of these. */

/*
 * Starts from x[n, width], and in turn combines row i of `updates` into row indices[i] by `op`;
 * SELECT takes the update. The caller vouches that 0 <= index < n. `order` is NULL, or else sorts
 * the indices stably, which lets each element of the result be computed on its own.
 */
Value t_scatter(Graph *g, ScalarOp op, Value x, Value indices, Value updates, Value order);
/* For each row of keys[rows, n], i32 or i64, the i32 positions of its least `count`, stably sorted.
 */
Value t_sort_keys(Graph *g, Value keys, Dim count);
/* Greedy non-maximum suppression, on alive[rows, n] and the f32 boxes[fields, rows, n]: a box that
 * is alive, and survives, kills the later ones whose intersection over union with it exceeds
 * `threshold`. Marks the first `most` survivors of each row, where `most` is an i32 scalar. */
Value t_survivors(Graph *g, Value alive, Value boxes, Value threshold, Value most);

/* The i64 positions of the `count` true elements of a vector, starts[i] of them before block i. */
Value t_compact(Graph *g, Value mask, Value starts, Dim count);

/* A GPU sorts and suppresses in steps, whose tasks are short and independent. */

/* One pass of a merge sort. Each row of the i64 matrix x is cut into runs of 2^level, each of which
 * begins with its `limit` least elements in order. Gives the same for runs of twice the length; the
 * other elements stay as they are. */
Value t_merge(Graph *g, Value x, Value level, Dim limit);
/* One step of t_survivors. The
 * living boxes of the block before `block` kill those that they overlap in all later blocks. Then
 * each box of `block` in turn, if it is alive, kills those that it overlaps in the rest of its
 * block. */
Value t_suppress(Graph *g, Value alive, Value boxes, Value threshold, Dim block);

/* Matmuls, convolutions and pools. Images are channels-last (NHWC): [batch, spatial...,
 * channels]. */

/* [batch..., m, k] by [batch..., k, n]. Batch axes broadcast; in the node the ranks are equal. */
Value t_matmul(Graph *g, Value x, Value y);
/* The filter is HWIO: [window..., input channels / groups, output channels]. Padding is zero. */
Value t_conv(Graph *g, Value x, Value filter, const Window *window, int groups);
/* The same two primitives on integers of at most 8 bits, signed or not, with a zero point for each
 * operand, of that operand's type. The result is the exact i32 sum of (x - x_zero) * (y - y_zero),
 * to which padding adds nothing. In the node, a zero point is a scalar or has its operand's rank,
 * and is constant along K: it may vary by batch, by x's row or by y's column, but that of an image
 * is a scalar. Scales belong to the elementwise epilogue. */
Value t_integer_matmul(Graph *g, Value x, Value y, Value x_zero, Value y_zero);
Value t_integer_conv(Graph *g, Value x, Value filter, Value x_zero, Value filter_zero,
                     const Window *window, int groups);
bool is_integer_product(Value v);
/* ADD or MAX over each window. Padding takes no part. */
Value t_pool(Graph *g, ScalarOp op, Value x, const Window *window);

/* Along the last axis. */

Value t_softmax(Graph *g, Value x);
/* y / sqrt(mean(y * y) + epsilon), where y is x - mean(x) if centered, and otherwise x. */
Value t_normalize(Graph *g, Value x, double epsilon, bool centered);
/* softmax(query * key + bias) * value, with query [batch..., m, d], key [batch..., d, n] and value
 * [batch..., n, e]. The bias broadcasts to the scores, and may be NULL. If `zero_nan`, softmax
 * results that are NaN (as in a row that is all -inf) count as 0. In the node, the three have the
 * same batch axes, and the bias is a fourth operand with the scores' rank, or absent. */
Value t_attention(Graph *g, Value query, Value key, Value value, Value bias, bool zero_nan);
/*
 * For grouped-query attention: each `group` heads in a row become more rows of one of `groups`
 * heads. x broadcasts to `shape`, [..., heads, rows, columns], and the result to what that becomes.
 */
Value t_group_heads(Graph *g, Value x, Shape shape, Dim groups, Dim group);

/* Control flow. See Loop; `results` receives one value for each output of the body. */
void t_loop(Graph *g, const Loop *loop, const Value *operands, Value *results);

/* If v, a value of `from`, follows from constants and Dims alone: the same in g. Otherwise NULL. */
Value t_transplant(Graph *g, const Graph *from, Value v);

/* The same primitive, attributes and origin as `like`, which may be of another graph, on new
 * operands. */
Value t_rebuild(Graph *g, Value like, const Value *operands);
