/* GELU and its relatives, with the bias or the gate that ONNX Runtime's optimizer fuses in. */
#include "frontend/ops/microsoft/compose.h"
#include "frontend/ops/nn/activation.h"

void lower_bias_gelu(Graph *g, OnnxNode *node)
{
    node->out[0] = t_unary(g, OP_GELU, with_bias(node, node->in[0], 1));
}

void lower_fast_gelu(Graph *g, OnnxNode *node)
{
    node->out[0] = gelu_by_tanh(g, with_bias(node, node->in[0], 1));
}

void lower_gemm_fast_gelu(Graph *g, OnnxNode *node)
{
    Value product = matrix_product(node, node->in[0], node->in[1]);
    node->out[0] = gelu_by_tanh(g, with_bias(node, product, 2));
}

void lower_quick_gelu(Graph *g, OnnxNode *node)
{
    node->out[0] = swish(g, node->in[0], onnx_float(node, "alpha", 1.702F));
}

/* GEGLU: the first half of the last axis, times the GELU of the second. */
void lower_bias_split_gelu(Graph *g, OnnxNode *node)
{
    Value x = with_bias(node, node->in[0], 1);
    if (onnx_failed(node))
        return;
    int last = x->shape.rank - 1;
    Dim half = whole_quotient(g, x->shape.dims[last], dim(2), "the last axis and its two halves");
    Value gate = t_unary(g, OP_GELU, t_slice_axis(g, x, last, half, half, 1));
    node->out[0] = t_mul(g, t_slice_axis(g, x, last, dim(0), half, 1), gate);
}

void lower_scaled_silu(Graph *g, OnnxNode *node)
{
    Value x = node->in[0], scale = onnx_input_scalar(node, 1, "scale");
    Value alpha = number_like(g, x, onnx_float(node, "alpha", 1));
    node->out[0] = swish(g, t_mul(g, x, scale ? t_cast(g, scale, x->type) : alpha), 1);
}

void lower_gated_add(Graph *g, OnnxNode *node)
{
    node->out[0] = t_add(g, node->in[0], t_mul(g, node->in[1], node->in[2]));
}

void lower_bias_add(Graph *g, OnnxNode *node)
{
    node->out[0] = t_add(g, with_bias(node, node->in[0], 1), node->in[2]);
}
