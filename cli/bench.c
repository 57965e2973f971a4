/* onnxcc bench */
#include "cli/commands.h"
#include "cli/model/inputs.h"
#include "cli/model/outputs.h"
#include "cli/report/profile.h"
#include "cli/report/report.h"
#include "cli/run/run.h"
#include "support/escape.h"

#include <inttypes.h>

static void print_text(Text *report, const Profile *profile, const char *on, Signature timed,
                       Outcome outcome)
{
    Arena *arena = report->arena;
    Timing timing = outcome.timing;
    text_put(report, "Inputs\n");
    tensor_infos_print(report, timed.inputs, timed.boundary);
    text_printf(report, "%" PRId64 " run%s on %s with ", timing.runs, timing.runs == 1 ? "" : "s",
                escape_terminal(arena, on));
    if (outcome.gpu)
        text_printf(report, "%s\n", outcome_gpu_string(arena, &outcome));
    else
        text_printf(report, "%d thread%s\n", outcome.threads, outcome.threads == 1 ? "" : "s");
    text_printf(report, "  median     %s\n", duration_string(arena, timing.median));
    text_printf(report, "  fastest    %s\n", duration_string(arena, timing.min));
    text_printf(report, "  90%% under  %s\n", duration_string(arena, timing.ninetieth));
    text_printf(report, "  first run  %s\n", duration_string(arena, timing.first));
    if (outcome.launches)
        profile_print(report, profile);
}

static void print_json(Text *report, const Profile *profile, const char *on, Signature timed,
                       Outcome outcome)
{
    Timing timing = outcome.timing;
    Arena *arena = report->arena;
    json_t *root = json_object();
    json_put(root, "on", json_text(arena, on));
    if (outcome.gpu) {
        json_put(root, "gpu", json_text(arena, outcome.gpu));
        json_put(root, "gpu_kind", json_text(arena, outcome.gpu_kind));
    }
    json_put(root, "threads", json_integer(outcome.threads));
    json_put(root, "inputs", tensor_infos_json(arena, timed.inputs, timed.boundary));
    json_put(root, "runs", json_integer(timing.runs));
    json_put(root, "median_ms", milliseconds_json(timing.median));
    json_put(root, "min_ms", milliseconds_json(timing.min));
    json_put(root, "p90_ms", milliseconds_json(timing.ninetieth));
    json_put(root, "first_ms", milliseconds_json(timing.first));
    if (outcome.launches)
        put_profile(root, arena, profile);
    json_print(report, root);
}

bool command_bench(Model *model, Text *report)
{
    Arena *arena = model->arena;
    const Options *options = model->options;
    Staging staging = {.arena = arena};
    const char *trace = options->trace ? outputs_add(model, &staging, options->trace) : NULL;
    const BackEnd *back_end = failed(model->diagnostic) ? NULL : model_check_runner(model);
    const Tensor *inputs = back_end ? open_with_inputs(model, ABSENT_MAKE_UP) : NULL;
    if (!inputs)
        return false;
    Job job = job_from_options(options, inputs, options->runs ? options->runs : RUNS_FOR_A_SECOND);
    Outcome outcome;
    if (!model_run(model, job, &outcome))
        return false;

    Profile profile = {outcome.artifact, outcome.launches};
    if (profile.times && !peak_measure(&profile.peak, model->driver, outcome.threads))
        return false;
    if (trace && !(profile_write_trace(&profile, trace) && outputs_commit(model, &staging)))
        return false;

    Signature timed = model->signature;
    timed.inputs = signature_of_tensors(required_inputs(model->signature), inputs, arena);
    const char *on =
        model->library && model->library->device ? model->library->device : back_end->name;
    (options->wants_json ? print_json : print_text)(report, &profile, on, timed, outcome);
    return true;
}
