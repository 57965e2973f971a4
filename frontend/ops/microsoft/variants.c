/* Standard operators in the forms that they had in ONNX Runtime first, and CDist. */
#include "frontend/ops/microsoft/compose.h"

void lower_range_with_default(Graph *g, OnnxNode *node)
{
    Value start = node->in[0];
    Value inputs[] = {start, node->in[1], node->in[2] ? node->in[2] : number_like(g, start, 1)};
    node->out[0] = lowered_as(node, lower_range, inputs, COUNT_OF(inputs));
}

void lower_causal_conv_variant(Graph *g, OnnxNode *node)
{
    static const char *const unused[] = {"channels_last", "input_channel_offset",  "input_channels",
                                         "state_length",  "state_update_capacity", "state_window"};
    for (int i = 0; i < COUNT_OF(unused); i++)
        require_default(node, unused[i], 0);
    require_default(node, "ndim", 1);
    require_default(node, "state_channels_last", -1);
    lower_causal_conv(g, node);
}

static Value squared_lengths(Graph *g, Value x, int axis)
{
    return t_reduce(g, OP_ADD, t_mul(g, x, x), axis_range(axis, axis + 1));
}

/*
 * The distance from each row of A to each row of B. As |a|^2 - 2 a.b + |b|^2 its square is one
 * GEMM, though rounding can then take it below zero.
 */
void lower_cdist(Graph *g, OnnxNode *node)
{
    static const char *const metrics[] = {"sqeuclidean", "euclidean", NULL};
    Value a = node->in[0], b = node->in[1];
    if (!onnx_check_float(node, a, "A") || !onnx_check_rank(node, a, 2, 2, "A") ||
        !onnx_check_rank(node, b, 2, 2, "B"))
        return;
    b = t_move_axis(g, b, 0, 1);
    Value y = t_add(g, scaled(g, t_matmul(g, a, b), -2), squared_lengths(g, a, 1));
    y = t_binary(g, OP_MAX, t_add(g, y, squared_lengths(g, b, 0)), number_like(g, y, 0));
    node->out[0] = onnx_choice(node, "metric", metrics) ? t_unary(g, OP_SQRT, y) : y;
}
