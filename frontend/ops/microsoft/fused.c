/* Products, convolutions and pools with a transposition, an activation or a layout fused in. */
#include "frontend/ops/microsoft/compose.h"
#include "frontend/ops/nn/activation.h"
#include "frontend/ops/nn/window.h"

/* transBatch moves the first axis behind the other batch axes, and then trans swaps the last two.
 */
static Value read_transposed(const OnnxNode *node, int input, const char *trans, const char *batch)
{
    Value x = node->in[input];
    int last = x->shape.rank - 1;
    if (onnx_flag(node, batch, false) && onnx_check_rank(node, x, 3, MAX_RANK, "a batch"))
        x = t_move_axis(node->g, x, 0, last - 1);
    return onnx_flag(node, trans, false) && last > 0 ? t_move_axis(node->g, x, last, last - 1) : x;
}

void lower_fused_matmul(Graph *g, OnnxNode *node)
{
    Value a = read_transposed(node, 0, "transA", "transBatchA");
    Value b = read_transposed(node, 1, "transB", "transBatchB");
    if (onnx_check_float(node, a, "A"))
        node->out[0] = scaled(g, matrix_product(node, a, b), onnx_float(node, "alpha", 1));
}

static Activation read_activation(const OnnxNode *node)
{
    const char *name = onnx_string(node, "activation", "");
    return *name ? find_activation(node->g, "activation", name) : (Activation){0};
}

void lower_fused_gemm(Graph *g, OnnxNode *node)
{
    Activation f = read_activation(node);
    /* The second parameter is Selu's gamma, and every other activation's beta. */
    f.parameters[0] = onnx_float(node, "activation_alpha", f.parameters[0]);
    f.parameters[1] = onnx_float(node, "activation_beta", f.parameters[1]);
    f.parameters[1] = onnx_float(node, "activation_gamma", f.parameters[1]);
    onnx_ignore(node, "beta"); /* Without C, Gemm does not ask for it. */
    Value y = lowered_as(node, lower_gemm, node->in, node->input_count);
    node->out[0] = f.apply ? activate(g, f, y) : y;
}

/* activation(convolution + bias + Z) */
void lower_fused_conv(Graph *g, OnnxNode *node)
{
    Activation f = read_activation(node);
    Reals parameters = onnx_floats(node, "activation_params");
    if (f.parameter_count &&
        !onnx_check_length(node, parameters.count, f.parameter_count, "activation_params"))
        return;
    for (int i = 0; i < f.parameter_count; i++)
        f.parameters[i] = parameters.items[i];
    Value y = lowered_as(node, lower_conv, node->in, 3);
    if (node->in[3] && onnx_check_shape(node, node->in[3], y->shape, "input 'Z'"))
        y = t_add(g, y, node->in[3]);
    node->out[0] = f.apply ? activate(g, f, y) : y;
}

/* The filter is channels-last too: [output channels, window..., input channels]. */
void lower_nhwc_conv(Graph *g, OnnxNode *node)
{
    Value inputs[] = {node->in[0], channels_first(g, node->in[1]), node->in[2]};
    node->out[0] = lowered_in_layout(node, true, lower_conv, inputs, COUNT_OF(inputs));
}

void lower_nhwc_max_pool(Graph *g, OnnxNode *node)
{
    (void)g;
    node->out[0] = lowered_in_layout(node, true, lower_max_pool, node->in, 1);
}
