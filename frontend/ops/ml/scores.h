/* What the classifiers and regressors of ai.onnx.ml share. Scores are f32 or f64 [rows, outputs].
 */
#pragma once

#include "frontend/node.h"

/* In ONNX's numbering. */
typedef enum Transform {
    TRANSFORM_NONE,
    TRANSFORM_SOFTMAX,
    TRANSFORM_LOGISTIC,
    TRANSFORM_SOFTMAX_ZERO,
    TRANSFORM_PROBIT,
} Transform;

/* The first input as [rows, features]; a vector is one row. */
Value feature_rows(const OnnxNode *node);
/* The same as f32, for a model of this many features. */
Value float_rows(const OnnxNode *node, int64_t features);
/* Vectors of constants. */
Value vector_of_integers(Graph *g, Integers integers);
Value vector_of_reals(Graph *g, Type type, Reals reals);
bool has_negative(Reals reals);
/* A list of floats as an f32 matrix of this many rows, which is required. */
Value matrix_attribute(const OnnxNode *node, const char *name, int64_t rows);
/* x[rows, n] by the transpose of weights[outputs, n]. */
Value times_transposed(Graph *g, Value x, Value weights);

/* A classifier's labels, as a vector: its strings, or else the attribute `integers`. */
Value class_labels(const OnnxNode *node, const char *integers);
/* The label of each row's greatest score, or of the first among equals. */
Value best_labels(Graph *g, Value labels, Value scores);
/* The second label where is_second[rows, 1] holds, and otherwise the first. */
Value binary_labels(Graph *g, Value labels, Value is_second);

/* The attribute post_transform, where that is a string. */
Transform transform_attribute(const OnnxNode *node);
/* As in ONNX Runtime, only PROBIT changes a lone score. */
Value transformed(Graph *g, Value scores, Transform transform);
/* The transformed scores of two classes, from the second's: a margin, or else a probability. */
Value binary_scores(Graph *g, Value second, bool is_margin, Transform transform);
