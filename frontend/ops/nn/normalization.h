/* Layer, RMS and group normalization, for the operators of ONNX and of ONNX Runtime that contain
 * one. */
#pragma once

#include "frontend/node.h"

typedef struct LayerNorm {
    Value scale, bias; /* Both broadcast to the input. The bias may be NULL. */
    double epsilon;
    bool is_centered; /* If not, this is RMS normalization, whose mean counts as 0. */
    int axis;         /* The first of the normalized axes. */
} LayerNorm;

typedef struct Normalized {
    Value output;                  /* Of the scale's type. */
    Value mean, inverse_deviation; /* NULL unless the node has a second or a third output. */
} Normalized;

Normalized normalize_layer(const OnnxNode *node, Value x, const LayerNorm *norm);

/*
 * Normalizes each group of the channels of x[batch, channels, ...], and applies the node's second
 * and third inputs as a scale and a bias: for each channel, or else for each group.
 */
Value normalize_groups(const OnnxNode *node, Value x, int64_t groups, bool scales_channels);
