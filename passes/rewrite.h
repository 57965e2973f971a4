/* The walk that all passes share, and the patterns that several of them match. */
#pragma once

#include "ir/tensor/tensor.h"

typedef struct Rewriter {
    Graph *g;   /* The graph that is being built. */
    Table uses; /* From a value of g to the use count of the source value that it replaces. */
    const void *context; /* The pass's own */
} Rewriter;

/* Given a value of the new graph, whose operands have been rewritten, returns it or an equal. */
typedef Value (*Rule)(Rewriter *r, Value v);

/*
 * Rebuilds the live values, those in loop bodies too, through `rule`, with f32 in place of the held
 * types. NULL after a failure.
 */
Graph *rewrite(const Graph *source, Rule rule);
Graph *rewrite_with(const Graph *source, Rule rule, const void *context);
/* Gives an output of a rewritten graph another value, which equals its own. */
void replace_output(Graph *g, int number, Value v);

/* The use count, in the source graph, of the value that v replaces; 0 if a rule has just made v.
 * Merged values may be miscounted, so it may decide whether a rule is profitable, never whether it
 * is correct. */
int use_count(const Rewriter *r, Value v);
bool is_single_use(const Rewriter *r, Value v);

bool is_op(Value v, ScalarOp op);
/* Whether v is `op` of *x and this number, in that order. Builders put constants second. */
bool match_with_number(Value v, ScalarOp op, double number, Value *x);
bool match_number(Value v, double *number);
/* f32 or f64. Reassociating the arithmetic of narrower floats would change results too much. */
bool is_wide_float(Type type);

/* The passes, in the order of passes.c. */
Graph *widen_halves(const Graph *g);
Graph *raise_integers(const Graph *g);
Graph *resolve_indices(const Graph *g);
Graph *simplify(const Graph *g);
Graph *raise_activations(const Graph *g);
Graph *raise_normalize(const Graph *g);
Graph *raise_attention(const Graph *g);
Graph *hoist_slices(const Graph *source);
Graph *sink_transposes(const Graph *g);
Graph *hoist_elementwise(const Graph *g);
Graph *fold_scales(const Graph *g);
Graph *fold_pads(const Graph *g);
Graph *shrink_convs(const Graph *g);
Graph *simplify_windows(const Graph *g);
Graph *resolve_repeats(const Graph *g);
Graph *expand_pads(const Graph *g);
