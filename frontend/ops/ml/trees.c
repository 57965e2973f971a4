/* The three operators on tree ensembles. Doubles stay doubles, and other inputs become f32. */
#include "frontend/ops/ml/ensemble_attributes.h"
#include "frontend/ops/ml/scores.h"

#include <inttypes.h>
#include <math.h>

/* In TreeEnsemble's numbering. */
typedef enum Aggregate { AGGREGATE_AVERAGE, AGGREGATE_SUM, AGGREGATE_MIN, AGGREGATE_MAX } Aggregate;

static Tally tally_rows(const OnnxNode *node, const Ensemble *ensemble, ScalarOp op)
{
    return ensemble_tally(node->g, ensemble, op, as_real(node->g, feature_rows(node)));
}

static Value regress(Graph *g, const OnnxNode *node, const Ensemble *ensemble, Aggregate aggregate)
{
    ScalarOp op = aggregate == AGGREGATE_MIN   ? OP_MIN
                  : aggregate == AGGREGATE_MAX ? OP_MAX
                                               : OP_ADD;
    Value scores = tally_rows(node, ensemble, op).scores;
    if (aggregate != AGGREGATE_AVERAGE)
        return scores;
    return t_div(g, scores, number_like(g, scores, ensemble->roots.count));
}

static Value plus_bases(const OnnxNode *node, Value scores, Reals bases)
{
    if (!bases.count || onnx_failed(node))
        return scores;
    onnx_check_length(node, bases.count, (int)scores->shape.dims[1].constant, "base_values");
    return t_add(node->g, scores, vector_of_reals(node->g, scores->type, bases));
}

void lower_tree_ensemble_regressor(Graph *g, OnnxNode *node)
{
    static const char *const names[] = {"SUM", "AVERAGE", "MIN", "MAX", NULL};
    static const Aggregate named[] = {AGGREGATE_SUM, AGGREGATE_AVERAGE, AGGREGATE_MIN,
                                      AGGREGATE_MAX};
    Aggregate aggregate = named[onnx_choice(node, "aggregate_function", names)];
    Arena *scratch = arena_create();
    Ensemble ensemble =
        read_ensemble_by_ids(node, "target", onnx_int(node, "n_targets", 0), scratch);
    Value scores = regress(g, node, &ensemble, aggregate);
    arena_destroy(scratch);
    scores = plus_bases(node, scores, read_reals(node, "base_values"));
    node->out[0] = t_cast(g, transformed(g, scores, transform_attribute(node)), TYPE_F32);
}

static int numbered_choice(const OnnxNode *node, const char *name, int fallback, int last)
{
    int64_t choice = onnx_int(node, name, fallback);
    if (choice >= 0 && choice <= last)
        return (int)choice;
    t_fail(node->g, "the attribute '%s' is %" PRId64 ", but must be 0 to %d", name, choice, last);
    return fallback;
}

void lower_tree_ensemble(Graph *g, OnnxNode *node)
{
    int aggregate = numbered_choice(node, "aggregate_function", AGGREGATE_SUM, AGGREGATE_MAX);
    int transform = numbered_choice(node, "post_transform", TRANSFORM_NONE, TRANSFORM_PROBIT);
    onnx_check_float(node, node->in[0], "the input");
    Arena *scratch = arena_create();
    Ensemble ensemble = read_ensemble_by_indices(node, scratch);
    Value scores = regress(g, node, &ensemble, (Aggregate)aggregate);
    arena_destroy(scratch);
    node->out[0] = t_cast(g, transformed(g, scores, (Transform)transform), node->in[0]->type);
}

static bool has_vote_for(const OnnxNode *node, int64_t class)
{
    Integers classes = onnx_ints(node, "class_ids");
    for (int i = 0; i < classes.count; i++)
        if (classes.items[i] == class)
            return true;
    return false;
}

/*
 * ONNX Runtime's rules for two classes, for which the converters write. Those give every vote to
 * class 0, and mean by it the score of the second class: a margin if some weight is negative, and
 * otherwise a probability.
 */
static void classify_two(Graph *g, OnnxNode *node, Value labels, Value scores, Reals bases)
{
    Transform transform = transform_attribute(node);
    bool has_first = has_vote_for(node, 0), has_second = has_vote_for(node, 1);
    bool is_margin = (has_first && has_second) || has_negative(read_reals(node, "class_weights"));
    Value first = t_slice_axis(g, scores, 1, dim(0), dim(1), 1);
    Value second = has_second ? t_slice_axis(g, scores, 1, dim(1), dim(1), 1)
                              : zeros_of(g, scores->type, first->shape);
    if (bases.count > 2)
        onnx_check_length(node, bases.count, 2, "base_values");
    if (has_second && bases.count == 2) {
        second = plus(g, has_first ? first : second, bases.items[1]);
        first = t_unary(g, OP_NEG, second);
    } else if (has_first && bases.count) {
        first = plus(g, first, bases.items[0]);
    }
    node->out[0] =
        binary_labels(g, labels, is_above(g, has_second ? second : first, is_margin ? 0 : 0.5));
    node->out[1] = has_second || bases.count == 2
                       ? transformed(g, t_concat(g, (Value[]){first, second}, 2, 1), transform)
                       : binary_scores(g, first, is_margin, transform);
}

/* A class with neither a vote nor a base value cannot win. */
static void classify_many(Graph *g, OnnxNode *node, Value labels, Tally tally, Reals bases)
{
    Value scores = plus_bases(node, tally.scores, bases), ranked = scores;
    if (tally.has_vote && !bases.count)
        ranked = t_select(g, tally.has_vote, scores, number_like(g, scores, -INFINITY));
    node->out[0] = best_labels(g, labels, ranked);
    node->out[1] = transformed(g, scores, transform_attribute(node));
}

void lower_tree_ensemble_classifier(Graph *g, OnnxNode *node)
{
    Value labels = class_labels(node, "classlabels_int64s");
    Reals bases = read_reals(node, "base_values");
    if (onnx_failed(node))
        return;
    int64_t classes = labels->shape.dims[0].constant;
    int64_t outputs = classes == 2 && !has_vote_for(node, 1) ? 1 : classes;
    Arena *scratch = arena_create();
    Ensemble ensemble = read_ensemble_by_ids(node, "class", outputs, scratch);
    Tally tally = tally_rows(node, &ensemble, OP_ADD);
    arena_destroy(scratch);
    if (onnx_failed(node))
        return;
    if (classes == 2)
        classify_two(g, node, labels, tally.scores, bases);
    else
        classify_many(g, node, labels, tally, bases);
    node->out[1] = t_cast(g, node->out[1], TYPE_F32);
}
