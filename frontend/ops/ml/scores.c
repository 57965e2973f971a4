#include "frontend/ops/ml/scores.h"

#include <inttypes.h>
#include <math.h>

Value feature_rows(const OnnxNode *node)
{
    if (!onnx_check_rank(node, node->in[0], 1, 2, "the input"))
        return zeros_of(node->g, TYPE_F32, SCALAR_SHAPE);
    return t_with_rank(node->g, node->in[0], 2);
}

Value float_rows(const OnnxNode *node, int64_t features)
{
    Graph *g = node->g;
    Value x = t_cast(g, feature_rows(node), TYPE_F32);
    if (onnx_failed(node))
        return x;
    t_require_equal(g, x->shape.dims[1], dim(features), "the features of the input and the model");
    return t_slice_axis(g, x, 1, dim(0), dim(features), 1);
}

Value vector_of_integers(Graph *g, Integers integers)
{
    int64_t *elements = ARENA_ARRAY(g->arena, int64_t, integers.count + 1);
    for (int i = 0; i < integers.count; i++)
        elements[i] = integers.items[i];
    return t_constant(g, TYPE_I64, SHAPE(dim(integers.count)), elements);
}

Value vector_of_reals(Graph *g, Type type, Reals reals)
{
    void *elements = arena_allocate(g->arena, (size_t)reals.count + 1, (size_t)type_bytes(type));
    for (int i = 0; i < reals.count; i++)
        scalar_store(type, elements, i, scalar_of(type, reals.items[i]));
    return t_constant(g, type, SHAPE(dim(reals.count)), elements);
}

bool has_negative(Reals reals)
{
    for (int i = 0; i < reals.count; i++)
        if (reals.items[i] < 0)
            return true;
    return false;
}

Value matrix_attribute(const OnnxNode *node, const char *name, int64_t rows)
{
    Graph *g = node->g;
    onnx_require(node, name);
    Reals reals = onnx_floats(node, name);
    if (rows < 1 || !reals.count || reals.count % rows)
        return t_fail(g, "the attribute '%s' has %d numbers, which do not make %" PRId64 " rows",
                      name, reals.count, rows);
    return t_reshape(g, vector_of_reals(g, TYPE_F32, reals),
                     SHAPE(dim(rows), dim(reals.count / rows)));
}

Value times_transposed(Graph *g, Value x, Value weights)
{
    return t_matmul(g, x, t_transpose(g, weights, PERMUTATION(1, 0)));
}

Value class_labels(const OnnxNode *node, const char *integers)
{
    Integers numbers = onnx_ints(node, integers);
    Value strings = onnx_string_vector(node, "classlabels_strings");
    if (strings && !shape_is_empty(strings->shape))
        return strings;
    if (!numbers.count)
        return t_fail(node->g, "it has no class labels");
    return vector_of_integers(node->g, numbers);
}

Value best_labels(Graph *g, Value labels, Value scores)
{
    return t_gather(g, labels, flattened(g, t_arg_reduce(g, OP_MAX, scores, 1, false)), 0);
}

Value binary_labels(Graph *g, Value labels, Value is_second)
{
    return t_select(g, flattened(g, is_second), t_pick(g, labels, 0, dim(1)),
                    t_pick(g, labels, 0, dim(0)));
}

Transform transform_attribute(const OnnxNode *node)
{
    static const char *const names[] = {"NONE",         "SOFTMAX", "LOGISTIC",
                                        "SOFTMAX_ZERO", "PROBIT",  NULL};
    return (Transform)onnx_choice(node, "post_transform", names);
}

/*
 * sqrt(2) * erfinv(2p - 1), by Winitzki's approximation, which ONNX Runtime and ONNX's reference
 * both use: erfinv(x)^2 = sqrt(v^2 - l / a) - v, where l = log(1 - x^2) and v = 2 / (pi a) + l / 2.
 */
static Value probit(Graph *g, Value p)
{
    const double a = 0.147;
    Value x = plus(g, scaled(g, p, 2), -1), one = number_like(g, p, 1);
    Value l = t_unary(g, OP_LOG, t_mul(g, t_sub(g, one, x), t_add(g, one, x)));
    Value v = plus(g, scaled(g, l, 0.5), 2 / (M_PI * a));
    Value root = t_unary(g, OP_SQRT, t_sub(g, t_mul(g, v, v), scaled(g, l, 1 / a)));
    Value size = scaled(g, t_unary(g, OP_SQRT, t_sub(g, root, v)), M_SQRT2);
    return t_select(g, is_below(g, x, 0), t_unary(g, OP_NEG, size), size);
}

/* A softmax in which scores of about zero take no part, and stay zero. */
static Value softmax_of_nonzero(Graph *g, Value scores)
{
    Value is_zero =
        t_binary(g, OP_LESS_EQUAL, t_unary(g, OP_ABS, scores), number_like(g, scores, 1e-7));
    Value shares = t_softmax(g, t_select(g, is_zero, number_like(g, scores, -INFINITY), scores));
    return t_select(g, is_zero, number_like(g, scores, 0), shares);
}

Value transformed(Graph *g, Value scores, Transform transform)
{
    bool is_lone = scores->shape.rank < 2 || dim_is(scores->shape.dims[1], 1);
    switch (is_lone && transform != TRANSFORM_PROBIT ? TRANSFORM_NONE : transform) {
    case TRANSFORM_SOFTMAX:
        return t_softmax(g, scores);
    case TRANSFORM_LOGISTIC:
        return t_unary(g, OP_SIGMOID, scores);
    case TRANSFORM_SOFTMAX_ZERO:
        return softmax_of_nonzero(g, scores);
    case TRANSFORM_PROBIT:
        return probit(g, scores);
    case TRANSFORM_NONE:
        break;
    }
    return scores;
}

/* ONNX Runtime takes no softmax of these. */
Value binary_scores(Graph *g, Value second, bool is_margin, Transform transform)
{
    Value first = is_margin || transform == TRANSFORM_LOGISTIC
                      ? t_unary(g, OP_NEG, second)
                      : t_sub(g, number_like(g, second, 1), second);
    bool is_softmax = transform == TRANSFORM_SOFTMAX || transform == TRANSFORM_SOFTMAX_ZERO;
    return transformed(g, t_concat(g, (Value[]){first, second}, 2, 1),
                       is_softmax ? TRANSFORM_NONE : transform);
}
