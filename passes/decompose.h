/* Softmax and normalization as reductions and elementwise operators, with the same bits. */
#pragma once

#include "ir/tensor/tensor.h"

/* Like t_reduce. */
typedef Value (*Reducer)(Graph *g, ScalarOp op, Value x, AxisSet axes);

/* What the softmax or the normalize `like` computes, but of x and along `axis`. */
Value decompose_rows(Graph *g, Value like, Value x, int axis, Reducer reduce);
/* A normalize of each of `groups` groups of channels of the channels-last x, over all its pixels.
 */
Value decompose_group_norm(Graph *g, Value like, Value x, Dim groups);
