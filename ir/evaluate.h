/* Runs tensor IR with plain loops and wide accumulators: constant folding, and the `ref` target. */
#pragma once

#include "ir/graph.h"

/* A tensor with its elements, in row-major order. Its shape is constant. */
typedef struct Tensor {
    Type type;
    Shape shape;
    const void *elements;
} Tensor;

size_t tensor_bytes(const Tensor *tensor);

/*
 * Computes a value that is_known into `elements`. What lies between it and the constants is freed
 * as soon as it has been used. Fails, through the graph's diagnostic, on an index out of range.
 */
bool evaluate_known(const Graph *g, Value v, void *elements);

/*
 * Runs a graph. The outputs are allocated in `arena`. Fails, through the graph's diagnostic, on an
 * input of the wrong type or shape, a failed check, or an index out of range.
 */
bool evaluate_graph(const Graph *g, const Tensor *inputs, Tensor *outputs, Arena *arena);
