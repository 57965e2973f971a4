#include "cli/verify/result.h"

#include "cli/report/report.h"
#include "support/escape.h"

#include <inttypes.h>
#include <math.h>

static const struct {
    const char *key, *words;
} verdicts[] = {
#define X(name, key, words) {key, words},
    VERDICTS(X)
#undef X
};

bool verdict_is_fault(Verdict verdict)
{
    return verdict > VERDICT_ROUNDING;
}

/* The worst tensor that is beyond the tolerance although the outputs agree, or NULL. */
static const Point *worst_stray(const Result *result)
{
    const Point *worst = NULL;
    for (int i = 0; i < result->points.count && result->verdict == VERDICT_AGREES; i++) {
        const Point *point = &result->points.items[i];
        if (point->strays && (!worst || point->error > worst->error))
            worst = point;
    }
    return worst;
}

const char *result_words(const Result *result)
{
    return worst_stray(result) ? "agrees at the outputs, but strays inside by rounding"
                               : verdicts[result->verdict].words;
}

const char *error_string(Arena *arena, double error)
{
    return error > 0 ? arena_format(arena, "%.1e", error) : "0";
}

static const char *difference_string(Arena *arena, const Difference *difference)
{
    const char *tensor = difference->name ? arena_format(arena, "'%s'", difference->name)
                                          : "the result, in onnxcc's own layout,";
    if (difference_is_of_shapes(difference))
        return arena_format(arena, "%s has the shape %s, against %s", tensor,
                            shape_string(arena, difference->got_shape),
                            shape_string(arena, difference->wanted_shape));
    return arena_format(arena, "%s at %s is %s, against %s; %" PRId64 " element%s", tensor,
                        shape_string(arena, difference_position(difference)),
                        element_string(arena, difference->type, difference->got),
                        element_string(arena, difference->type, difference->wanted),
                        difference->count, difference->count == 1 ? " differs" : "s differ");
}

static const char *launch_string(Arena *arena, const LaunchRecord *launch)
{
    Text text = {.arena = arena};
    text_printf(&text, "%s (%s)", launch->kernel->name, launch->schedule);
    for (int i = 0; i < launch->nodes.count; i++)
        text_printf(&text, "%s %s", i ? "," : ", which computes", launch->nodes.items[i]);
    return text_string(&text);
}

static const char *attributes_string(Arena *arena, const Origin *origin)
{
    Text text = {.arena = arena};
    AttributeTexts attributes = origin_attributes(origin, arena);
    for (int i = 0; i < attributes.count; i++)
        text_printf(&text, "%s%s=%s", i ? " " : "", attributes.items[i].name,
                    attributes.items[i].value);
    return attributes.count ? text_string(&text) : "none";
}

Facts result_facts(const Result *result, Arena *arena)
{
    Facts facts = {0};
    if (result->node) {
        const char *label = result->verdict == VERDICT_ROUNDING ? "shows from" : "node";
        LIST_PUSH(arena, &facts, (Fact){label, origin_string(arena, result->node)});
        LIST_PUSH(arena, &facts, (Fact){"attributes", attributes_string(arena, result->node)});
    }
    const Point *stray = worst_stray(result);
    if (stray)
        LIST_PUSH(arena, &facts,
                  (Fact){"inside",
                         arena_format(arena,
                                      "%s is off by %s; every kernel is right, and that fades "
                                      "before the outputs",
                                      origin_string(arena, stray->origin),
                                      error_string(arena, fmax(stray->error, stray->own_error)))});
    if (result->pass)
        LIST_PUSH(arena, &facts, (Fact){"pass", result->pass});
    if (result->launch)
        LIST_PUSH(arena, &facts, (Fact){"kernel", launch_string(arena, result->launch)});
    if (result->local.count)
        LIST_PUSH(arena, &facts, (Fact){"worst", difference_string(arena, &result->local)});
    if (result->overall.count)
        LIST_PUSH(arena, &facts, (Fact){"output", difference_string(arena, &result->overall)});
    if (result->remark && result->verdict != VERDICT_SKIPPED)
        LIST_PUSH(arena, &facts, (Fact){"note", result->remark});
    if (result->repro)
        LIST_PUSH(arena, &facts,
                  (Fact){"repro",
                         arena_format(arena, "%s  # %d node%s", result->repro, result->repro_nodes,
                                      result->repro_nodes == 1 ? "" : "s")});
    return facts;
}

static void print_row(Text *text, const Result *result)
{
    Arena *arena = text->arena;
    text_printf(text, "  %-12s %8s  %s", escape_terminal(arena, result->name),
                result->outputs ? error_string(arena, result->overall.error) : "",
                result_words(result));
    if (result->verdict == VERDICT_SKIPPED)
        text_printf(text, ": %s", escape_terminal_lines(arena, result->remark));
    else if (result->device)
        text_printf(text, ", on %s", result->device);
    text_put(text, "\n");
}

void verification_print(Text *text, const Verification *verification)
{
    Arena *arena = text->arena;
    const Model *model = verification->subject->model;
    if (verification->is_seeded)
        text_printf(text, "Inputs, from seed %d where none is given\n", model->options->seed);
    else
        text_put(text, "Inputs\n");
    tensor_infos_print(
        text, signature_of_tensors(model->signature.inputs, verification->subject->inputs, arena),
        model->signature.boundary);
    text_put(text, "Largest difference from the evaluator, over the largest value\n");
    for (int i = 0; i < verification->results.count; i++)
        print_row(text, &verification->results.items[i]);
    for (int i = 0; i < verification->results.count; i++) {
        const Result *result = &verification->results.items[i];
        Facts facts = result_facts(result, arena);
        if (facts.count)
            text_printf(text, "\n%s: %s\n", escape_terminal(arena, result->name),
                        result_words(result));
        for (int j = 0; j < facts.count; j++)
            text_printf(text, "  %-11s %s\n", facts.items[j].label,
                        (facts.items[j].text == result->remark
                             ? escape_terminal_lines
                             : escape_terminal)(arena, facts.items[j].text));
    }
}

static json_t *node_json(Arena *arena, const Origin *origin)
{
    json_t *node = json_object();
    json_put(node, "operator", json_text(arena, origin->operator_name));
    json_put(node, "name", json_text(arena, origin->node_name));
    json_put(node, "output", json_text(arena, origin->tensor_name));
    json_t *values = json_put(node, "attributes", json_object());
    AttributeTexts attributes = origin_attributes(origin, arena);
    for (int i = 0; i < attributes.count; i++)
        json_put(values, escape_broken_utf8(arena, attributes.items[i].name),
                 json_text(arena, attributes.items[i].value));
    return node;
}

static json_t *position_json(Shape position)
{
    json_t *indices = json_array();
    for (int i = 0; i < position.rank; i++)
        json_push(indices, json_integer(position.dims[i].constant));
    return indices;
}

static json_t *difference_json(Arena *arena, const Difference *difference)
{
    bool is_of_shapes = difference_is_of_shapes(difference);
    const char *got = is_of_shapes ? shape_string(arena, difference->got_shape)
                                   : element_string(arena, difference->type, difference->got);
    const char *wanted = is_of_shapes ? shape_string(arena, difference->wanted_shape)
                                      : element_string(arena, difference->type, difference->wanted);
    json_t *worst = json_object();
    json_put(worst, "count", json_integer(difference->count));
    json_put(worst, "position",
             is_of_shapes ? json_null() : position_json(difference_position(difference)));
    json_put(worst, "tensor", json_text(arena, difference->name));
    json_put(worst, "got", json_string(got));
    json_put(worst, "wanted", json_string(wanted));
    return worst;
}

static json_t *result_json(Arena *arena, const Result *result)
{
    const Difference *worst = result->local.count ? &result->local : &result->overall;
    json_t *row = json_object();
    json_put(row, "name", json_text(arena, result->name));
    json_put(row, "error",
             result->outputs ? json_rounded(result->overall.error, FIGURE_DIGITS) : json_null());
    json_put(row, "verdict", json_text(arena, verdicts[result->verdict].key));
    json_put(row, "device", json_text(arena, result->device));
    json_put(row, "remark", json_text(arena, result->remark));
    json_put(row, "pass", json_text(arena, result->pass));
    json_put(row, "kernel",
             result->launch ? json_string(result->launch->kernel->name) : json_null());
    json_put(row, "repro", json_text(arena, result->repro));
    json_put(row, "node", result->node ? node_json(arena, result->node) : json_null());
    json_put(row, "worst", worst->count ? difference_json(arena, worst) : json_null());
    return row;
}

void verification_print_json(Text *text, const Verification *verification)
{
    Arena *arena = text->arena;
    const Subject *subject = verification->subject;
    TensorInfos inputs =
        signature_of_tensors(subject->model->signature.inputs, subject->inputs, arena);
    json_t *root = json_object();
    json_put(root, "inputs", tensor_infos_json(arena, inputs, subject->model->signature.boundary));
    json_put(root, "warnings",
             json_texts(arena, verification->warnings.items, verification->warnings.count));
    json_t *results = json_put(root, "results", json_array());
    for (int i = 0; i < verification->results.count; i++)
        json_push(results, result_json(arena, &verification->results.items[i]));
    json_print(text, root);
}
