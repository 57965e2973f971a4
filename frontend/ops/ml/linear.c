/* Linear models. */
#include "frontend/ops/ml/scores.h"

/* x * transpose(coefficients) + intercepts */
static Value linear_scores(Graph *g, const OnnxNode *node, int64_t outputs)
{
    Value weights = matrix_attribute(node, "coefficients", outputs);
    Reals intercepts = onnx_floats(node, "intercepts");
    if (onnx_failed(node))
        return weights;
    Value scores = times_transposed(g, float_rows(node, weights->shape.dims[1].constant), weights);
    if (!intercepts.count)
        return scores;
    onnx_check_length(node, intercepts.count, (int)outputs, "intercepts");
    return t_add(g, scores, vector_of_reals(g, TYPE_F32, intercepts));
}

void lower_linear_regressor(Graph *g, OnnxNode *node)
{
    Value scores = linear_scores(g, node, onnx_int(node, "targets", 1));
    node->out[0] = transformed(g, scores, transform_attribute(node));
}

void lower_linear_classifier(Graph *g, OnnxNode *node)
{
    onnx_ignore(node, "multi_class");
    Transform transform = transform_attribute(node);
    Value labels = class_labels(node, "classlabels_ints");
    if (onnx_failed(node))
        return;
    int64_t classes = labels->shape.dims[0].constant;
    bool scores_one = classes == 2 && onnx_floats(node, "intercepts").count == 1;
    Value scores = linear_scores(g, node, scores_one ? 1 : classes);
    node->out[0] = scores_one ? binary_labels(g, labels, is_above(g, scores, 0))
                              : best_labels(g, labels, scores);
    node->out[1] =
        scores_one ? binary_scores(g, scores, false, transform) : transformed(g, scores, transform);
}
