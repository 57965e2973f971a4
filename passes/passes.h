/* The graph rewrites. This folder takes tensor IR as the frontend made it, and gives an equivalent
 * graph that is ready to schedule: patterns raised to primitives, channels last, scales folded into
 * weights. Read passes.c first, which explains their order, then rewrite.h. */
#pragma once

#include "ir/graph/graph.h"
#include "ir/state.h"
#include "ir/target.h"

typedef struct Pass {
    const char *name;
    /* Returns a new graph with the same inputs and outputs, or NULL after a failure. */
    Graph *(*run)(const Graph *g);
} Pass;

/* In the order in which they run, ending with a NULL name. */
extern const Pass passes[];

/* Runs after those, for a GPU only. It returns a new graph, so `g` still serves other targets. */
Graph *prepare_for_gpu(const Graph *g);

/* As scalar_apply, with the roundings of the kernels' own functions. */
typedef Scalar (*Arithmetic)(ScalarOp op, Type from, Type to, const Scalar *operands);
/* The same for a target that favours size: requantizes in integers, with the bits of the floats. */
Graph *prepare_for_firmware(const Graph *g, const Target *target, Arithmetic arithmetic);

/* --io quantized. It changes the graph's ports, so it is no pass, and comes before them all. */
Graph *quantize_ports(Graph *g);
/* After that, gives a state's output the steps of its input. Returns whether they differed. */
bool requantize_state(Graph *g, State state);

typedef struct FloatNode {
    const char *node; /* Text from the model */
    const char *reason;
} FloatNode;

typedef LIST(FloatNode) FloatNodes;

/* After the passes: the matmuls, convs and the like that a quantized model still runs in floats. */
FloatNodes find_float_nodes(Graph *g, const Target *target, Arena *arena);
