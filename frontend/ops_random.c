/*
 * Random operators. Each number is a hash of the seed and of its position, so it is the same on
 * every target, in every run and with any number of threads.
 */
#include "frontend/node.h"

#include <math.h>

static Value word(Graph *g, uint64_t bits)
{
    return t_scalar(g, TYPE_U32, (Scalar){.integer = (uint32_t)bits});
}

/* A bijection in which each bit affects every other: the constants are those of MurmurHash3. */
static Value scramble(Graph *g, Value x)
{
    static const struct {
        int shift;
        uint32_t factor;
    } rounds[] = {{16, 0x85ebca6b}, {13, 0xc2b2ae35}, {16, 1}};
    for (int i = 0; i < COUNT_OF(rounds); i++) {
        x = t_binary(g, OP_XOR, x,
                     t_binary(g, OP_SHIFT_RIGHT, x, word(g, (uint64_t)rounds[i].shift)));
        x = t_mul(g, x, word(g, rounds[i].factor));
    }
    return x;
}

/* Without a seed, each node has numbers of its own. */
static Value read_seed(const OnnxNode *node, bool is_integer)
{
    Graph *g = node->g;
    if (!onnx_has(node, "seed"))
        return t_unary(g, OP_NOT, word(g, (uint64_t)onnx_ordinal(node)));
    if (is_integer)
        return word(g, (uint64_t)onnx_int(node, "seed", 0));
    return t_bitcast(g, t_number(g, TYPE_F32, onnx_float(node, "seed", 0)), TYPE_U32);
}

/* `count` random bits for each element, from one of the seed's streams. */
static Value random_bits(Graph *g, Value seed, int stream, Shape shape, int count)
{
    Value key = scramble(g, t_add(g, scramble(g, seed), word(g, (uint64_t)stream + 1)));
    Value positions = t_reshape(g, t_cast(g, t_iota(g, shape_count(shape)), TYPE_U32), shape);
    Value bits =
        scramble(g, t_add(g, scramble(g, t_binary(g, OP_XOR, positions, key)), scramble(g, key)));
    return t_binary(g, OP_SHIFT_RIGHT, bits, word(g, 32 - (uint64_t)count));
}

/* In [0, 1): an f64 if `like` is one, and otherwise an f32. */
static Value uniform(Graph *g, Value seed, int stream, Shape shape, Type like)
{
    Type type = like == TYPE_F64 ? like : TYPE_F32;
    Value high = scaled(g, t_cast(g, random_bits(g, seed, 2 * stream, shape, 24), type), 0x1p-24);
    if (type == TYPE_F32)
        return high;
    Value low = t_cast(g, random_bits(g, seed, 2 * stream + 1, shape, 29), type);
    return t_add(g, high, scaled(g, low, 0x1p-53));
}

/* The shape and the type, which come from an input if there is one. */
static bool read_result(const OnnxNode *node, Shape *shape, Type *type)
{
    Value like = node->in[0];
    *type = onnx_type(node, "dtype", like ? like->type : TYPE_F32);
    *shape = like ? like->shape : onnx_shape(node, "shape");
    return onnx_check_float(node, t_number(node->g, *type, 0), "the result");
}

void lower_random_uniform(Graph *g, OnnxNode *node)
{
    Shape shape;
    Type type;
    if (!read_result(node, &shape, &type))
        return;
    double low = onnx_float(node, "low", 0), high = onnx_float(node, "high", 1);
    Value x = scaled(g, uniform(g, read_seed(node, false), 0, shape, type), high - low);
    node->out[0] = t_cast(g, plus(g, x, low), type);
}

/* Box and Muller: sqrt(-2 log(1 - u)) * cos(2 pi v) */
void lower_random_normal(Graph *g, OnnxNode *node)
{
    Shape shape;
    Type type;
    if (!read_result(node, &shape, &type))
        return;
    Value seed = read_seed(node, false);
    Value u = uniform(g, seed, 0, shape, type), v = uniform(g, seed, 1, shape, type);
    Value log = t_unary(g, OP_LOG1P, t_unary(g, OP_NEG, u));
    Value radius = t_unary(g, OP_SQRT, scaled(g, log, -2));
    Value x = t_mul(g, radius, t_unary(g, OP_COS, scaled(g, v, 2 * M_PI)));
    x = scaled(g, x, onnx_float(node, "scale", 1));
    node->out[0] = t_cast(g, plus(g, x, onnx_float(node, "mean", 0)), type);
}

void lower_bernoulli(Graph *g, OnnxNode *node)
{
    Value chance = as_real(g, node->in[0]);
    Value is_one = t_binary(
        g, OP_LESS, uniform(g, read_seed(node, false), 0, chance->shape, chance->type), chance);
    node->out[0] = t_cast(g, is_one, onnx_type(node, "dtype", node->in[0]->type));
}

/* A sample is the number of classes whose running total does not exceed a uniform share of all. */
void lower_multinomial(Graph *g, OnnxNode *node)
{
    Value x = as_real(g, node->in[0]);
    int64_t samples = onnx_int(node, "sample_size", 1);
    if (!onnx_check_rank(node, x, 2, 2, "the input"))
        return;
    Dim classes = x->shape.dims[1];
    t_require_at_most(g, dim(1), classes, "the number of classes");
    Value weights = t_unary(g, OP_EXP, t_sub(g, x, t_reduce(g, OP_MAX, x, axis_range(1, 2))));
    Value totals = t_insert_axis(g, t_cumulate(g, OP_ADD, weights, 1), 1);
    Shape shape = SHAPE(x->shape.dims[0], dim(samples), dim(1));
    Value share = t_mul(g, uniform(g, read_seed(node, false), 0, shape, x->type),
                        t_slice_axis(g, totals, 2, dim_offset(classes, -1), dim(1), 1));
    Value is_passed = t_cast(g, t_binary(g, OP_LESS_EQUAL, totals, share), TYPE_I32);
    Value chosen =
        without_axes(g, t_reduce(g, OP_ADD, is_passed, axis_range(2, 3)), axis_range(2, 3));
    node->out[0] = t_cast(g, chosen, onnx_type(node, "dtype", TYPE_I32));
}

/* Before opset 12 there is no training mode: runtimes ignore `is_test`. */
void lower_dropout(Graph *g, OnnxNode *node)
{
    Value x = node->in[0], wide = widened(g, x);
    Value is_training = node->in[2]
                            ? t_cast(g, onnx_input_scalar(node, 2, "training_mode"), TYPE_BOOL)
                            : t_number(g, TYPE_BOOL, 0);
    Value ratio =
        node->in[1] ? as_real(g, onnx_input_scalar(node, 1, "ratio")) : t_number(g, TYPE_F32, 0.5);
    ratio = t_select(g, is_training, ratio, number_like(g, ratio, 0));
    Value is_kept = t_broadcast(g, t_number(g, TYPE_BOOL, 1), x->shape);
    node->out[0] = x;
    if (!t_is_number(ratio, 0)) {
        is_kept = t_binary(g, OP_LESS_EQUAL, ratio,
                           uniform(g, read_seed(node, true), 0, x->shape, ratio->type));
        Value rest = t_cast(g, t_sub(g, number_like(g, ratio, 1), ratio), wide->type);
        node->out[0] =
            t_cast(g, t_select(g, is_kept, t_div(g, wide, rest), number_like(g, wide, 0)), x->type);
    }
    node->out[1] = t_cast(g, is_kept, node->opset < 10 ? x->type : TYPE_BOOL);
}
