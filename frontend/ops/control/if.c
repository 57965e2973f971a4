/* If. With a condition that is known only at run time, each branch is a loop of 0 or 1 trips. */
#include "frontend/nest.h"

#include "frontend/ranks.h"

enum { ELSE, THEN };

static const char *const branch_names[] = {"else_branch", "then_branch"};

/* A branch may be meant for other shapes than these, so its failure need not fail the import.
 * Returns the reason, or NULL. */
static const char *try_branch(const OnnxNode *node, const Branches *branches, int side,
                              Item *results)
{
    if (!check_subgraph(node, branch_names[side]))
        return NULL;
    Attempt attempt = attempt_begin(node->g);
    lower_branch(node, branch_names[side], &branches->nests[side]->scope,
                 (Items){results, node->output_count});
    return branch_failure(attempt, node->source->scope->importer);
}

static void take_branch(OnnxNode *node, int side)
{
    lower_branch(node, branch_names[side], node->source->scope,
                 (Items){node->source->out, node->output_count});
}

void lower_if(Graph *g, OnnxNode *node)
{
    Scope *scope = node->source->scope;
    if (!check_tensor_input(node, 0))
        return;
    Dim holds = onnx_input_is_known(node, 0) ? dim(onnx_input_real(node, 0, 0, "cond") != 0)
                                             : scope_decide(scope, define_truth(g, node->in[0]));
    if (dim_is_constant(holds)) {
        take_branch(node, holds.constant != 0);
        return;
    }
    Branches branches = branches_open(scope, holds, THEN);
    Item *results[2];
    const char *failures[2];
    for (int side = 0; side < 2; side++) {
        results[side] = ARENA_ARRAY(g->arena, Item, node->output_count + 1);
        failures[side] = try_branch(node, &branches, side, results[side]);
    }
    if (onnx_failed(node))
        return;
    Attempt attempt = attempt_begin(g);
    if (!failures[ELSE] && !failures[THEN]) {
        if (branches_join(&branches, results, (Items){node->source->out, node->output_count}))
            return;
        attempt_undo(attempt);
        failures[ELSE] = "its results are not of the kinds that the other's are";
    }

    /* No run would get through the other branch, so the run checks that it takes this one. */
    int side = failures[ELSE] ? THEN : ELSE;
    scope_insist(
        scope, holds, side,
        arena_format(g->arena, "its %s cannot run: %s", branch_names[!side], failures[!side]));
    take_branch(node, side);
}
