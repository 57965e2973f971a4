#include "frontend/ops/microsoft/compose.h"

#include "frontend/ops/nn/window.h"

#include <inttypes.h>

Value lowered_as(const OnnxNode *node, OperatorLowering lowering, const Value *inputs, int count)
{
    Value in[NODE_SLOTS] = {0}, out[NODE_SLOTS] = {0};
    for (int i = 0; i < count; i++)
        in[i] = inputs[i];
    OnnxNode inner = *node;
    inner.input_count = count;
    inner.output_count = node->output_count > 0;
    inner.in = in;
    inner.out = out;
    if (!onnx_failed(node))
        lowering(node->g, &inner);
    return onnx_failed(node) ? t_number(node->g, TYPE_F32, 0) : out[0];
}

Value lowered_in_layout(const OnnxNode *node, bool is_channels_last, OperatorLowering lowering,
                        const Value *inputs, int count)
{
    if (!is_channels_last)
        return lowered_as(node, lowering, inputs, count);
    Value in[NODE_SLOTS] = {channels_first(node->g, inputs[0])};
    for (int i = 1; i < count; i++)
        in[i] = inputs[i];
    return channels_last(node->g, lowered_as(node, lowering, in, count));
}

Value matrix_product(const OnnxNode *node, Value a, Value b)
{
    return lowered_as(node, lower_matmul, (Value[]){a, b}, 2);
}

Value with_bias(const OnnxNode *node, Value x, int input)
{
    Graph *g = node->g;
    Value bias = node->in[input];
    if (!bias || !onnx_check_rank(node, x, 1, MAX_RANK, "the tensor that takes the bias"))
        return x;
    t_require_equal(g, shape_count(bias->shape), shape_last(x->shape),
                    "the lengths of the bias and of the last axis");
    return t_add(g, x, t_cast(g, flattened(g, bias), x->type));
}

int64_t read_count(const OnnxNode *node, const char *name)
{
    enum { MAX_COUNT = 1 << 24 }; /* Products of counts cannot overflow. */
    int64_t count = onnx_int(node, name, 1);
    if (onnx_require(node, name) && (count < 1 || count > MAX_COUNT))
        t_fail(node->g, "attribute '%s' is %" PRId64 ", but must be from 1 to %d", name, count,
               MAX_COUNT);
    return onnx_failed(node) ? 1 : count;
}

void require_default(const OnnxNode *node, const char *name, int64_t value)
{
    int64_t given = onnx_int(node, name, value);
    if (given != value)
        t_fail(node->g,
               "attribute '%s' is %" PRId64 ", and only %" PRId64 " is supported; export the "
               "model for a CPU, without that option",
               name, given, value);
}
