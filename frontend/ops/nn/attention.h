/*
 * Attention and rotary embedding, for the operators of ONNX and of ONNX Runtime that contain them.
 * A tensor's heads are either packed, as [batch, time, heads * depth], or split, as
 * [batch, heads, time, depth].
 */
#pragma once

#include "frontend/node.h"

Dim read_head_count(const OnnxNode *node, const char *attribute);
Value split_heads(const OnnxNode *node, Value x, Dim heads);
Value join_heads(Graph *g, Value x);
/* Each of the split heads `times` times in a row. */
Value repeat_heads(Graph *g, Value x, Dim times);
/* The attribute `scale`, where 0 stands for the default, 1 / sqrt(depth). */
Value read_nonzero_scale(const OnnxNode *node, Value query);

/* softmax(cap * tanh(scale * query * key' / cap) + bias) * value */
typedef struct Attention {
    Value query, key, value; /* Split. Several query heads may share one key and value head. */
    Value scale;
    double cap;  /* 0 for none. */
    Value bias;  /* Broadcasts to the scores; may be NULL. */
    Value sinks; /* [heads or 1, 1, 1]: a score that adds to each denominator; may be NULL. */
} Attention;

/* Numbered as ONNX's qk_matmul_output_mode. */
enum { SCORES_PRODUCT, SCORES_CAPPED, SCORES_BIASED, SCORES_SOFTMAX, SCORE_STAGES };

typedef struct Attended {
    Value output; /* Split. */
    Value scores[SCORE_STAGES];
} Attended;

/* The next two functions need operands that have passed this check. */
bool check_attention(const OnnxNode *node, const Attention *a);
/* [batch, query heads, queries, keys] */
Shape shape_of_scores(const Attention *a);
Attended attend(const OnnxNode *node, const Attention *a);

/* Takes split heads, reads LinearAttention's other inputs and attributes, and sets its outputs. */
void attend_linearly(OnnxNode *node, Value query, Value key, Value value);

typedef struct Rotation {
    Value cosine, sine;  /* [batch or 1, time, depth / 2] */
    Dim depth;           /* Of the part of each head that is rotated. The rest passes through. */
    bool is_interleaved; /* Whether a pair is two neighbours, and not an element of each half. */
} Rotation;

/* Takes and gives split heads. */
Value rotate_heads(const OnnxNode *node, Value x, const Rotation *rotation);
