/* The layers of gated DeltaNet and Mamba 2, as ONNX Runtime has them. */
#include "frontend/ops/microsoft/compose.h"
#include "frontend/ops/microsoft/transformer.h"
#include "frontend/ops/nn/normalization.h"

/* kv_num_heads counts the states and the values. Queries and keys may have fewer heads. */
void lower_shared_linear_attention(Graph *g, OnnxNode *node)
{
    static const char whole_groups[] = "the numbers of states and of those in whole groups";
    require_default(node, "state_window", 0);
    onnx_ignore(node, "chunk_size");
    Dim queries = read_head_count(node, "q_num_heads"),
        states = read_head_count(node, "kv_num_heads");
    Value query = split_heads(node, node->in[0], queries);
    Dim keys = dim_div(shape_last(node->in[1]->shape), shape_last(query->shape));
    Value key = split_heads(node, node->in[1], keys);
    key = repeat_heads(g, key, whole_quotient(g, states, keys, whole_groups));
    if (queries.constant < states.constant)
        query = repeat_heads(g, query, whole_quotient(g, states, queries, whole_groups));
    attend_linearly(node, query, key, split_heads(node, node->in[2], states));
}

/* decay = decay_scale * softplus(a + dt_bias), and beta = sigmoid(b) */
void lower_linear_attention_gate(Graph *g, OnnxNode *node)
{
    Value a = node->in[0], b = node->in[3];
    Shape heads = SHAPE(shape_last(a->shape));
    Value bias = with_shape(node, node->in[1], heads, "dt_bias");
    Value scale = with_shape(node, node->in[2], heads, "decay_scale");
    Value step = softplus(g, t_add(g, t_cast(g, a, bias->type), bias));
    node->out[0] = t_cast(g, t_mul(g, step, scale), a->type);
    if (b)
        node->out[1] = t_unary(g, OP_SIGMOID, b);
}

/* Normalizes each run of as many elements as the scale has, and multiplies by the gate. */
void lower_gated_rms_norm(Graph *g, OnnxNode *node)
{
    enum { SILU, SWISH, SIGMOID };
    static const char *const activations[] = {"silu", "swish", "sigmoid", NULL};
    Value x = node->in[0], scale = node->in[1];
    Value gate = with_shape(node, node->in[2], x->shape, "the gate");
    if (!onnx_check_float(node, x, "the input") ||
        !onnx_check_rank(node, x, 1, MAX_RANK - 1, "the input") ||
        !onnx_check_rank(node, scale, 1, 1, "the scale"))
        return;
    int rank = x->shape.rank;
    Dim depth = scale->shape.dims[0];
    Dim heads = whole_quotient(g, shape_last(x->shape), depth, "the input's width and its heads'");
    Value split =
        t_reshape(g, x, shape_join(shape_part(x->shape, 0, rank - 1), SHAPE(heads, depth)));
    LayerNorm norm = {scale, .epsilon = onnx_float(node, "epsilon", 1e-5F), .axis = rank};
    Value y = t_reshape(g, normalize_layer(node, split, &norm).output, x->shape);
    Value factor = t_unary(g, OP_SIGMOID, gate);
    if (onnx_choice(node, "activation", activations) != SIGMOID)
        factor = t_mul(g, gate, factor);
    node->out[0] = t_mul(g, y, factor);
}
