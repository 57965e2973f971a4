/* Raises softmax(query * key * scale + bias) * value to one primitive, which never stores the
 * scores. That is profitable only if nothing else needs them, so every step must have a single
 * use. */
#include "passes/rewrite.h"

#include <math.h>

typedef struct Scores {
    Value product;
    Value scaled; /* The product times, or divided by, a number; or NULL. */
    Value bias;   /* Or NULL. */
    Value slice;  /* Of those scores, if they stretch to meet the bias; or NULL. */
} Scores;

/* select(x == x, x, 0), as exporters guard against rows that are wholly masked. */
static bool match_zero_nan(const Rewriter *r, Value v, Value *x)
{
    if (!is_op(v, OP_SELECT) || !is_single_use(r, v) || !t_is_number(v->operands[2], 0))
        return false;
    Value test = v->operands[0], kept = v->operands[1];
    if (!is_op(test, OP_EQUAL) || !is_single_use(r, test) || test->operands[0] != kept ||
        test->operands[1] != kept)
        return false;
    *x = kept;
    return true;
}

static bool is_scaled(Value v)
{
    double factor;
    return (is_op(v, OP_MUL) || is_op(v, OP_DIV)) && match_number(v->operands[1], &factor) &&
           isnormal(factor);
}

static Value scale_like(Graph *g, Value x, Value scaled)
{
    return t_binary(g, scaled->attributes.op, x, scaled->operands[1]);
}

/* If v is a slice with a single use: returns it, and makes v its operand. Otherwise NULL. */
static Value match_slice(const Rewriter *r, Value *v)
{
    Value slice = *v;
    if (slice->primitive != T_SLICE || !is_single_use(r, slice))
        return NULL;
    *v = slice->operands[0];
    return slice;
}

/* Whether a slice of the weights leaves each softmax whole. */
static bool keeps_rows(Graph *g, Value slice)
{
    int last = slice->shape.rank - 1;
    return dim_is(slice->attributes.slice->starts[last], 0) &&
           dim_is(slice->attributes.slice->steps[last], 1) &&
           t_knows_equal(g, shape_last(slice->shape), shape_last(slice->operands[0]->shape));
}

/* Takes the same part of something that goes into the scores, along all but the `summed` axis. */
static Value slice_like(Graph *g, Value x, Value slice, int summed)
{
    if (!slice || !x || !x->shape.rank)
        return x;
    Slice own = slice_of_all();
    Shape shape = x->shape, whole = slice->operands[0]->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        bool is_broadcast = dim_is(shape.dims[axis], 1) && !dim_is(whole.dims[axis], 1);
        if (axis == summed || is_broadcast)
            continue;
        shape.dims[axis] = slice->shape.dims[axis];
        own.starts[axis] = slice->attributes.slice->starts[axis];
        own.steps[axis] = slice->attributes.slice->steps[axis];
    }
    return t_slice(g, x, &own, shape);
}

static bool match_scaled_product(const Rewriter *r, Value v, Scores *scores)
{
    Value slice = match_slice(r, &v);
    *scores = is_scaled(v) ? (Scores){v->operands[0], v} : (Scores){v};
    scores->slice = slice;
    return scores->product->primitive == T_MATMUL && is_single_use(r, v) &&
           is_single_use(r, scores->product);
}

static bool match_scores(const Rewriter *r, Value v, Scores *scores)
{
    if (!is_op(v, OP_ADD))
        return match_scaled_product(r, v, scores);
    for (int i = 0; i < 2 && is_single_use(r, v); i++) {
        if (shape_equal(v->operands[i]->shape, v->shape) &&
            match_scaled_product(r, v->operands[i], scores)) {
            scores->bias = v->operands[1 - i];
            return true;
        }
    }
    return false;
}

/* Whether the views that make x repeat each head `group` times in a row. */
static bool repeats_heads(Graph *g, Value x, int64_t group)
{
    int heads = x->shape.rank - 3;
    Shape position = shape_with(x->shape, heads, dim(x->shape.dims[heads].constant / group));
    for (int i = 0; i < position.rank; i++)
        position.dims[i] = dim_index(g->symbols, "i", position.dims[i]);
    Dim member = dim_index(g->symbols, "member", dim(group));
    position.dims[heads] = dim_madd(position.dims[heads], dim(group), member);
    for (; primitive_class(x->primitive) == VIEW; x = x->operands[0])
        position = t_position_in_operand(x, position);
    return !dim_mentions(shape_linearize(x->shape, position), dim_as_symbol(member));
}

/*
 * A plain export of grouped-query attention repeats each key head for the query heads that share
 * it. Taking those as more rows of one head reads the cache once.
 */
static Value group_heads(Graph *g, Value v)
{
    const int64_t most_heads = 1024;
    int axis = v->shape.rank - 3;
    if (v->primitive != T_ATTENTION || axis < 0 || shape_is_empty(v->shape) ||
        shape_is_empty(v->operands[1]->shape) || !dim_is_constant(v->shape.dims[axis]))
        return v;
    Value query = v->operands[0], key = v->operands[1], value = v->operands[2];
    int64_t heads = v->shape.dims[axis].constant, group = heads > most_heads ? 1 : heads;
    while (group > 1 &&
           (heads % group || !repeats_heads(g, key, group) || !repeats_heads(g, value, group)))
        group--;
    if (group == 1)
        return v;
    Dim groups = dim(heads / group);
    Value bias = v->operand_count > 3 ? v->operands[3] : NULL;
    Value y = t_attention(g, t_group_heads(g, query, v->shape, groups, dim(group)),
                          t_slice_axis(g, key, axis, dim(0), groups, group),
                          t_slice_axis(g, value, axis, dim(0), groups, group),
                          bias ? t_group_heads(g, bias, v->shape, groups, dim(group)) : NULL,
                          v->attributes.zero_nan);
    return t_reshape(g, y, v->shape);
}

static Value raise_one(Rewriter *r, Value v)
{
    if (v->primitive != T_MATMUL || v->type != TYPE_F32)
        return v;
    Value weights = v->operands[0], value = v->operands[1];
    Value slice = match_slice(r, &weights);
    if (slice && !keeps_rows(r->g, slice))
        return v;
    bool zero_nan = match_zero_nan(r, weights, &weights);
    int uses_in_pattern = zero_nan ? 3 : 1;
    Scores scores;
    if (weights->primitive != T_SOFTMAX || use_count(r, weights) > uses_in_pattern ||
        !match_scores(r, weights->operands[0], &scores))
        return v;

    /* A matmul by a constant is faster as a plain GEMM, whose weights are packed beforehand. */
    Value query = scores.product->operands[0], key = scores.product->operands[1];
    if (key->is_known || value->is_known)
        return v;
    if (scores.scaled)
        query = scale_like(r->g, query, scores.scaled);
    /* PyTorch scales both sides. The key's scale moves to the query, which is far smaller with a KV
     * cache. */
    if (is_scaled(key)) {
        query = scale_like(r->g, query, key);
        key = key->operands[0];
    }
    /* Where open extents broadcast, the scores and the weights are read through slices. */
    Graph *g = r->g;
    int last = v->shape.rank - 1;
    query = slice_like(g, slice_like(g, query, scores.slice, last), slice, last);
    key = slice_like(g, slice_like(g, key, scores.slice, last - 1), slice, last - 1);
    Value bias = slice_like(g, scores.bias, slice, -1);
    return group_heads(g, t_attention(g, query, key, value, bias, zero_nan));
}

Graph *raise_attention(const Graph *g)
{
    return rewrite(g, raise_one);
}
