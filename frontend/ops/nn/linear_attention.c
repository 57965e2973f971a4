/* LinearAttention: a loop over the tokens, which carries a matrix for each head. */
#include "frontend/ops/nn/attention.h"
#include "ir/tensor/repeat.h"

/* The inputs of LinearAttention, each [batch, state heads, time, ...] or broadcasting to that. */
typedef struct Tokens {
    Value query; /* [batch, heads, time, group, key depth] */
    Value key, value, decay, rate;
} Tokens;

Value repeat_heads(Graph *g, Value x, Dim times)
{
    if (failed(g->diagnostic))
        return x;
    Shape shape = x->shape;
    x = t_broadcast(g, t_insert_axis(g, x, 2), shape_insert(shape, 2, times));
    return t_reshape(g, x, shape_with(shape, 1, dim_mul(shape.dims[1], times)));
}

/* [batch, heads, time, depth], from entries that each hold for several heads or elements. */
static Value spread_gate(const OnnxNode *node, Value x, Dim heads, Dim depth)
{
    Graph *g = node->g;
    if (!onnx_check_rank(node, x, 3, 3, "decay or beta"))
        return x;
    Dim times = whole_quotient(g, dim_mul(heads, depth), x->shape.dims[2],
                               "the width of the heads and what a gate covers");
    Shape shape = SHAPE(x->shape.dims[0], x->shape.dims[1], heads, depth);
    x = t_broadcast(g, t_insert_axis(g, x, 3), shape_insert(x->shape, 3, times));
    return t_move_axis(g, t_reshape(g, x, shape), 2, 1);
}

static bool read_tokens(const OnnxNode *node, Value query, Value key, Value value, Tokens *tokens)
{
    enum { GATED_DELTA, GATED, DELTA, LINEAR };
    static const char *const rules[] = {"gated_delta", "gated", "delta", "linear", NULL};
    Graph *g = node->g;
    int rule = onnx_choice(node, "update_rule", rules);
    if (!node->in[4] != (rule == DELTA || rule == LINEAR) ||
        !node->in[5] != (rule == GATED || rule == LINEAR))
        t_fail(g,
               "the rule '%s' takes 'decay' only if it is gated, and 'beta' only if it is a delta "
               "rule, and then needs them",
               rules[rule]);
    tokens->value = value;
    if (onnx_failed(node))
        return false;
    Dim heads = tokens->value->shape.dims[1];
    Dim copies = whole_quotient(g, heads, key->shape.dims[1],
                                "the numbers of value heads and of those in whole groups");
    Dim group = whole_quotient(g, query->shape.dims[1], key->shape.dims[1],
                               "the numbers of query heads and of those in whole groups");
    query = t_mul(g, query, read_nonzero_scale(node, query));
    if (!onnx_check_shape(node, query, shape_with(key->shape, 1, query->shape.dims[1]),
                          "the query") ||
        !onnx_check_shape(node, key,
                          shape_with(shape_with(tokens->value->shape, 1, key->shape.dims[1]), 3,
                                     key->shape.dims[3]),
                          "the key"))
        return false;
    query = t_reshape(g, query, shape_insert(key->shape, 2, group));
    tokens->query = repeat_heads(g, t_move_axis(g, query, 2, 3), copies);
    tokens->key = repeat_heads(g, key, copies);
    if (node->in[4])
        tokens->decay =
            spread_gate(node, t_unary(g, OP_EXP, node->in[4]), heads, key->shape.dims[3]);
    if (node->in[5])
        tokens->rate = spread_gate(node, node->in[5], heads, dim(1));
    return !onnx_failed(node);
}

static Value current(Repeat *time, Value x)
{
    return t_pick(time->body, repeat_use(time, x), 2, time->trip);
}

/* state = decay * state + key' * rate * (value - key * decay * state) */
static Value next_state(Repeat *time, const Tokens *tokens, Value state)
{
    Graph *g = time->body;
    Value key = current(time, tokens->key);
    Value update = t_insert_axis(g, current(time, tokens->value), 2);
    if (tokens->decay)
        state = t_mul(g, state, t_insert_axis(g, current(time, tokens->decay), 3));
    if (tokens->rate) {
        update = t_sub(g, update, t_matmul(g, t_insert_axis(g, key, 2), state));
        update = t_mul(g, update, t_insert_axis(g, current(time, tokens->rate), 2));
    }
    return t_add(g, state, t_mul(g, t_insert_axis(g, key, 3), update));
}

void attend_linearly(OnnxNode *node, Value query, Value key, Value value)
{
    Graph *g = node->g;
    Tokens tokens = {0};
    if (!read_tokens(node, query, key, value, &tokens))
        return;
    Shape values = tokens.value->shape,
          shape = shape_with(values, 2, shape_last(tokens.key->shape));
    Value past = node->in[3];
    if (past && !onnx_check_shape(node, past, shape, "the past state"))
        return;
    Type state_type = (past ? past : node->in[0])->type;

    Repeat time = repeat_begin(g, values.dims[2]);
    Value state = past ? t_cast(g, past, tokens.key->type) : number_like(g, tokens.key, 0);
    state = next_state(&time, &tokens, repeat_carry(&time, t_broadcast(g, state, shape)));
    Value results[] = {state, t_matmul(time.body, current(&time, tokens.query), state),
                       t_cast(time.body, state, state_type)};
    repeat_end(&time, results, onnx_wants(node, 2) ? 3 : 2);
    if (onnx_failed(node))
        return;
    Value y = t_move_axis(g, results[1], 0, 1);
    Dim width = shape_count(shape_part(results[1]->shape, 2, results[1]->shape.rank));
    node->out[0] = t_reshape(g, y, SHAPE(values.dims[0], values.dims[2], width));
    node->out[1] = t_cast(g, results[0], state_type);
    if (onnx_wants(node, 2))
        node->out[2] = t_move_axis(g, results[2], 0, 1);
}

void lower_linear_attention(Graph *g, OnnxNode *node)
{
    (void)g;
    const char *value_heads = onnx_int(node, "v_num_heads", 0) ? "v_num_heads" : "kv_num_heads";
    Value query = split_heads(node, node->in[0], read_head_count(node, "q_num_heads"));
    Value key = split_heads(node, node->in[1], read_head_count(node, "kv_num_heads"));
    Value value = split_heads(node, node->in[2], read_head_count(node, value_heads));
    attend_linearly(node, query, key, value);
}
