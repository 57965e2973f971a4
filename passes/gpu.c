/* A GPU kernel gives each row or result to one thread, or to a team of 16. This pass splits the
 * long reductions and scans that would leave most threads idle, and decomposes the primitives that
 * have no GPU schedule. */
#include "passes/passes.h"

#include "passes/decompose.h"
#include "passes/gpu_order.h"
#include "passes/rewrite.h"

enum {
    LONG_ROW = 4 * BLOCK_TERMS, /* Too long for one team. */
    LONG_RUN = 1024,            /* Too long for one thread. */
};

static bool may_exceed(Dim extent, int64_t limit)
{
    return dim_range(extent).max > limit;
}

/* Moves the axes together, to where the `first` of them is, and joins them. */
static Value join_axes(Graph *g, Value x, AxisSet axes, int first)
{
    int rank = x->shape.rank;
    Permutation order = permutation_identity(first);
    permutation_append(&order, axes);
    int end = order.rank;
    permutation_append(&order, axis_range(first, rank) & ~axes);

    Shape shape = shape_part(x->shape, 0, first);
    shape_push(&shape, shape_count_along(x->shape, axes));
    shape = shape_join(shape, shape_part(shape_permute(x->shape, order), end, rank));
    return t_reshape(g, t_transpose(g, x, order), shape);
}

/* The first count * size elements of an axis, as two axes. */
static Value cut_blocks(Graph *g, Value x, int axis, Dim count, Dim size)
{
    Value whole = t_slice_axis(g, x, axis, dim(0), dim_mul(count, size), 1);
    return t_reshape(g, whole, shape_insert(shape_with(x->shape, axis, size), axis, count));
}

/* Each block is reduced on its own, and then the blocks in ascending order. */
static Value reduce(Graph *g, ScalarOp op, Value x, AxisSet axes)
{
    Value plain = t_reduce(g, op, x, axes);
    Dim terms = shape_count_along(x->shape, axes), size = dim(BLOCK_TERMS);
    if (!may_exceed(terms, LONG_ROW) || x->shape.rank >= MAX_RANK || type_bytes(x->type) < 4)
        return plain;

    int axis = __builtin_ctz(axes);
    x = join_axes(g, x, axes, axis);
    Dim count = dim_div(terms, size);
    Value blocks = t_reduce(g, op, cut_blocks(g, x, axis, count, size), 1U << (axis + 1));
    Value rest = t_slice_axis(g, x, axis, dim_mul(count, size), dim_mod(terms, size), 1);
    Value parts[] = {t_reshape(g, blocks, shape_with(x->shape, axis, count)),
                     t_reduce(g, op, rest, 1U << axis)};
    Value totals = t_cumulate(g, op, t_concat(g, parts, 2, axis), axis);
    return t_reshape(g, t_pick(g, totals, axis, count), plain->shape);
}

/* Splitting a row costs several launches, so only a row that is sure or likely to be long is
 * split. */
static bool has_long_rows(Value x)
{
    return x->shape.rank && is_wide_float(x->type) && dim_typical(shape_last(x->shape)) > LONG_ROW;
}

static Value split_rows(Graph *g, Value v)
{
    return has_long_rows(v) ? decompose_rows(g, v, v->operands[0], v->shape.rank - 1, reduce) : v;
}

static Value attention(Graph *g, Value v)
{
    Value scores = t_matmul(g, v->operands[0], v->operands[1]);
    if (v->operand_count > 3)
        scores = t_add(g, scores, v->operands[3]);
    Value weights = split_rows(g, t_softmax(g, scores));
    if (v->attributes.zero_nan)
        weights =
            t_select(g, t_binary(g, OP_EQUAL, weights, weights), weights, t_number(g, v->type, 0));
    return t_matmul(g, weights, v->operands[2]);
}

/* The first or last position that holds the extreme, which is NaN if any element is. */
static Value arg_reduce(Graph *g, Value v)
{
    Value x = v->operands[0];
    int axis = v->attributes.axis;
    Dim count = x->shape.dims[axis];
    if (!may_exceed(count, LONG_RUN))
        return v;
    Value wins = t_binary(g, OP_EQUAL, x, reduce(g, v->attributes.op, x, 1U << axis));
    if (type_is_float(x->type))
        wins = t_binary(g, OP_OR, wins, t_unary(g, OP_NOT, t_binary(g, OP_EQUAL, x, x)));
    Shape along = shape_with(shape_filled(x->shape.rank, dim(1)), axis, count);
    Value positions = t_cast(g, t_reshape(g, t_iota(g, count), along), TYPE_I32);
    ScalarOp op = v->attributes.last_wins ? OP_MAX : OP_MIN;
    Value none = t_scalar(g, TYPE_I32, scalar_identity(op, TYPE_I32));
    Value winner = reduce(g, op, t_select(g, wins, positions, none), 1U << axis);
    winner = t_select(g, t_binary(g, OP_EQUAL, winner, none), t_number(g, TYPE_I32, 0), winner);
    return t_reshape(g, t_cast(g, winner, v->type), v->shape);
}

/* Adds `count` identity elements of `op` at one end of the axis. */
static Value extend(Graph *g, ScalarOp op, Value x, int axis, Dim count, bool is_before)
{
    Value fill =
        t_fill(g, x->type, scalar_identity(op, x->type), shape_with(x->shape, axis, count));
    return t_concat(g, (Value[]){is_before ? fill : x, is_before ? x : fill}, 2, axis);
}

/* A blocked scan: each block is scanned alone, then combined with the total of those before it. */
static Value cumulate(Graph *g, Value v)
{
    Value x = v->operands[0];
    ScalarOp op = v->attributes.op;
    int axis = v->attributes.axis;
    Dim length = x->shape.dims[axis], size = dim(LONG_RUN);
    bool rounds = type_is_float(x->type) && (op == OP_ADD || op == OP_MUL);
    if (rounds || !may_exceed(length, LONG_RUN) || x->shape.rank >= MAX_RANK)
        return v;
    Dim count = dim_offset(dim_div(length, size), 1), padded = dim_mul(count, size);
    x = extend(g, op, x, axis, dim_sub(size, dim_mod(length, size)), false);
    Value blocks = t_cumulate(g, op, cut_blocks(g, x, axis, count, size), axis + 1);
    Value totals = t_slice_axis(g, blocks, axis + 1, dim(LONG_RUN - 1), dim(1), 1);
    Value before = t_cumulate(g, op, extend(g, op, totals, axis, dim(1), true), axis);
    Value sums = t_binary(g, op, blocks, t_slice_axis(g, before, axis, dim(0), count, 1));
    return t_slice_axis(g, t_reshape(g, sums, shape_with(x->shape, axis, padded)), axis, dim(0),
                        length, 1);
}

/* Sorts the updates, so that each element can find its own. Otherwise one thread would apply
 * all. */
static Value scatter(Graph *g, Value v)
{
    Value indices = v->operands[1];
    Value keys = t_cast(g, t_insert_axis(g, indices, 0), TYPE_I32);
    Value order = t_reshape(g, sort_in_steps(g, keys, indices->shape.dims[0]), indices->shape);
    return t_scatter(g, v->attributes.op, v->operands[0], indices, v->operands[2], order);
}

static Value spread(Rewriter *r, Value v)
{
    Graph *g = r->g;
    if (v->is_known)
        return v;
    switch (v->primitive) {
    case T_REDUCE:
        return reduce(g, v->attributes.op, v->operands[0], v->attributes.axes);
    case T_ARG_REDUCE:
        return arg_reduce(g, v);
    case T_CUMULATE:
        return cumulate(g, v);
    case T_SCATTER:
        return scatter(g, v);
    case T_SORT:
        return sort_in_steps(g, v->operands[0], v->shape.dims[1]);
    case T_SURVIVORS:
        return suppress_in_steps(g, v);
    case T_SOFTMAX:
    case T_NORMALIZE:
        return split_rows(g, v);
    case T_ATTENTION:
        return attention(g, v);
    default:
        return v;
    }
}

Graph *prepare_for_gpu(const Graph *g)
{
    return rewrite(g, spread);
}
