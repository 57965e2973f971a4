/* The operators of ai.onnx.ml that prepare numeric features. */
#include "frontend/ops/ml/scores.h"
#include "support/integers.h"

#include <math.h>

/* A vector with one element for each of x's features, or one for them all. */
static Value fit_features(const OnnxNode *node, Value x, Value values, const char *name)
{
    Graph *g = node->g;
    if (!onnx_check_rank(node, x, 1, MAX_RANK, "the input"))
        return values;
    if (dim_is(values->shape.dims[0], 1))
        return values;
    t_require_equal(g, shape_last(x->shape), values->shape.dims[0],
                    arena_format(g->arena, "the input's features and the length of '%s'", name));
    return values;
}

static Value floats_by_feature(const OnnxNode *node, Value x, const char *name, double fallback)
{
    Reals reals = onnx_floats(node, name);
    if (!reals.count)
        return number_like(node->g, x, fallback);
    return fit_features(node, x, vector_of_reals(node->g, x->type, reals), name);
}

void lower_scaler(Graph *g, OnnxNode *node)
{
    Value x = as_real(g, node->in[0]);
    Value offset = floats_by_feature(node, x, "offset", 0);
    Value scale = floats_by_feature(node, x, "scale", 1);
    node->out[0] = t_cast(g, t_mul(g, t_sub(g, x, offset), scale), TYPE_F32);
}

static void impute_floats(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    double replaced = onnx_float(node, "replaced_value_float", 0);
    onnx_require(node, "imputed_value_floats");
    Value imputed = floats_by_feature(node, x, "imputed_value_floats", replaced);
    Value is_missing = isnan(replaced) ? t_unary(g, OP_NOT, t_binary(g, OP_EQUAL, x, x))
                                       : t_binary(g, OP_EQUAL, x, number_like(g, x, replaced));
    node->out[0] = t_select(g, is_missing, imputed, x);
}

static void impute_integers(Graph *g, OnnxNode *node)
{
    static const char name[] = "imputed_value_int64s";
    Value x = t_cast(g, node->in[0], TYPE_I64);
    Value replaced = t_scalar(g, TYPE_I64, (Scalar){onnx_int(node, "replaced_value_int64", 0)});
    onnx_require(node, name);
    Value imputed = fit_features(node, x, vector_of_integers(g, onnx_ints(node, name)), name);
    node->out[0] =
        t_cast(g, t_select(g, t_binary(g, OP_EQUAL, x, replaced), imputed, x), node->in[0]->type);
}

void lower_imputer(Graph *g, OnnxNode *node)
{
    bool is_float = type_is_float(node->in[0]->type);
    onnx_ignore(node, is_float ? "replaced_value_int64" : "replaced_value_float");
    (is_float ? impute_floats : impute_integers)(g, node);
}

/* MAX divides by the greatest element, not the greatest magnitude, as ONNX Runtime does. */
void lower_normalizer(Graph *g, OnnxNode *node)
{
    enum { NORM_MAX, NORM_L1, NORM_L2 };
    int kind = onnx_choice(node, "norm", (const char *[]){"MAX", "L1", "L2", NULL});
    Value x = t_cast(g, node->in[0], TYPE_F32), norm;
    if (!onnx_check_rank(node, x, 1, 2, "the input"))
        return;
    AxisSet features = 1U << (x->shape.rank - 1);
    if (kind == NORM_MAX) {
        Value is_number = t_binary(g, OP_EQUAL, x, x);
        norm =
            t_reduce(g, OP_MAX, t_select(g, is_number, x, number_like(g, x, -INFINITY)), features);
    } else if (kind == NORM_L1) {
        norm = t_reduce(g, OP_ADD, t_unary(g, OP_ABS, x), features);
    } else {
        norm = t_unary(g, OP_SQRT, t_reduce(g, OP_ADD, t_mul(g, x, x), features));
    }
    Value is_zero = t_binary(g, OP_EQUAL, norm, number_like(g, x, 0));
    node->out[0] = t_div(g, x, t_select(g, is_zero, number_like(g, x, 1), norm));
}

void lower_binarizer(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    double threshold = onnx_float(node, "threshold", 0);
    Value is_one = is_above(g, x, type_is_float(x->type) ? threshold : floor(threshold));
    node->out[0] = t_cast(g, is_one, x->type);
}

/* Each row of x, cut or filled with zeros to this many features. */
static Value with_features(Graph *g, Value x, int64_t features)
{
    x = t_with_rank(g, t_cast(g, x, TYPE_F32), (int)larger(x->shape.rank, 2));
    Dim given = shape_count(shape_part(x->shape, 1, x->shape.rank));
    Dim kept = dim_min(given, dim(features));
    x = t_slice_axis(g, t_reshape(g, x, SHAPE(x->shape.dims[0], given)), 1, dim(0), kept, 1);
    return t_pad(g, x, SHAPE(dim(0), dim(0)), SHAPE(dim(0), dim_sub(dim(features), kept)),
                 number_like(g, x, 0));
}

void lower_feature_vectorizer(Graph *g, OnnxNode *node)
{
    Integers sizes = onnx_ints(node, "inputdimensions");
    if (!onnx_check_length(node, sizes.count, node->input_count, "inputdimensions"))
        return;
    Value *parts = ARENA_ARRAY(g->arena, Value, sizes.count);
    for (int i = 0; i < sizes.count; i++) {
        if (sizes.items[i] < 0 || sizes.items[i] > DIM_LIMIT)
            t_fail(g, "the attribute 'inputdimensions' has a size that is out of range");
        if (onnx_failed(node))
            return;
        parts[i] = with_features(g, node->in[i], sizes.items[i]);
    }
    node->out[0] = t_concat(g, parts, sizes.count, 1);
}

/* A vector gives a matrix of one row. */
void lower_array_feature_extractor(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    if (!onnx_check_rank(node, x, 1, MAX_RANK, "the input"))
        return;
    Value indices = checked_indices(g, flattened(g, node->in[1]), shape_last(x->shape));
    Value chosen = t_gather(g, x, indices, x->shape.rank - 1);
    node->out[0] = t_with_rank(g, chosen, (int)larger(x->shape.rank, 2));
}
