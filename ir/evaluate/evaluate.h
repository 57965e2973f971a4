/* The evaluator: a reference interpreter of tensor IR, with plain loops and wide accumulators. This
 * folder takes a graph and its input tensors, and gives the values' elements. It serves constant
 * folding, the `ref` target and `verify`. Read this header first, then evaluate.c. */
#pragma once

#include "ir/graph/graph.h"

/* A tensor with its elements, in row-major order. Its shape is constant. */
typedef struct Tensor {
    Type type;
    Shape shape;
    const void *elements;
} Tensor;

size_t tensor_bytes(const Tensor *tensor);
Tensor tensor_copy(const Tensor *tensor, Arena *arena);

/* Constant-folds a value that is_known into `elements`. Intermediate results are freed after their
 * last use. Fails, through the graph's diagnostic, on an index out of range. */
bool evaluate_known(const Graph *g, Value v, void *elements);

/* Whether v is known, and `holds` is true of each of its elements. */
bool evaluate_all(const Graph *g, Value v, bool (*holds)(double element, void *context),
                  void *context);

/* The largest magnitude in a known float value; infinite if it has a NaN. */
double evaluate_largest(const Graph *g, Value v);

/*
 * Runs a graph. The outputs are allocated in `arena`. Fails, through the graph's diagnostic, on an
 * input of the wrong type or shape, a failed check, or an index out of range, and returns NULL.
 * Otherwise it returns the graph that gave the outputs: g, or one of its fallbacks.
 */
const Graph *evaluate_graph(const Graph *g, const Tensor *inputs, Tensor *outputs, Arena *arena);
/* Makes only the checks that the shapes of the inputs decide. */
bool evaluate_first_checks(const Graph *g, const Tensor *inputs);

/* Which rounding errors a run imitates; see ir/evaluate/perturb.h. */
typedef struct Perturbation {
    int trial;           /* From 1; 0 for an unperturbed run */
    bool halves_weights; /* As Target.halves_weights */
    bool rounds_halves;  /* After each operator, as another runtime may */
} Perturbation;

/* Hooks to observe and override values in a run of a graph, or of the part that `roots` need. */
typedef struct Watch {
    Values roots;
    const Table *given; /* From a Value that is no root to the Tensor to use in its place */
    Perturbation perturbation;
    /* Called on each value outside loops, once it is computed. It returns elements that replace the
     * value's for the rest of the run, or NULL. */
    const void *(*see)(void *context, Value v, const Tensor *tensor);
    void *context;
} Watch;

/* Also fails if a given, replaced or perturbed value makes a size or an index invalid. */
bool evaluate_watched(const Graph *g, const Tensor *inputs, const Watch *watch);
