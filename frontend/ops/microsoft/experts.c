/*
 * MoE and QMoE: a mixture of experts. Each token goes through the k feed-forward networks that its
 * router scores highest, and only through those:
 *
 *     y = sum over the chosen experts of weight * fc2(activation(fc1(x), fc3(x)))
 */
#include "frontend/ops/math/grouped.h"
#include "frontend/ops/microsoft/blocks.h"
#include "frontend/ops/microsoft/compose.h"
#include "frontend/ops/nn/activation.h"
#include "frontend/ops/nn/quantize.h"
#include "ir/tensor/sort.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>

enum { IN_X, IN_ROUTER, IN_LAYERS, IN_ZEROS = 11, IN_ROUTER_WEIGHTS = 14 };
enum { FC1, FC2, FC3, LAYER_COUNT };

/* The inputs of one linear layer of every expert. Any may be NULL. */
typedef struct Linear {
    Value weights, scales, bias, zeros;
    Type packed; /* With scales: the type of the weights that share a byte */
} Linear;

typedef struct Mixture {
    const OnnxNode *node;
    Linear layers[LAYER_COUNT];
    int64_t block_size; /* 0 if a column has one scale */
    Dim experts;
    Tiles tiles;
} Mixture;

/* The layers. */

/* Each tile's own part of v[experts, ...]. */
static Value of_tiles(const Mixture *m, Value v)
{
    return t_gather(m->node->g, v, m->tiles.groups, 0);
}

/* As [experts, length, columns]. Older files declare that shape, but all hold its transpose. */
static Value read_matrices(const Mixture *m, Value v, Dim length)
{
    Graph *g = m->node->g;
    Dim columns =
        whole_quotient(g, shape_count(v->shape), dim_max(dim_mul(m->experts, length), dim(1)),
                       "the sizes of the experts' weights and of their input");
    return t_move_axis(g, t_reshape(g, v, SHAPE(m->experts, columns, length)), 1, 2);
}

/* Without blocks they are packed along the columns, and with blocks along those. */
static Value read_zero_points(const Mixture *m, const Linear *layer, Shape shape)
{
    const OnnxNode *node = m->node;
    Graph *g = node->g;
    Value zeros = layer->zeros;
    if (!zeros)
        return middle_of(g, layer->packed);
    int rank = layer->scales->shape.rank;
    if (!onnx_check_rank(node, zeros, rank, rank, "the zero points"))
        return zeros;
    zeros = unpacked(node, zeros, rank - 1, layer->packed, shape.dims[rank == 2 ? 2 : 1]);
    zeros = rank == 2 ? t_insert_axis(g, zeros, 1) : t_move_axis(g, zeros, 1, 2);
    return onnx_check_shape(node, zeros, shape, "the zero points") ? of_tiles(m, zeros) : zeros;
}

/* Each tile's matrix, dequantized only after it is chosen. */
static Value quantized_matrices(const Mixture *m, const Linear *layer, Dim depth)
{
    const OnnxNode *node = m->node;
    Graph *g = node->g;
    if (!dim_is_constant(depth) || depth.constant == 0)
        return t_fail(g, "the experts' width must be fixed and positive");
    Dim bytes = dim_ceil_div(depth, dim(CHAR_BIT / type_bits(layer->packed)));
    Value weights =
        unpacked(node, read_matrices(m, layer->weights, bytes), 1, layer->packed, depth);
    if (!onnx_check_rank(node, layer->scales, 2, 3, "the scales"))
        return weights;
    int64_t size = layer->scales->shape.rank == 3 && m->block_size ? m->block_size : depth.constant;
    Shape blocks = shape_with(weights->shape, 1, dim_ceil_div(depth, dim(size)));
    Value scales = read_matrices(m, layer->scales, blocks.dims[1]);
    if (!onnx_check_shape(node, scales, blocks, "the scales"))
        return weights;
    Steps steps = {of_tiles(m, scales), read_zero_points(m, layer, blocks)};
    return dequantized_in_blocks(node, of_tiles(m, weights), steps, 1, size);
}

/* x is [tiles, height, features]. */
static Value apply_layer(const Mixture *m, int number, Value x)
{
    Graph *g = m->node->g;
    const Linear *layer = &m->layers[number];
    if (onnx_failed(m->node))
        return x;
    Dim depth = shape_last(x->shape);
    Value matrices = layer->scales ? t_cast(g, quantized_matrices(m, layer, depth), x->type)
                                   : of_tiles(m, read_matrices(m, layer->weights, depth));
    Value y = t_matmul(g, x, matrices);
    if (!layer->bias ||
        !onnx_check_shape(m->node, layer->bias, SHAPE(m->experts, shape_last(y->shape)), "a bias"))
        return y;
    return t_add(g, y, t_insert_axis(g, of_tiles(m, layer->bias), 1));
}

/* The activations. */

typedef enum ExpertActivation { RELU, GELU, SILU, IDENTITY, RELU2, SWIGLU, GEGLU } ExpertActivation;

/* One product may give both the gate and the linear half: interleaved, or one after the other. */
static void split_fused(const OnnxNode *node, Value both, Value *gate, Value *linear)
{
    Graph *g = node->g;
    int64_t fusion = onnx_int(node, "swiglu_fusion", 0);
    if (fusion != 1 && fusion != 2)
        t_fail(g, "without FC3, attribute 'swiglu_fusion' must be 1 or 2, not %" PRId64, fusion);
    Dim half = whole_quotient(g, shape_last(both->shape), dim(2), "FC1's width and its two halves");
    *gate = t_slice_axis(g, both, 2, dim(0), half, fusion == 1 ? 2 : 1);
    *linear = t_slice_axis(g, both, 2, fusion == 1 ? dim(1) : half, half, fusion == 1 ? 2 : 1);
}

/* swish(min(gate, limit)) * (clamp(linear, -limit, limit) + beta) */
static Value clamped_swiglu(const OnnxNode *node, Value gate, Value linear)
{
    Graph *g = node->g;
    double limit = onnx_float(node, "swiglu_limit", INFINITY);
    gate = swish(g, clamped(g, gate, -INFINITY, limit), onnx_float(node, "activation_alpha", 1));
    linear = plus(g, clamped(g, linear, -limit, limit), onnx_float(node, "activation_beta", 0));
    return t_mul(g, gate, linear);
}

static Value activate_gate(Graph *g, ExpertActivation kind, Value x)
{
    if (kind == GELU || kind == GEGLU)
        return gelu_by_tanh(g, x);
    if (kind == RELU || kind == RELU2)
        x = t_binary(g, OP_MAX, x, number_like(g, x, 0));
    return kind == SILU ? swish(g, x, 1) : kind == RELU2 ? t_mul(g, x, x) : x;
}

static Value hidden_layer(const Mixture *m)
{
    static const char *const names[] = {"relu",  "gelu",   "silu",  "identity",
                                        "relu2", "swiglu", "geglu", NULL};
    static const char *const of_gated_units[] = {"activation_alpha", "activation_beta",
                                                 "swiglu_fusion", "swiglu_limit"};
    const OnnxNode *node = m->node;
    for (int i = 0; i < COUNT_OF(of_gated_units); i++)
        onnx_ignore(node, of_gated_units[i]);
    require_default(node, "swiglu_limit_after_activation", 0);
    ExpertActivation kind = (ExpertActivation)onnx_choice(node, "activation_type", names);
    Value gate = apply_layer(m, FC1, m->tiles.rows);
    Value linear = m->layers[FC3].weights ? apply_layer(m, FC3, m->tiles.rows) : NULL;
    if (!linear && (kind == SWIGLU || kind == GEGLU))
        split_fused(node, gate, &gate, &linear);
    if (kind == SWIGLU)
        return clamped_swiglu(node, gate, linear);
    gate = activate_gate(node->g, kind, gate);
    return linear ? t_mul(node->g, gate, linear) : gate;
}

/* The router. */

/* The k best of each row. Of equal scores the last wins, as in ONNX Runtime. */
static Value choose_experts(Graph *g, Value scores, Dim k)
{
    Value from_back = t_cast(g, t_sort(g, reversed(g, scores, 1), k, true), TYPE_I64);
    return t_sub(g, t_dim(g, dim_offset(scores->shape.dims[1], -1)), from_back);
}

/*
 * The weights of the chosen experts: the softmax of the scores, or else those that are given.
 * ONNX Runtime's QMoE normalizes a softmax over the chosen ones whatever the attribute says.
 */
static Value routing_weights(const Mixture *m, Value scores, Value chosen)
{
    const OnnxNode *node = m->node;
    Graph *g = node->g;
    Value given = node->in[IN_ROUTER_WEIGHTS];
    bool normalizes = onnx_flag(node, "normalize_routing_weights", false);
    if (!given && (normalizes || m->layers[FC1].scales))
        return t_softmax(g, t_gather_in_rows(g, scores, chosen));
    if (!given)
        return t_gather_in_rows(g, t_softmax(g, scores), chosen);
    if (!onnx_check_shape(node, given, scores->shape, "input 'router_weights'"))
        return given;
    Value weights = t_gather_in_rows(g, given, chosen), zero = number_like(g, given, 0);
    if (normalizes) {
        Value sum = t_reduce(g, OP_ADD, weights, axis_range(1, 2));
        weights = t_select(g, t_binary(g, OP_EQUAL, sum, zero), zero, t_div(g, weights, sum));
    }
    /* ONNX Runtime skips an expert whose weight is negative. */
    return t_binary(g, OP_MAX, weights, zero);
}

static void lower_mixture(Graph *g, OnnxNode *node, Mixture *m)
{
    Value x = node->in[IN_X], scores = node->in[IN_ROUTER], second = m->layers[FC2].weights;
    const Linear *third = &m->layers[FC3];
    require_default(node, "use_sparse_mixer", 0);
    Dim k = dim(onnx_has(node, "k") ? read_count(node, "k") : 1);
    if (!second || (!third->weights && (third->bias || third->scales || third->zeros))) {
        t_fail(g, "the weights of one of the experts' layers are missing");
        return;
    }
    if (!onnx_check_float(node, x, "the input") || !onnx_check_rank(node, x, 2, 3, "the input") ||
        !onnx_check_rank(node, scores, 2, 2, "the router's scores"))
        return;
    m->experts = scores->shape.dims[1];
    for (int i = 0; i < LAYER_COUNT; i++) {
        Value weights = m->layers[i].weights;
        if (weights && onnx_check_rank(node, weights, 3, 3, "the experts' weights"))
            m->experts = t_require_equal(g, m->experts, weights->shape.dims[0],
                                         "the numbers of experts in the router and in the weights");
    }
    t_require_at_most(g, k, m->experts, "the number of experts for each token");
    Dim tokens = shape_count(shape_part(x->shape, 0, x->shape.rank - 1));
    if (!onnx_check_shape(node, scores, SHAPE(tokens, m->experts), "the router's scores"))
        return;
    scores = t_reshape(g, scores, SHAPE(tokens, m->experts));

    Dim width = shape_last(x->shape);
    if (!dim_is_constant(width))
        width = t_require_equal(g, width, second->shape.dims[1],
                                "the widths of the input and of the experts");
    Value chosen = choose_experts(g, scores, k);
    Value rows = t_reshape(g, x, SHAPE(tokens, width));
    if (onnx_failed(node))
        return;
    m->tiles = tile_tokens(g, rows, chosen, m->experts);
    Value y = untiled(g, &m->tiles, apply_layer(m, FC2, hidden_layer(m)));
    y = t_mul(g, y, t_insert_axis(g, routing_weights(m, scores, chosen), 2));
    node->out[0] = t_reshape(g, t_reduce(g, OP_ADD, y, axis_range(1, 2)), x->shape);
}

void lower_moe(Graph *g, OnnxNode *node)
{
    Mixture m = {node};
    for (int i = 0; i < LAYER_COUNT; i++) {
        const Value *in = node->in + IN_LAYERS + 2 * i;
        m.layers[i] = (Linear){.weights = in[0], .bias = in[1]};
    }
    lower_mixture(g, node, &m);
}

void lower_quantized_moe(Graph *g, OnnxNode *node)
{
    static const char *const kinds[] = {"int", NULL};
    onnx_choice(node, "quant_type", kinds);
    onnx_ignore(node, "accuracy_level");
    /* Both -1 and 0 leave the weights as they are on a CPU. */
    if (onnx_int(node, "weights_prepacked", 0) != -1)
        require_default(node, "weights_prepacked", 0);
    Mixture m = {node};
    m.block_size = onnx_int(node, "block_size", 0) > 0 ? read_count(node, "block_size") : 0;
    int64_t bits = type_bits(read_packed_type(node, "expert_weight_bits", 4));
    for (int i = 0; i < LAYER_COUNT; i++) {
        const Value *in = node->in + IN_LAYERS + 3 * i;
        const char *own_bits = arena_format(g->arena, "fc%d_expert_weight_bits", i + 1);
        m.layers[i] = (Linear){in[0], in[1], in[2], node->in[IN_ZEROS + i],
                               read_packed_type(node, own_bits, bits)};
        if (in[0] && !in[1])
            t_fail(g, "the scales of FC%d are missing", i + 1);
    }
    lower_mixture(g, node, &m);
}
