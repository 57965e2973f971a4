/*
 * Resizing, as tables of source indices and weights for each axis. The tables are tensor IR, so
 * they fold for fixed sizes. Ties must fall as in ONNX Runtime, so every step is an f32 operation,
 * and their order matters.
 */
#pragma once

#include "frontend/node.h"

typedef enum Filter { FILTER_NEAREST, FILTER_LINEAR, FILTER_CUBIC } Filter;

/* How an output position maps to a coordinate in the input. */
typedef enum Mapping {
    MAP_HALF_PIXEL,
    MAP_HALF_PIXEL_SYMMETRIC,
    MAP_PYTORCH_HALF_PIXEL,
    MAP_TF_HALF_PIXEL,
    MAP_ALIGN_CORNERS,
    MAP_ASYMMETRIC,
    MAP_CROP,
} Mapping;

typedef enum Rounding {
    ROUND_HALF_DOWN,
    ROUND_HALF_UP,
    ROUND_DOWN,
    ROUND_UP,
    ROUND_BY_SCALE, /* Before opset 11: up when shrinking, and otherwise down. */
} Rounding;

typedef struct ResizedAxis {
    int axis;
    Dim output;
    Value scale;      /* An f32 scalar. */
    Value start, end; /* For MAP_CROP: f32 scalars, as fractions of the input. */
} ResizedAxis;

typedef struct Resampling {
    Filter filter;
    Mapping mapping;
    Rounding rounding;
    bool antialias, exclude_outside;
    /* A pass along the last axis gathers single elements, so it goes where the tensor is smaller:
     * first if this is set, and otherwise last. Open sizes must not change that, and so the bits.
     */
    bool enlarges;
    double cubic_a, extrapolation;
    int axis_count;
    ResizedAxis axes[MAX_RANK];
} Resampling;

/* A size as an f32 scalar. */
Value real_length(Graph *g, Dim length);
Value resample(Graph *g, Value x, const Resampling *how);
