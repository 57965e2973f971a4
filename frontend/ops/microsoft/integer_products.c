/* Matrix products of 8-bit integers, with their scales and bias built in. */
#include "frontend/ops/microsoft/compose.h"
#include "frontend/ops/nn/quantize.h"
#include "ir/tensor/sums.h"

static Factor read_gemm_factor(const OnnxNode *node, int input, const char *name, const char *flag)
{
    Factor factor = read_factor(node, input);
    if (onnx_check_rank(node, factor.integers, 2, 2, name) && onnx_flag(node, flag, false))
        factor.integers = t_move_axis(node->g, factor.integers, 0, 1);
    return factor;
}

/* The bias has the accumulator's scale. Without an output scale, the result is f32. */
void lower_qgemm(Graph *g, OnnxNode *node)
{
    Factor a = read_gemm_factor(node, 0, "A", "transA");
    IntegerProduct product = multiply_factors(node, a, read_gemm_factor(node, 3, "B", "transB"));
    Value sum = t_sum_as_real(g, product.sum, node->in[6]);
    Value scale = scaled(g, product.scale, onnx_float(node, "alpha", 1));
    node->out[0] =
        node->in[7] ? requantize(node, sum, scale, 7, a.integers->type) : t_mul(g, sum, scale);
}

/* The product in floats of this type, plus the bias at `input`. */
static Value real_product(const OnnxNode *node, Factor a, Factor b, Type type, int input)
{
    Graph *g = node->g;
    IntegerProduct product = multiply_factors(node, a, b);
    Value y = t_cast(g, t_mul(g, t_sum_as_real(g, product.sum, NULL), product.scale), type);
    return without_axes(g, with_bias(node, y, input), product.added_axes);
}

/* Both scales broadcast to the result, so even a vector for A has a number for each column. */
void lower_matmul_integer_to_float(Graph *g, OnnxNode *node)
{
    Value left = node->in[0], right = node->in[1];
    Value scale = t_mul(g, read_scale(node, 2), read_scale(node, 3));
    Factor a = {left, {t_number(g, TYPE_F32, 1), zero_or_default(node, 4, left->type)}};
    Factor b = {right, {scale, zero_or_default(node, 5, right->type)}};
    if (onnx_check_float(node, node->in[2], "the scale"))
        node->out[0] = real_product(node, a, b, node->in[2]->type, 6);
}

void lower_dynamic_quantize_matmul(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    if (!onnx_check_float(node, x, "A"))
        return;
    Factor a = quantized_dynamically(g, x);
    node->out[0] = real_product(node, a, read_factor(node, 1), x->type, 4);
}

void lower_matmul_integer_16(Graph *g, OnnxNode *node)
{
    Value a = node->in[0], b = node->in[1];
    Type type = a->type == TYPE_U16 && b->type == TYPE_U16 ? TYPE_U32 : TYPE_I32;
    node->out[0] = matrix_product(node, t_cast(g, a, type), t_cast(g, b, type));
}
