/*
 * The QLinear operators that ONNX Runtime's static quantizer adds. But for the convolution, each is
 * a float operator between DequantizeLinear and its inverse.
 */
#include "frontend/ops/microsoft/compose.h"
#include "frontend/ops/nn/quantize.h"

void lower_qlinear_conv_in_layout(Graph *g, OnnxNode *node)
{
    (void)g;
    node->out[0] = lowered_in_layout(node, onnx_flag(node, "channels_last", false),
                                     lower_qlinear_conv, node->in, node->input_count);
}

/* The tensor at `input`, whose scale and zero point follow it. */
static Value read_real(const OnnxNode *node, int input)
{
    Value x = node->in[input];
    if (!x)
        return t_fail(node->g, "input %d, a quantized tensor, is missing", input);
    Steps steps = read_steps(node, input + 1, x->type);
    return t_dequantize(node->g, steps.scale, x, steps.zero);
}

static void write_real(OnnxNode *node, Value y, int scale, Value like)
{
    if (onnx_failed(node))
        return;
    Steps steps = read_steps(node, scale, like->type);
    node->out[0] = t_quantize(node->g, t_div(node->g, y, steps.scale), steps.zero);
}

static void lower_between(OnnxNode *node, OperatorLowering lowering)
{
    Value x = read_real(node, 0);
    bool is_last = onnx_flag(node, "channels_last", false);
    write_real(node, lowered_in_layout(node, is_last, lowering, &x, 1), 3, node->in[0]);
}

void lower_qlinear_average_pool(Graph *g, OnnxNode *node)
{
    (void)g;
    lower_between(node, lower_average_pool);
}

void lower_qlinear_global_average_pool(Graph *g, OnnxNode *node)
{
    (void)g;
    lower_between(node, lower_global_average_pool);
}

void lower_qlinear_leaky_relu(Graph *g, OnnxNode *node)
{
    (void)g;
    lower_between(node, lower_leaky_relu);
}

void lower_qlinear_softmax(Graph *g, OnnxNode *node)
{
    (void)g;
    /* Whatever opset the node names, its default axis is the last, as in Softmax from 13. */
    int opset = (int)onnx_int(node, "opset", node->opset);
    OnnxNode softmax = *node;
    softmax.opset = onnx_has(node, "axis") ? opset : 13;
    lower_between(&softmax, lower_softmax);
}

void lower_qlinear_reduce_mean(Graph *g, OnnxNode *node)
{
    (void)g;
    lower_between(node, lower_reduce_mean);
}

void lower_qlinear_unary(Graph *g, OnnxNode *node)
{
    write_real(node, t_unary(g, node->op, read_real(node, 0)), 3, node->in[0]);
}

void lower_qlinear_binary(Graph *g, OnnxNode *node)
{
    Value a = read_real(node, 0);
    write_real(node, t_binary(g, node->op, a, read_real(node, 3)), 6, node->in[0]);
}

void lower_qlinear_where(Graph *g, OnnxNode *node)
{
    Value x = read_real(node, 1);
    write_real(node, t_select(g, node->in[0], x, read_real(node, 4)), 7, node->in[1]);
}

/* The output's scale and zero point come first, and then three inputs per part. */
void lower_qlinear_concat(Graph *g, OnnxNode *node)
{
    Values parts = {0};
    for (int input = 2; input < node->input_count; input += 3)
        LIST_PUSH(g->arena, &parts, read_real(node, input));
    if (!onnx_require(node, "axis") || !parts.count)
        return;
    int axis = onnx_axis(node, "axis", 0, parts.items[0]->shape.rank);
    write_real(node, t_concat(g, parts.items, parts.count, axis), 0, node->in[2]);
}
