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
    return t_attention(g, query, key, value, slice_like(g, scores.bias, slice, -1), zero_nan);
}

Graph *raise_attention(const Graph *g)
{
    return rewrite(g, raise_one);
}
