/* What the passes over quantized models share, and what they tell the user. */
#pragma once

#include "passes/rewrite.h"

/* scale * (integers - zero). The scale and the zero point are scalars, or of the integers' rank. */
typedef struct Quantized {
    Value scale, integers, zero;
} Quantized;

bool match_dequantized(Graph *g, Value v, Quantized *quantized);
/* Whether v is quantize(*real / scale, zero). */
bool match_quantized(Graph *g, Value v, Value *real, Quantized *quantized);
Value dequantize(Graph *g, Quantized quantized);
bool is_per_tensor(Quantized quantized);

/* If v only moves or selects the elements of a dequantized value, does so to its integers. */
Value sink_dequantize(Graph *g, Value v);
/* Whether v is known, and each of its elements lies strictly between the bounds. */
bool is_known_between(Graph *g, Value v, double least, double most);

/* Why a matmul or a conv of floats cannot be done in integers, or NULL if it can. */
const char *why_float_product(Graph *g, Value product);

/* Whether v is a minimum or a maximum with a constant, as in Relu and Clip. */
bool is_clamp(Value v);
