/* Inputs and outputs whose integers stand for real numbers. */
#pragma once

#include "ir/type.h"

/* An integer q stands for scale * (q - zero). The scale is 0 if the tensor is not quantized. */
typedef struct Quantization {
    Type type;
    float scale;
    int zero;
    bool is_declared; /* The model has the integers itself; otherwise --io quantized made them. */
} Quantization;

static inline bool same_steps(Quantization a, Quantization b)
{
    return a.type == b.type && a.scale == b.scale && a.zero == b.zero;
}

/* What a reset fills a state with: the model's own 0. */
static inline int quantized_zero(Quantization steps)
{
    return steps.is_declared ? 0 : steps.zero;
}
