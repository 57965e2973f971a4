/* What the operators on quantized tensors share: scales, zero points, blocks and products. */
#pragma once

#include "frontend/node.h"

/* A tensor's quantization parameters: its scale and zero point. */
typedef struct Steps {
    Value scale, zero;
} Steps;

/* A scale, as f32. */
Value read_scale(const OnnxNode *node, int input);
/* The zero point of a tensor of this type; 0 if the input is absent. */
Value zero_or_default(const OnnxNode *node, int input, Type type);
/* The scale at `input` and the zero point after it, for a whole tensor. */
Steps read_steps(const OnnxNode *node, int input, Type type);

/* (x - zero) * scale as f32, where the steps broadcast to x. */
Value dequantized(Graph *g, Value x, Steps steps);
/*
 * The same, where the steps are single numbers or have one for each `size` elements along `axis`.
 * Every operator with weights in blocks comes through here, so schedules see a single form.
 */
Value dequantized_in_blocks(const OnnxNode *node, Value x, Steps steps, int axis, int64_t size);

/* An operand of an integer product. Its scale is NULL where the result stays an i32. */
typedef struct Factor {
    Value integers;
    Steps steps;
} Factor;

/* The integers at `input`, whose scale and zero point follow them. */
Factor read_factor(const OnnxNode *node, int input);
/* x as u8, with the steps for which that range just covers its elements and zero. */
Factor quantized_dynamically(Graph *g, Value x);

typedef struct IntegerProduct {
    Value sum, scale;   /* The i32 accumulators, and what one unit of them is worth */
    AxisSet added_axes; /* Those that a vector operand has gained, and the result must lose */
} IntegerProduct;

/* As numpy's matmul. Steps that are vectors have a number for each row of a, or column of b. */
IntegerProduct multiply_factors(const OnnxNode *node, Factor a, Factor b);
/* saturate(round(sum * (scale / output's scale)) + zero point), with the output's at `input` */
Value requantize(const OnnxNode *node, Value sum, Value scale, int input, Type type);
