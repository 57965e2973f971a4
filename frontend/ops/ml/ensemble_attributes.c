#include "frontend/ops/ml/ensemble_attributes.h"

#include "ir/evaluate/evaluate.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static Reals read_tensor(const OnnxNode *node, const char *name)
{
    Graph *g = node->g;
    Value tensor = onnx_tensor(node, name);
    if (!tensor || onnx_failed(node))
        return (Reals){0};
    tensor = t_cast(g, tensor, TYPE_F64);
    int64_t count = constant_count(tensor->shape);
    if (!tensor->is_known || count > INT32_MAX)
        t_fail(g, "the attribute '%s' must be a dense tensor", name);
    if (onnx_failed(node))
        return (Reals){0};
    double *items = ARENA_ARRAY(g->arena, double, count + 1);
    evaluate_known(g, tensor, items);
    return (Reals){(int)count, items};
}

Reals read_reals(const OnnxNode *node, const char *name)
{
    Reals precise = read_tensor(node, arena_format(node->g->arena, "%s_as_tensor", name));
    Reals plain = onnx_floats(node, name);
    if (precise.count && plain.count)
        t_fail(node->g, "it has both '%s' and '%s_as_tensor'", name, name);
    return precise.count ? precise : plain;
}

static const int64_t *read_list(const OnnxNode *node, const char *name, int count)
{
    Integers list = onnx_ints(node, name);
    onnx_check_length(node, list.count, count, name);
    return list.items;
}

static Ensemble begin_ensemble(const OnnxNode *node, int node_count, int64_t outputs,
                               Arena *scratch)
{
    onnx_ignore(node, "nodes_hitrates");
    onnx_ignore(node, "nodes_hitrates_as_tensor");
    if (outputs < 1 || outputs > INT32_MAX)
        t_fail(node->g, "the attribute 'n_targets' is %" PRId64 ", which is out of range", outputs);
    return (Ensemble){scratch, ARENA_ARRAY(scratch, TreeNode, node_count + 1), node_count,
                      .outputs = (int)outputs};
}

/* Fills in what both forms state alike for their first `count` nodes. */
static void read_tests(const OnnxNode *node, Ensemble *ensemble, int count, Reals thresholds)
{
    const int64_t *features = read_list(node, "nodes_featureids", count);
    Integers missing = onnx_ints(node, "nodes_missing_value_tracks_true");
    if (!onnx_check_length(node, thresholds.count, count, "the nodes' thresholds"))
        return;
    for (int i = 0; i < count; i++)
        ensemble->nodes[i] = (TreeNode){.missing_is_true = i < missing.count && missing.items[i],
                                        .feature = features[i],
                                        .values = {1, &thresholds.items[i]}};
}

static void add_vote(Graph *g, Ensemble *ensemble, TreeNode *leaf, int64_t output, double weight)
{
    if (output < 0 || output >= ensemble->outputs)
        t_fail(g, "a leaf votes for class or target %" PRId64 ", but there are %d", output,
               ensemble->outputs);
    Vote vote = {(int)output, weight, leaf->votes};
    leaf->votes = ARENA_COPY(ensemble->scratch, Vote, &vote, 1);
}

/* The form with ids. */

typedef struct NodeId {
    int64_t tree, node;
} NodeId;

/* Finds nodes by their ids. */
typedef struct Directory {
    Graph *g;
    NodeId *ids; /* By index */
    Table known;
} Directory;

static bool same_id(const void *item, const void *other)
{
    return memcmp(item, other, sizeof(NodeId)) == 0;
}

static uint64_t hash_id(NodeId id)
{
    return hash_bytes(0, &id, sizeof id);
}

static int find_node(const Directory *directory, NodeId id)
{
    const NodeId *found = set_find(&directory->known, hash_id(id), &id, same_id);
    if (!found)
        t_fail(directory->g, "tree %" PRId64 " refers to node %" PRId64 ", which it does not have",
               id.tree, id.node);
    return found ? (int)(found - directory->ids) : 0;
}

static bool same_tree(const void *item, const void *other)
{
    return ((const NodeId *)item)->tree == ((const NodeId *)other)->tree;
}

/* A tree's root is the first of its nodes. */
static Directory list_nodes(const OnnxNode *node, Ensemble *ensemble)
{
    Arena *scratch = ensemble->scratch;
    int count = ensemble->node_count;
    const int64_t *trees = read_list(node, "nodes_treeids", count);
    const int64_t *numbers = read_list(node, "nodes_nodeids", count);
    Directory directory = {node->g, ARENA_ARRAY(scratch, NodeId, count + 1), {.arena = scratch}};
    Table roots = {.arena = scratch};
    for (int i = 0; i < count && !onnx_failed(node); i++) {
        NodeId *id = &directory.ids[i];
        *id = (NodeId){trees[i], numbers[i]};
        if (set_find(&directory.known, hash_id(*id), id, same_id))
            t_fail(node->g, "tree %" PRId64 " has node %" PRId64 " twice", id->tree, id->node);
        set_add(&directory.known, hash_id(*id), id);
        uint64_t hash = hash_integer(0, (uint64_t)id->tree);
        if (!set_find(&roots, hash, id, same_tree)) {
            set_add(&roots, hash, id);
            LIST_PUSH(scratch, &ensemble->roots, i);
        }
    }
    return directory;
}

static NodeMode mode_named(Graph *g, const char *name)
{
    static const char *const names[] = {
        [MODE_LEQ] = "BRANCH_LEQ", [MODE_LT] = "BRANCH_LT", [MODE_GTE] = "BRANCH_GTE",
        [MODE_GT] = "BRANCH_GT",   [MODE_EQ] = "BRANCH_EQ", [MODE_NEQ] = "BRANCH_NEQ",
        [MODE_LEAF] = "LEAF",
    };
    for (int mode = 0; mode < COUNT_OF(names); mode++)
        if (names[mode] && strcmp(names[mode], name) == 0)
            return (NodeMode)mode;
    t_fail(g, "a node has the unknown mode '%s'", name);
    return MODE_LEAF;
}

/* Old converters also gave votes to inner nodes, which mean nothing. */
static void read_votes(const OnnxNode *node, Ensemble *ensemble, const Directory *directory,
                       const char *prefix)
{
    Arena *scratch = ensemble->scratch;
    Reals weights = read_reals(node, arena_format(scratch, "%s_weights", prefix));
    int count = weights.count;
    const int64_t *trees = read_list(node, arena_format(scratch, "%s_treeids", prefix), count);
    const int64_t *numbers = read_list(node, arena_format(scratch, "%s_nodeids", prefix), count);
    const int64_t *outputs = read_list(node, arena_format(scratch, "%s_ids", prefix), count);
    for (int i = count - 1; i >= 0 && !onnx_failed(node); i--) {
        TreeNode *leaf = &ensemble->nodes[find_node(directory, (NodeId){trees[i], numbers[i]})];
        if (leaf->mode == MODE_LEAF)
            add_vote(node->g, ensemble, leaf, outputs[i], weights.items[i]);
    }
}

/* Whether the node's false child, which no other node reaches, tests one more value of its set. */
static bool continues_set(const Ensemble *ensemble, const int *parents, const TreeNode *node)
{
    const TreeNode *next = &ensemble->nodes[node->children[false]];
    return node->mode == MODE_EQ && next->mode == MODE_EQ && parents[node->children[false]] == 1 &&
           next->feature == node->feature && next->children[true] == node->children[true];
}

static void absorb_chain(const Ensemble *ensemble, const int *parents, TreeNode *head)
{
    LIST(double) members = {0};
    LIST_PUSH(ensemble->scratch, &members, head->values.items[0]);
    while (continues_set(ensemble, parents, head)) {
        const TreeNode *next = &ensemble->nodes[head->children[false]];
        LIST_PUSH(ensemble->scratch, &members, next->values.items[0]);
        head->missing_is_true |= next->missing_is_true;
        head->children[false] = next->children[false];
    }
    head->mode = MODE_MEMBER;
    head->values = (Reals){members.count, members.items};
}

/*
 * This form has no sets, so LightGBM's categories come as chains of tests for equality. As a set,
 * a chain is searched in logarithmic time.
 */
static void raise_sets(Ensemble *ensemble)
{
    int count = ensemble->node_count;
    int *parents = ARENA_ARRAY(ensemble->scratch, int, count + 1);
    bool *is_link = ARENA_ARRAY(ensemble->scratch, bool, count + 1);
    for (int i = 0; i < ensemble->roots.count; i++)
        parents[ensemble->roots.items[i]]++;
    for (int i = 0; i < count; i++)
        for (int truth = 0; truth < 2 && ensemble->nodes[i].mode != MODE_LEAF; truth++)
            parents[ensemble->nodes[i].children[truth]]++;
    for (int i = 0; i < count; i++)
        if (continues_set(ensemble, parents, &ensemble->nodes[i]))
            is_link[ensemble->nodes[i].children[false]] = true;
    for (int i = 0; i < count; i++)
        if (!is_link[i] && continues_set(ensemble, parents, &ensemble->nodes[i]))
            absorb_chain(ensemble, parents, &ensemble->nodes[i]);
}

Ensemble read_ensemble_by_ids(const OnnxNode *node, const char *prefix, int64_t outputs,
                              Arena *scratch)
{
    Texts modes = onnx_strings(node, "nodes_modes");
    Ensemble ensemble = begin_ensemble(node, modes.count, outputs, scratch);
    read_tests(node, &ensemble, modes.count, read_reals(node, "nodes_values"));
    const int64_t *if_false = read_list(node, "nodes_falsenodeids", modes.count);
    const int64_t *if_true = read_list(node, "nodes_truenodeids", modes.count);
    Directory directory = list_nodes(node, &ensemble);
    for (int i = 0; i < modes.count && !onnx_failed(node); i++) {
        TreeNode *own = &ensemble.nodes[i];
        own->mode = mode_named(node->g, modes.items[i]);
        if (own->mode == MODE_LEAF)
            continue;
        own->children[false] = find_node(&directory, (NodeId){directory.ids[i].tree, if_false[i]});
        own->children[true] = find_node(&directory, (NodeId){directory.ids[i].tree, if_true[i]});
    }
    read_votes(node, &ensemble, &directory, prefix);
    if (!onnx_failed(node))
        raise_sets(&ensemble);
    return ensemble;
}

/* The form with indices. Its leaves follow its other nodes in the ensemble. */

static int checked_node(Graph *g, int64_t index, int count, const char *noun)
{
    if (index >= 0 && index < count)
        return (int)index;
    t_fail(g, "a tree refers to %s %" PRId64 ", but there are %d", noun, index, count);
    return 0;
}

static void read_children(const OnnxNode *node, Ensemble *ensemble, int splits, bool truth)
{
    const int64_t *ids =
        read_list(node, truth ? "nodes_truenodeids" : "nodes_falsenodeids", splits);
    const int64_t *is_leaf =
        read_list(node, truth ? "nodes_trueleafs" : "nodes_falseleafs", splits);
    for (int i = 0; i < splits && !onnx_failed(node); i++)
        ensemble->nodes[i].children[truth] =
            is_leaf[i]
                ? splits + checked_node(node->g, ids[i], ensemble->node_count - splits, "leaf")
                : checked_node(node->g, ids[i], splits, "node");
}

/* The sets lie end to end in the order of their nodes, each followed by a NaN. */
static void read_modes(const OnnxNode *node, Ensemble *ensemble, Reals modes)
{
    Reals members = read_tensor(node, "membership_values");
    for (int i = 0, next = 0; i < modes.count && !onnx_failed(node); i++) {
        TreeNode *own = &ensemble->nodes[i];
        if (!(modes.items[i] >= 0 && modes.items[i] <= MODE_MEMBER)) {
            t_fail(node->g, "a node has the unknown mode %g", modes.items[i]);
            return;
        }
        own->mode = (NodeMode)modes.items[i];
        if (own->mode != MODE_MEMBER)
            continue;
        if (next >= members.count) {
            t_fail(node->g, "the attribute 'membership_values' has no set for node %d", i);
            return;
        }
        int first = next;
        while (next < members.count && !isnan(members.items[next]))
            next++;
        own->values = (Reals){next++ - first, &members.items[first]};
    }
}

Ensemble read_ensemble_by_indices(const OnnxNode *node, Arena *scratch)
{
    Reals modes = read_tensor(node, "nodes_modes"), weights = read_tensor(node, "leaf_weights");
    int splits = modes.count;
    Ensemble ensemble =
        begin_ensemble(node, splits + weights.count, onnx_int(node, "n_targets", 0), scratch);
    read_tests(node, &ensemble, splits, read_tensor(node, "nodes_splits"));
    read_modes(node, &ensemble, modes);
    read_children(node, &ensemble, splits, false);
    read_children(node, &ensemble, splits, true);
    const int64_t *outputs = read_list(node, "leaf_targetids", weights.count);
    for (int i = 0; i < weights.count && !onnx_failed(node); i++) {
        ensemble.nodes[splits + i].mode = MODE_LEAF;
        add_vote(node->g, &ensemble, &ensemble.nodes[splits + i], outputs[i], weights.items[i]);
    }
    Integers roots = onnx_ints(node, "tree_roots");
    for (int i = 0; i < roots.count; i++)
        LIST_PUSH(scratch, &ensemble.roots, checked_node(node->g, roots.items[i], splits, "node"));
    return ensemble;
}
