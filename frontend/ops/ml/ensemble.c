/* Orders an ensemble's nodes, chooses the groups of its trees, and builds the forest. */
#include "frontend/ops/ml/comparison.h"
#include "support/integers.h"

/* Of the numbers in all leaves, were each to hold every output. */
enum { MOST_LEAF_NUMBERS = 1 << 27 };
/* In place of the one output for which a subtree votes. */
enum { NO_OUTPUT = -1, MANY_OUTPUTS = -2 };

typedef struct Layout {
    const Ensemble *ensemble;
    LIST(int) order; /* The nodes that the roots reach, children first */
    int *ends;       /* By tree: where its nodes end in that order */
    int *outputs;    /* By node: the one output for which it votes */
    int64_t leaf_count;
    /* A group for each output, if each tree votes for only one, as in boosting. Otherwise 1. */
    int groups, group_size;
    bool has_gaps; /* Some output may get no vote. */
} Layout;

static int joint_output(int a, int b)
{
    return a == NO_OUTPUT || a == b ? b : b == NO_OUTPUT ? a : MANY_OUTPUTS;
}

static void finish_node(Layout *layout, int index)
{
    const TreeNode *node = &layout->ensemble->nodes[index];
    int *outputs = layout->outputs;
    outputs[index] = node->mode == MODE_LEAF
                         ? NO_OUTPUT
                         : joint_output(outputs[node->children[0]], outputs[node->children[1]]);
    for (const Vote *vote = node->votes; vote; vote = vote->next)
        outputs[index] = joint_output(outputs[index], vote->output);
    layout->leaf_count += node->mode == MODE_LEAF;
    LIST_PUSH(layout->ensemble->scratch, &layout->order, index);
}

/* A depth-first search with its own stack, since a tree may be a chain of any length. */
static void order_trees(Graph *g, Layout *layout)
{
    enum { UNSEEN, OPEN, FINISHED };
    const Ensemble *ensemble = layout->ensemble;
    char *states = ARENA_ARRAY(ensemble->scratch, char, ensemble->node_count);
    int *path = ARENA_ARRAY(ensemble->scratch, int, ensemble->node_count);
    for (int tree = 0; tree < ensemble->roots.count; tree++) {
        path[0] = ensemble->roots.items[tree];
        for (int length = states[path[0]] == UNSEEN; length;) {
            int index = path[length - 1], next = -1;
            const TreeNode *node = &ensemble->nodes[index];
            states[index] = OPEN;
            for (int i = 0; i < 2 && node->mode != MODE_LEAF; i++)
                next = states[node->children[i]] == FINISHED ? next : node->children[i];
            if (next < 0) {
                states[path[--length]] = FINISHED;
                finish_node(layout, index);
            } else if (states[next] == UNSEEN) {
                path[length++] = next;
            } else {
                t_fail(g, "tree %d has a cycle, through entry %d of the nodes", tree, next);
                return;
            }
        }
        layout->ends[tree] = layout->order.count;
    }
}

static int group_of(const Layout *layout, int tree)
{
    int output = layout->outputs[layout->ensemble->roots.items[tree]];
    return layout->groups > 1 && output >= 0 ? output : 0;
}

/* Groups are filled up to one size with empty trees, so very uneven ones do not pay. */
static void choose_groups(Layout *layout)
{
    enum { MOST_GROWTH = 4 };
    const Ensemble *ensemble = layout->ensemble;
    int trees = ensemble->roots.count, largest = 0;
    int64_t most_trees = (int64_t)MOST_GROWTH * trees;
    layout->groups = 1;
    layout->group_size = trees;
    if (ensemble->outputs > most_trees)
        return;
    int *sizes = ARENA_ARRAY(ensemble->scratch, int, ensemble->outputs);
    for (int tree = 0; tree < trees; tree++) {
        int output = layout->outputs[ensemble->roots.items[tree]];
        if (output == MANY_OUTPUTS)
            return;
        largest = (int)larger(largest, ++sizes[larger(output, 0)]);
    }
    if ((int64_t)largest * ensemble->outputs > most_trees)
        return;
    layout->groups = ensemble->outputs;
    layout->group_size = largest;
    for (int i = 0; i < layout->groups; i++)
        layout->has_gaps |= !sizes[i];
}

/* One forest over the layout: that of the weights or, with `counts_votes`, of 1 for each vote. */
typedef struct Planting {
    Layout *layout;
    ScalarOp op;
    bool counts_votes;
    ForestBuilder builder;
    double *numbers; /* Of one leaf */
    bool *has_vote;
} Planting;

static Branch plant_leaf(Planting *planting, const Vote *votes)
{
    int width = planting->builder.width;
    for (int i = 0; i < width; i++) {
        planting->numbers[i] = scalar_identity(planting->op, TYPE_F64).real;
        planting->has_vote[i] = false;
    }
    for (const Vote *vote = votes; vote; vote = vote->next) {
        int i = vote->output % width;
        Scalar terms[] = {{.real = planting->numbers[i]},
                          {.real = planting->counts_votes ? 1 : vote->weight}};
        planting->numbers[i] = scalar_apply(planting->op, TYPE_F64, TYPE_F64, terms).real;
        planting->has_vote[i] = true;
    }
    return forest_leaf(&planting->builder, planting->numbers);
}

static Branch plant_node(Planting *planting, Columns *columns, const TreeNode *node,
                         const Branch *branches)
{
    if (node->mode != MODE_LEAF)
        return comparison_branch(
            &planting->builder, columns, node,
            (Branch[]){branches[node->children[0]], branches[node->children[1]]});
    Branch leaf = plant_leaf(planting, node->votes);
    for (int i = 0; i < planting->builder.width; i++)
        planting->layout->has_gaps |= !planting->has_vote[i];
    return leaf;
}

static Value plant(Graph *g, Layout *layout, ScalarOp op, bool counts_votes, Value x)
{
    const Ensemble *ensemble = layout->ensemble;
    Arena *scratch = arena_create();
    int width = ensemble->outputs / layout->groups, size = layout->group_size;
    Planting planting = {layout,
                         op,
                         counts_votes,
                         forest_begin(x->type, width, scratch),
                         ARENA_ARRAY(scratch, double, width),
                         ARENA_ARRAY(scratch, bool, width)};
    Columns columns = {.numbers.arena = scratch};
    Branch *branches = ARENA_ARRAY(scratch, Branch, ensemble->node_count);
    int *trees = ARENA_ARRAY(scratch, int, (int64_t)layout->groups *size);
    int *filled = ARENA_ARRAY(scratch, int, layout->groups);
    for (int tree = 0, done = 0; tree < ensemble->roots.count; tree++) {
        for (; done < layout->ends[tree]; done++) {
            int index = layout->order.items[done];
            branches[index] = plant_node(&planting, &columns, &ensemble->nodes[index], branches);
        }
        int group = group_of(layout, tree);
        trees[group * size + filled[group]++] =
            forest_tree(&planting.builder, branches[ensemble->roots.items[tree]]);
    }
    for (int group = 0; group < layout->groups; group++)
        while (filled[group] < size)
            trees[group * size + filled[group]++] =
                forest_tree(&planting.builder, plant_leaf(&planting, NULL));

    Value keys = comparison_keys(g, &columns, x);
    Value totals = forest_end(g, &planting.builder, op, keys, trees, layout->groups, size);
    arena_destroy(scratch);
    return t_reshape(g, t_transpose(g, totals, PERMUTATION(1, 0, 2)),
                     shape_with(x->shape, 1, dim(ensemble->outputs)));
}

Tally ensemble_tally(Graph *g, const Ensemble *ensemble, ScalarOp op, Value x)
{
    if (failed(g->diagnostic) || !ensemble->roots.count)
        return (Tally){t_fail(g, "it has no trees")};
    Layout layout = {ensemble, .ends = ARENA_ARRAY(ensemble->scratch, int, ensemble->roots.count),
                     .outputs = ARENA_ARRAY(ensemble->scratch, int, ensemble->node_count)};
    order_trees(g, &layout);
    choose_groups(&layout);
    if (failed(g->diagnostic) ||
        layout.leaf_count * (ensemble->outputs / layout.groups) > MOST_LEAF_NUMBERS)
        return (Tally){t_fail(g, "its leaves times its outputs may be at most 2^27; train "
                                 "fewer or smaller trees")};

    Value scores = plant(g, &layout, op, false, x);
    if (!layout.has_gaps)
        return (Tally){scores};
    Value has_vote = is_above(g, plant(g, &layout, OP_ADD, true, x), 0);
    return (Tally){op == OP_ADD ? scores : t_select(g, has_vote, scores, number_like(g, x, 0)),
                   has_vote};
}
