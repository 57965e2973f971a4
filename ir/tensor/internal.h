/* What the files that implement ir/tensor/tensor.h share. */
#pragma once

#include "ir/tensor/tensor.h"

Value poison(Graph *g);
/* True once the graph has failed. Operands may then be anything, so builders ask this first. */
bool poisoned(const Graph *g);

/* Each of these fails the graph and returns false if its argument is unfit. */
bool check_shape(Graph *g, Shape shape);
bool check_axis(Graph *g, Value x, int axis);
bool check_same_type(Graph *g, Value x, Value y);
bool check_accepts(Graph *g, ScalarOp op, Type type);

/* Unless the graph has the same already. */
void add_check(Graph *g, Effect check);
/* Whether a >= 0 in every run that passes the first and the latest of the checks made so far. */
bool is_never_negative(const Graph *g, Dim a);

/* Rewrites x's extents as those of `shape`, which checks have already required them to equal. */
Value relabel(Graph *g, Value x, Shape shape);
/* Gives x the rank of `shape`, and extents that are each exactly the shape's or 1. */
Value align_with(Graph *g, Value x, Shape shape);

/* The last step of every builder: checks the shape, folds what is empty or small, and interns. */
Value build(Graph *g, Node node);
/* The node as a tensor of Dims, or NULL if it is not one. */
Value fold_dims(Graph *g, const Node *node);

Value build_forest(Graph *g, const Value *operands, int count, Attributes attributes);
Value build_loop(Graph *g, const Loop *loop, const Value *operands);
Value build_result(Graph *g, Value loop, int number);
