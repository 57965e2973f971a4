/* Weights of 2, 4 or 8 bits, which ONNX Runtime packs into tensors of bytes. */
#pragma once

#include "frontend/node.h"

/* The unsigned type whose width an attribute gives. */
Type read_packed_type(const OnnxNode *node, const char *name, int64_t fallback);
/* The zero point that an absent one stands for: the middle of the type's range. */
Value middle_of(Graph *g, Type type);
/* The `count` elements that lie packed along one axis of `bytes`, the first in the lowest bits. */
Value unpacked(const OnnxNode *node, Value bytes, int axis, Type type, Dim count);
