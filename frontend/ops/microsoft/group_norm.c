/* GroupNorm and SkipGroupNorm, which ONNX Runtime's optimizer writes into diffusion models. */
#include "frontend/ops/microsoft/compose.h"
#include "frontend/ops/nn/activation.h"
#include "frontend/ops/nn/normalization.h"
#include "frontend/ops/nn/window.h"

static bool is_channels_last(const OnnxNode *node)
{
    return onnx_flag(node, "channels_last", true);
}

static Value from_node_layout(const OnnxNode *node, Value x)
{
    return is_channels_last(node) ? channels_first(node->g, x) : x;
}

static Value to_node_layout(const OnnxNode *node, Value x)
{
    return is_channels_last(node) ? channels_last(node->g, x) : x;
}

/* x is channels-first. */
static Value normalize_and_activate(const OnnxNode *node, Value x)
{
    int64_t groups = read_count(node, "groups");
    bool has_swish = onnx_int(node, "activation", 0) == 1;
    if (!has_swish)
        require_default(node, "activation", 0);
    if (!onnx_check_float(node, x, "the input"))
        return x;
    Value y = normalize_groups(node, x, groups, true);
    return to_node_layout(node, has_swish ? swish(node->g, y, 1) : y);
}

void lower_group_norm(Graph *g, OnnxNode *node)
{
    (void)g;
    if (check_image(node, node->in[0]))
        node->out[0] = normalize_and_activate(node, from_node_layout(node, node->in[0]));
}

/* The skip is an image, or has a number for each of the batch and the channels. */
void lower_skip_group_norm(Graph *g, OnnxNode *node)
{
    Value x = node->in[0], skip = node->in[3];
    int rank = x->shape.rank;
    if (!check_image(node, x))
        return;
    if (skip->shape.rank == 2)
        skip = t_reshape(g, skip, shape_join(skip->shape, shape_filled(rank - 2, dim(1))));
    else if (onnx_check_rank(node, skip, rank, rank, "the skip"))
        skip = from_node_layout(node, skip);
    x = channels_last(g, from_node_layout(node, x));
    Value sum = channels_first(g, with_bias(node, t_add(g, x, channels_last(g, skip)), 4));
    node->out[0] = normalize_and_activate(node, sum);
    node->out[1] = to_node_layout(node, sum);
}
