/* What the lowerings of ONNX Runtime's fused operators share. Most are standard ones in a row. */
#pragma once

#include "frontend/node.h"

typedef void (*OperatorLowering)(Graph *g, OnnxNode *node);

/* The first output of another operator on these inputs. It reads the node's own attributes. */
Value lowered_as(const OnnxNode *node, OperatorLowering lowering, const Value *inputs, int count);
/* The same for an operator on an image, where inputs[0] and the result may be channels-last. */
Value lowered_in_layout(const OnnxNode *node, bool is_channels_last, OperatorLowering lowering,
                        const Value *inputs, int count);
/* As numpy's matmul. */
Value matrix_product(const OnnxNode *node, Value a, Value b);
/* Adds an input that has a number for each position along x's last axis, if it is present. */
Value with_bias(const OnnxNode *node, Value x, int input);
/* An attribute that counts something, such as columns. It is required, and at least 1. */
int64_t read_count(const OnnxNode *node, const char *name);
/* Refuses an integer attribute unless it is absent or has this value. */
void require_default(const OnnxNode *node, const char *name, int64_t value);
