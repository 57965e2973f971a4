/*
 * Softmax attention. It is spelled out in the form that passes/attention.c raises to one primitive,
 * wherever nothing else needs the scores.
 */
#include "frontend/ops/nn/attention.h"

#include <inttypes.h>
#include <math.h>

Dim read_head_count(const OnnxNode *node, const char *attribute)
{
    int64_t heads = onnx_int(node, attribute, 0);
    if (heads >= 1 && heads <= DIM_LIMIT)
        return dim(heads);
    t_fail(node->g, "attribute '%s' must give the number of heads", attribute);
    return dim(1);
}

Value split_heads(const OnnxNode *node, Value x, Dim heads)
{
    Graph *g = node->g;
    if (!onnx_check_rank(node, x, 3, 3, "an input with packed heads"))
        return x;
    Dim depth =
        whole_quotient(g, x->shape.dims[2], heads, "the widths of an input and of its heads");
    return t_move_axis(g, t_reshape(g, x, SHAPE(x->shape.dims[0], x->shape.dims[1], heads, depth)),
                       2, 1);
}

Value join_heads(Graph *g, Value x)
{
    const Dim *extents = x->shape.dims;
    return t_reshape(g, t_move_axis(g, x, 1, 2),
                     SHAPE(extents[0], extents[2], dim_mul(extents[1], extents[3])));
}

static Value default_scale(Graph *g, Value query)
{
    Value depth = dim_like(g, query, shape_last(query->shape));
    return t_div(g, number_like(g, query, 1), t_unary(g, OP_SQRT, depth));
}

static Value read_scale(const OnnxNode *node, Value query)
{
    return onnx_has(node, "scale") ? number_like(node->g, query, onnx_float(node, "scale", 1))
                                   : default_scale(node->g, query);
}

Value read_nonzero_scale(const OnnxNode *node, Value query)
{
    return onnx_float(node, "scale", 0) == 0 ? default_scale(node->g, query)
                                             : read_scale(node, query);
}

bool check_attention(const OnnxNode *node, const Attention *a)
{
    return onnx_check_rank(node, a->query, 4, 4, "the query") &&
           onnx_check_rank(node, a->key, 4, 4, "the key") &&
           onnx_check_rank(node, a->value, 4, 4, "the value") &&
           onnx_check_float(node, a->query, "the query");
}

Shape shape_of_scores(const Attention *a)
{
    return shape_with(a->query->shape, 3, a->key->shape.dims[2]);
}

/* Grouped-query attention: the query heads that share a key head become more rows of one head. */
typedef struct Heads {
    Value query, key, value;
    Shape scores;  /* As ONNX has them: [batch, query heads, queries, keys] */
    Shape grouped; /* [batch, key heads, group * queries, keys] */
    Dim group;
} Heads;

static Heads group_heads(Graph *g, const Attention *a)
{
    Dim shared = a->key->shape.dims[1];
    Heads heads = {.scores = shape_of_scores(a)};
    heads.group = whole_quotient(g, heads.scores.dims[1], shared,
                                 "the numbers of query heads and of those in whole groups");
    heads.grouped = shape_with(heads.scores, 1, shared);
    heads.grouped.dims[2] = dim_mul(heads.group, heads.scores.dims[2]);
    heads.query = t_reshape(g, t_mul(g, a->query, a->scale),
                            shape_with(heads.grouped, 3, shape_last(a->query->shape)));
    heads.key = t_move_axis(g, a->key, 2, 3);
    heads.value = t_cast(g, a->value, a->query->type);
    return heads;
}

/* Reshapes x, which broadcasts to ONNX's scores, so that it broadcasts to the grouped scores. */
static Value regrouped(Graph *g, const Heads *heads, Value x)
{
    return t_group_heads(g, x, heads->scores, heads->grouped.dims[1], heads->group);
}

static Value ungrouped(Graph *g, const Heads *heads, Value x)
{
    return failed(g->diagnostic)
               ? x
               : t_reshape(g, x, shape_with(heads->scores, 3, shape_last(x->shape)));
}

/* Each head's sink joins the softmax as one more score, whose weight is then dropped. */
static Value softmax_with_sinks(Graph *g, const Heads *heads, Value scores, Value sinks)
{
    Value column = t_broadcast(g, regrouped(g, heads, t_cast(g, sinks, scores->type)),
                               shape_with(heads->grouped, 3, dim(1)));
    Value weights = t_softmax(g, t_concat(g, (Value[]){scores, column}, 2, 3));
    return t_slice_axis(g, weights, 3, dim(0), heads->grouped.dims[3], 1);
}

Attended attend(const OnnxNode *node, const Attention *a)
{
    Graph *g = node->g;
    Heads heads = group_heads(g, a);
    Value product = t_matmul(g, heads.query, heads.key), capped = product;
    if (a->cap > 0)
        capped = scaled(g, t_unary(g, OP_TANH, scaled(g, product, 1 / a->cap)), a->cap);
    Value biased = a->bias ? t_add(g, capped, regrouped(g, &heads, a->bias)) : capped;
    Value scores = onnx_in_precision(node, "softmax_precision", biased);
    Value weights =
        a->sinks ? softmax_with_sinks(g, &heads, scores, a->sinks) : t_softmax(g, scores);
    weights = t_cast(g, weights, heads.query->type);

    Attended result = {ungrouped(g, &heads, t_matmul(g, weights, heads.value)),
                       {product, capped, biased, weights}};
    for (int stage = 0; stage < SCORE_STAGES; stage++)
        result.scores[stage] = ungrouped(g, &heads, result.scores[stage]);
    return result;
}

/* ONNX's Attention. */

static Value both(Graph *g, Value x, Value y)
{
    return t_binary(g, OP_AND, x, y);
}

/* Which keys the causal rule, the window and the lengths let each query see. */
static Value visible_keys(const OnnxNode *node, Shape scores)
{
    Graph *g = node->g;
    int64_t left = onnx_int(node, "left_window_size", -1),
            right = onnx_int(node, "right_window_size", -1);
    if (left < -1 || right < -1)
        t_fail(g, "the size of a window must be -1 or more");
    right = onnx_flag(node, "is_causal", false) ? 0 : right;
    Value keys = positions_along(g, scores, 3), visible = t_number(g, TYPE_BOOL, 1);
    Value offset = t_dim(g, node->in[4] ? node->in[4]->shape.dims[2] : dim(0));
    if (node->in[6]) {
        Value lengths =
            t_reshape(g, node->in[6], shape_with(shape_filled(4, dim(1)), 0, scores.dims[0]));
        visible = t_binary(g, OP_LESS, keys, lengths);
        offset = t_sub(g, lengths, t_dim(g, scores.dims[2]));
    }
    Value ahead = t_sub(g, keys, t_add(g, positions_along(g, scores, 2), offset));
    if (left >= 0)
        visible = both(g, visible, t_binary(g, OP_LESS_EQUAL, t_dim(g, dim(-left)), ahead));
    if (right >= 0)
        visible = both(g, visible, t_binary(g, OP_LESS_EQUAL, ahead, t_dim(g, dim(right))));
    return visible;
}

/* From opset 24 a short mask hides the keys beyond its end. Before that it can only broadcast. */
static Value cover_keys(const OnnxNode *node, Value bias, Dim keys, Value hidden)
{
    Graph *g = node->g;
    Dim length = shape_last(bias->shape);
    if (node->opset < 24)
        return t_broadcast(g, bias, shape_with(bias->shape, bias->shape.rank - 1, keys));
    t_require_at_most(g, length, keys, "the length of the mask");
    Shape none = shape_filled(bias->shape.rank, dim(0));
    return t_pad(g, bias, none, shape_with(none, none.rank - 1, dim_sub(keys, length)), hidden);
}

/* What is added to the scores, or NULL. */
static Value attention_bias(const OnnxNode *node, const Attention *a)
{
    Graph *g = node->g;
    Shape scores = shape_of_scores(a);
    Value mask = node->in[3], visible = visible_keys(node, scores);
    Value bias = number_like(g, a->query, 0), hidden = number_like(g, bias, -INFINITY);
    if (!mask)
        return t_is_number(visible, 1) ? NULL : t_select(g, visible, bias, hidden);
    bias = mask->type == TYPE_BOOL ? t_select(g, mask, bias, hidden) : t_cast(g, mask, bias->type);
    if (!onnx_check_rank(node, bias, 1, 4, "the mask"))
        return NULL;
    return t_select(g, visible, cover_keys(node, bias, scores.dims[3], hidden), hidden);
}

/* Whether each row of the bias hides every key. A causal rule alone always leaves the first. */
static Value is_blind(const OnnxNode *node, Value bias)
{
    Graph *g = node->g;
    if (!bias || !(node->in[3] || node->in[6] || onnx_int(node, "left_window_size", -1) >= 0))
        return t_number(g, TYPE_BOOL, 0);
    Value best = t_reduce(g, OP_MAX, t_with_rank(g, bias, 4), axis_range(3, 4));
    return t_binary(g, OP_EQUAL, best, number_like(g, best, -INFINITY));
}

static Value after_past(const OnnxNode *node, int input, Value x)
{
    Value past = node->in[input];
    return past ? t_concat(node->g, (Value[]){past, x}, 2, 2) : x;
}

void lower_attention(Graph *g, OnnxNode *node)
{
    Value query = node->in[0], key = node->in[1], value = node->in[2];
    bool is_packed = query->shape.rank == 3;
    if (is_packed) {
        query = split_heads(node, query, read_head_count(node, "q_num_heads"));
        key = split_heads(node, key, read_head_count(node, "kv_num_heads"));
        value = split_heads(node, value, read_head_count(node, "kv_num_heads"));
    }
    if (!node->in[4] != !node->in[5] || (node->in[4] && node->in[6]))
        t_fail(g, "past_key and past_value must come together, and without nonpad_kv_seqlen");
    node->out[1] = key = after_past(node, 4, key);
    node->out[2] = value = after_past(node, 5, value);
    Attention a = {query, key, value, read_scale(node, query),
                   .cap = onnx_float(node, "softcap", 0)};
    if (!check_attention(node, &a))
        return;

    a.bias = attention_bias(node, &a);
    Attended result = attend(node, &a);
    Value blind = is_blind(node, a.bias), zero = number_like(g, query, 0);
    Value y = t_select(g, blind, zero, result.output);
    node->out[0] = is_packed ? join_heads(g, y) : y;

    int64_t stage = onnx_int(node, "qk_matmul_output_mode", 0);
    if (stage < 0 || stage >= SCORE_STAGES) {
        t_fail(g, "attribute 'qk_matmul_output_mode' is %" PRId64 ", but must be from 0 to 3",
               stage);
        return;
    }
    Value shown = result.scores[stage];
    node->out[3] = stage == SCORES_SOFTMAX ? t_select(g, blind, zero, shown) : shown;
}

/* FlexAttention. */

/* The scores or weights after the subgraph of this name, if there is one. */
static Value modified(OnnxNode *node, const Heads *heads, const char *name, Value x)
{
    Graph *g = node->g;
    if (!onnx_has(node, name))
        return x;
    Type precision = onnx_type(node, "softmax_precision", computed_type(x->type));
    Value given = t_cast(g, ungrouped(g, heads, x), precision);
    Value result = onnx_apply_graph(node, name, given);
    return t_cast(g, t_reshape(g, result, heads->grouped), x->type);
}

void lower_flex_attention(Graph *g, OnnxNode *node)
{
    Attention a = {node->in[0], node->in[1], node->in[2], read_scale(node, node->in[0])};
    if (!check_attention(node, &a))
        return;
    Heads heads = group_heads(g, &a);
    Value scores =
        onnx_in_precision(node, "softmax_precision", t_matmul(g, heads.query, heads.key));
    scores = modified(node, &heads, "score_mod", scores);
    Value weights = modified(node, &heads, "prob_mod", t_softmax(g, scores));
    Value y = t_matmul(g, t_cast(g, weights, heads.value->type), heads.value);
    node->out[0] = ungrouped(g, &heads, y);
}
