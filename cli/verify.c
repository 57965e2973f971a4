/* onnxcc verify */
#include "cli/commands.h"
#include "cli/model/inputs.h"
#include "cli/model/outputs.h"
#include "cli/verify/checks.h"
#include "cli/verify/seeds.h"
#include "driver/console.h"
#include "support/escape.h"
#include "support/file.h"
#include "support/folder.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef LIST(const BackEnd *) BackEnds;

static const char *wanted_targets(const Options *options)
{
    return options->compile.device ? options->compile.device : options->on;
}

static bool choose_back_ends(const Model *model, BackEnds *chosen)
{
    const char *list = wanted_targets(model->options);
    for (const BackEnd *back_end = back_ends; !list && back_end < back_ends + BACK_END_COUNT;
         back_end++)
        if (back_end->name && !runner_of(back_end)->is_evaluator)
            LIST_PUSH(model->arena, chosen, back_end);
    Strings names = list ? split_at_commas(model->arena, list) : (Strings){0};
    for (int i = 0; i < names.count; i++) {
        const BackEnd *back_end = back_end_named(names.items[i], model->diagnostic);
        if (!back_end)
            return false;
        if (!runner_of(back_end)->is_evaluator)
            LIST_PUSH(model->arena, chosen, back_end);
    }
    return true;
}

static bool check_repro_folder(const Model *model, const char *folder)
{
    if (access(arena_format(model->arena, "%s/test_data_set_0", folder), F_OK) == 0)
        return fail(model->diagnostic, STATUS_USAGE,
                    "--repro: '%s' holds a test already; name another folder, or remove it",
                    folder);
    if (access(arena_format(model->arena, "%s/model.onnx", folder), F_OK) == 0)
        return fail(model->diagnostic, STATUS_USAGE,
                    "--repro would overwrite '%s/model.onnx'; name another folder", folder);
    return true;
}

static bool check_options(const Model *model)
{
    const Options *options = model->options;
    const ImportOptions *import = &options->compile.import;
    if (!model->driver)
        return fail(model->diagnostic, STATUS_USAGE,
                    "'%s' is compiled already; verify needs the ONNX file", options->compile.model);
    if (options->peer &&
        (options->bindings.count || import->outputs.count || import->images.count ||
         import->image_outputs.count || import->has_quantized_io))
        return fail(model->diagnostic, STATUS_USAGE,
                    "--against runs the model as its file has it, so it does not go with --bind, "
                    "--outputs, --image, --image-output or --io");
    return !options->repro_folder || check_repro_folder(model, options->repro_folder);
}

static bool gives_nan(const Subject *subject)
{
    for (int i = 0; i < subject->model->signature.outputs.count; i++)
        if (has_nan(&subject_reference(subject)[i]))
            return true;
    return false;
}

/*
 * Opens and evaluates the model. If it refuses the random inputs, or gives NaN for them, this tries
 * more cautious ones.
 */
static bool begin(Subject *subject, Model *model, bool *is_seeded)
{
    for (int attempt = 0;; attempt++) {
        Tensor *inputs =
            open_with_inputs(model, model->options->data_folder ? ABSENT_REFUSE : ABSENT_IGNORE);
        if (!inputs)
            return false;
        for (int i = 0; i < model->signature.inputs.count; i++)
            *is_seeded |= !inputs[i].elements;
        if (!*is_seeded)
            return subject_begin(subject, model, inputs);
        bool runs = seed_inputs(inputs, model, attempt) && specialize_on(model, inputs) &&
                    subject_begin(subject, model, inputs);
        if (runs && (attempt || !gives_nan(subject)))
            return true;
        if (!runs && (attempt == SEED_ATTEMPTS - 1 || model->diagnostic->status != STATUS_REFUSED))
            break;
        *model->diagnostic = (Diagnostic){.arena = model->arena};
    }
    fail_context(model->diagnostic,
                 "the model refuses seeded inputs, so give some with --input or --data");
    return false;
}

static void warn_of_constants(Verification *verification)
{
    const Model *model = verification->subject->model;
    for (int i = 0; i < model->signature.outputs.count; i++) {
        if (!part_starts_value(model->signature.outputs.items[i].form.part) ||
            !is_nearly_constant(&subject_reference(verification->subject)[i]))
            continue;
        const char *warning = arena_format(
            model->arena,
            "output '%s' is nearly constant, so a wrong one could match it; try other inputs",
            model->signature.outputs.items[i].name);
        LIST_PUSH(model->arena, &verification->warnings, warning);
        if (!model->options->wants_json)
            fprintf(stderr, "onnxcc: warning: %s\n", escape_terminal(model->arena, warning));
    }
}

static Verdict verdict_on_rounding(const Subject *subject)
{
    return subject->model->options->tolerance > 0 ? VERDICT_TOLERANCE : VERDICT_ROUNDING;
}

/*
 * Each pass and each kernel has been found right, up to rounding. But a small error may grow or
 * overflow on its way to the outputs, so rounding must also explain a large error there.
 */
static void judge_whole(const Subject *subject, Result *result)
{
    const double large_error = 1e-2;
    Difference unexplained = {0};
    if (result->overall.error > large_error)
        unexplained = find_unexplained(subject, result->back_end, result->outputs);
    result->verdict = unexplained.count ? VERDICT_UNEXPLAINED : verdict_on_rounding(subject);
    result->overall = unexplained.count ? unexplained : result->overall;
}

/*
 * Finds the pass or the kernel that causes a difference. If the target agrees with the evaluator on
 * the optimized graph, its kernels are right and need no probes.
 */
static bool explain(Subject *subject, const Artifact *built, Result *result)
{
    const Options *options = subject->model->options;
    int stage = subject_last_stage(subject, result->back_end);
    if (result->overall.count && !check_passes(subject, stage, result))
        return false;
    if (result->verdict == VERDICT_PASS)
        return true;
    bool is_probed = options->report != NULL;
    if (result->overall.count && !is_probed) {
        const Tensor *compiled = subject_outputs_at(subject, stage);
        is_probed = !compiled ||
                    subject_compare(subject, result->outputs, compiled, options->tolerance).count;
    }
    if (failed(subject->model->diagnostic) || (is_probed && !check_kernels(subject, built, result)))
        return false;
    if (result->verdict == VERDICT_AGREES && result->overall.count)
        judge_whole(subject, result);
    return true;
}

/* A target that cannot run here is skipped, unless --on named it. */
static bool try_target(Subject *subject, Result *result)
{
    const Model *model = subject->model;
    Outcome outcome;
    if (!subject_run(subject, result->back_end, &outcome)) {
        if (!outcome.has_failed_running && wanted_targets(model->options))
            return false;
        result->verdict = outcome.has_failed_running ? VERDICT_FAILED : VERDICT_SKIPPED;
        result->remark = subject_take_failure(subject);
        return true;
    }
    result->device = outcome.gpu ? outcome_gpu_string(model->arena, &outcome)
                                 : outcome.artifact->lowered.hardware->cpu;
    result->outputs = outcome.outputs;
    result->overall = subject_compare(subject, result->outputs, subject_reference(subject),
                                      model->options->tolerance);
    return explain(subject, outcome.artifact, result);
}

/*
 * Checks stored outputs or another runtime. Stored outputs have no intermediate values, so the node
 * that is reported for them is only the one that gives the wrong output.
 */
static bool try_other_side(Subject *subject, Result *result)
{
    const Model *model = subject->model;
    const Options *options = model->options;
    result->outputs =
        options->peer ? peer_run(subject)
                      : read_outputs(model, options->data_folder, "pb", subject_reference(subject));
    if (!result->outputs)
        return false;
    result->overall =
        subject_compare(subject, result->outputs, subject_reference(subject), options->tolerance);
    if (!result->overall.count)
        return true;
    Difference unexplained = find_unexplained(subject, NULL, result->outputs);
    result->verdict = unexplained.count ? VERDICT_OTHER_SIDE : verdict_on_rounding(subject);
    result->overall = unexplained.count ? unexplained : result->overall;
    if (!unexplained.count || options->peer)
        return true;
    int producer = listing_producer(model->onnx->imported.listings.items[0], result->overall.name);
    result->node =
        producer < 0 ? NULL : listing_origin(model->onnx->imported.listings.items[0], producer);
    result->remark = "that node gives the output, and an earlier one may be the cause; --against "
                     "finds it, given the runtime that made these outputs";
    return true;
}

static bool has_other_side(const Model *model)
{
    const char *folder = model->options->data_folder;
    return model->options->peer ||
           (folder && access(arena_format(model->arena, "%s/output_0.pb", folder), F_OK) == 0);
}

/*
 * With --exact, compares each target with the first that ran, which it returns. WebGPU is left out,
 * since its compilers may reorder float operations.
 */
static const Result *compare_bits(const Subject *subject, Result *result, const Result *first)
{
    if (!subject->model->options->compile.is_exact || !result->back_end || !result->outputs ||
        verdict_is_fault(result->verdict) ||
        (result->back_end->gpu && result->back_end->gpu->reorders_floats))
        return first;
    if (!first)
        return result;
    result->local = subject_compare(subject, result->outputs, first->outputs, SAME_BITS);
    result->remark =
        arena_format(subject->model->arena, "%s %s",
                     result->local.count ? "against" : "the same bits as", first->name);
    if (result->local.count) {
        result->verdict = VERDICT_BITS;
        result->node = NULL;
    }
    return first;
}

static bool can_narrow(const Subject *subject, const Result *result)
{
    if (result->verdict == VERDICT_OTHER_SIDE)
        return subject->model->options->peer != NULL;
    return verdict_is_fault(result->verdict) && result->verdict != VERDICT_TOLERANCE;
}

/* --repro is written for the first fault only. */
static bool try_all(Subject *subject, Verification *verification)
{
    const char *folder = subject->model->options->repro_folder;
    const Result *first_exact = NULL;
    for (int i = 0; i < verification->results.count; i++) {
        Result *result = &verification->results.items[i];
        console_show_progress(&subject->model->options->compile, result->name);
        bool is_done = (result->back_end ? try_target : try_other_side)(subject, result);
        first_exact = compare_bits(subject, result, first_exact);
        if (is_done && can_narrow(subject, result))
            is_done =
                narrow_down(subject, result,
                            result->verdict == VERDICT_BITS ? first_exact->back_end : NULL, folder);
        console_show_progress(&subject->model->options->compile, NULL);
        if (!is_done) {
            fail_context(subject->model->diagnostic, "%s", result->name);
            return false;
        }
        folder = result->repro ? NULL : folder;
    }
    return true;
}

static bool write_page(const Verification *verification, const char *path)
{
    const Model *model = verification->subject->model;
    Text page = {.arena = model->arena};
    verification_print_page(&page, verification);
    return file_write(path, page.bytes, page.length, model->diagnostic);
}

bool command_verify(Model *model, Text *report)
{
    const Options *options = model->options;
    Arena *arena = model->arena;
    BackEnds chosen = {0};
    Subject subject;
    Verification verification = {&subject};
    Staging staging = {.arena = arena};
    const char *page = options->report ? outputs_add(model, &staging, options->report) : NULL;
    if (failed(model->diagnostic) || !check_options(model) || !choose_back_ends(model, &chosen) ||
        !begin(&subject, model, &verification.is_seeded))
        return false;
    warn_of_constants(&verification);
    for (int i = 0; i < chosen.count; i++)
        LIST_PUSH(arena, &verification.results, (Result){chosen.items[i]->name, chosen.items[i]});
    if (has_other_side(model))
        LIST_PUSH(arena, &verification.results,
                  (Result){options->peer ? path_name(options->peer) : "stored"});
    if (!verification.results.count)
        return fail(model->diagnostic, STATUS_USAGE,
                    "--on ref has nothing to be compared with; add a target, --against, or --data "
                    "with output_0.pb");
    if (!try_all(&subject, &verification) ||
        (page && !(write_page(&verification, page) && outputs_commit(model, &staging))))
        return false;

    (options->wants_json ? verification_print_json : verification_print)(report, &verification);
    bool has_run = false;
    for (int i = 0; i < verification.results.count; i++) {
        const Result *result = &verification.results.items[i];
        has_run |= result->verdict != VERDICT_SKIPPED;
        if (verdict_is_fault(result->verdict))
            return fail(model->diagnostic, STATUS_DIFFERENT, "%s differs", result->name);
    }
    return has_run || fail(model->diagnostic, STATUS_MISSING,
                           "no target can run the model here\n%s", text_string(report));
}
