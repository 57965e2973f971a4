/* Bounds the work of an import. A small file can hold functions whose calls expand
 * exponentially. */
#include "frontend/ranks.h"

#include "support/integers.h"

#include <inttypes.h>

/* The budget for repeats: a body is lowered again per unrolled trip, and until its shapes
 * settle. */
enum { REPEATS_OF_EACH = 16, FREE_REPEATS = 1 << 15 };
/* The budget for the nodes that are lowered once for each rank, all of which become code. */
enum { FORKS_OF_EACH = 4, FREE_FORKED_NODES = 2048 };

typedef struct Census {
    const Importer *importer;
    Table counts; /* From a FunctionProto to its node count; 0 while it is being counted */
    int depth;
} Census;

static int64_t count_nodes(Census *census, const NodeProto *const *nodes, size_t count);

static int64_t count_function(Census *census, const FunctionProto *function)
{
    int64_t *count = map_get(&census->counts, function);
    if (!count) {
        count = ARENA_NEW(census->counts.arena, int64_t);
        map_put(&census->counts, function, count);
        *count = count_nodes(census, (const NodeProto *const *)function->node, function->n_node);
    }
    return *count;
}

/* Stops counting just past MAX_NODES. Recursion and deep nesting are refused later, in lowering. */
static int64_t count_nodes(Census *census, const NodeProto *const *nodes, size_t count)
{
    int64_t total = 0;
    census->depth++;
    for (size_t i = 0; i < count && total <= MAX_NODES && census->depth <= MAX_NESTING; i++) {
        const FunctionProto *function = find_function(census->importer, nodes[i]);
        total += 1 + (function ? count_function(census, function) : 0);
        for (size_t j = 0; j < nodes[i]->n_attribute; j++) {
            const GraphProto *graph = nodes[i]->attribute[j]->g;
            if (graph)
                total += count_nodes(census, (const NodeProto *const *)graph->node, graph->n_node);
        }
    }
    census->depth--;
    return smaller(total, MAX_NODES + 1);
}

bool set_node_budget(Importer *importer, Nodes nodes)
{
    Census census = {importer, {.arena = importer->arena}};
    int64_t count = count_nodes(&census, nodes.items, (size_t)nodes.count);
    importer->node_budget = FREE_REPEATS + REPEATS_OF_EACH * count;
    importer->nodes_lowered = 0;
    importer->forked_nodes_left = FREE_FORKED_NODES + FORKS_OF_EACH * count;
    importer->is_past_a_limit = false;
    return count <= MAX_NODES ||
           fail(importer->diagnostic, STATUS_REFUSED,
                "the model is too large: it expands to more than %d nodes, which is the limit; "
                "put what repeats in a Loop, or compile a part with --outputs",
                MAX_NODES);
}

bool check_fork_limits(const Scope *scope)
{
    Importer *importer = scope->importer;
    if (scope->fork_depth < MAX_RANK_CONDITIONS && importer->forked_nodes_left >= 0)
        return true;
    importer->is_past_a_limit = true;
    return fail(
        importer->diagnostic, STATUS_REFUSED,
        "too many ranks depend on sizes: the limit is %d such sizes at once, and %d times "
        "the model's nodes plus %d for all their ranks; fix those sizes, or keep them above 1, "
        "with --dim, or give each Squeeze its axes",
        MAX_RANK_CONDITIONS, FORKS_OF_EACH, FREE_FORKED_NODES);
}

void spend_node(const Scope *scope)
{
    Importer *importer = scope->importer;
    importer->forked_nodes_left -= scope->fork_depth > 0;
    if (++importer->nodes_lowered > importer->node_budget)
        fail(importer->diagnostic, STATUS_REFUSED,
             "the model is too large: its subgraphs expand to more than %" PRId64
             " nodes, which is the limit "
             "for a model of its size; nest fewer loops and branches whose values change shape",
             importer->node_budget);
}

bool can_spare_nodes(const Importer *importer, int64_t count)
{
    return importer->nodes_lowered + count <= importer->node_budget / 4 * 3;
}

bool grant_nodes(Importer *importer, int64_t count)
{
    if (importer->nodes_lowered > importer->node_budget ||
        importer->nodes_lowered + count > MAX_NODES)
        return false;
    importer->node_budget = larger(importer->node_budget, MAX_NODES);
    return true;
}
