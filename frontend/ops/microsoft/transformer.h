/* What ONNX Runtime's attention operators share, beyond the core that ONNX's own have too. */
#pragma once

#include "frontend/ops/nn/attention.h"

/* Checks v's shape, and gives v with those very extents, so that none of them can broadcast. */
Value with_shape(const OnnxNode *node, Value v, Shape shape, const char *what);
/* The input attention_bias, whose first two axes may broadcast; NULL if absent. */
Value read_attention_bias(const OnnxNode *node, int input, Shape scores);
/* The rotation to `positions`, [batch or 1, time], by the caches at `input` and after it. */
Rotation rotation_from_caches(const OnnxNode *node, int input, Value positions);
