/* Reads a tree ensemble from a node's attributes. After a failure, the result has no meaning. */
#pragma once

#include "frontend/ops/ml/ensemble.h"

/* The attribute NAME, or NAME_as_tensor. */
Reals read_reals(const OnnxNode *node, const char *name);

/*
 * The older form, in which nodes have ids and leaves are among them. The attributes of the votes
 * begin with `prefix`: "class" or "target".
 */
Ensemble read_ensemble_by_ids(const OnnxNode *node, const char *prefix, int64_t outputs,
                              Arena *scratch);
/* TreeEnsemble's form, in which nodes and leaves are two lists that are indexed directly. */
Ensemble read_ensemble_by_indices(const OnnxNode *node, Arena *scratch);
