#include "cli/engine.h"

#include "cli/device.h"
#include "cli/driver.h"
#include "cli/dump.h"
#include "cli/library.h"
#include "cli/web.h"
#include "support/escape.h"
#include "support/folder.h"
#include "support/suggest.h"

#include <stdio.h>
#include <string.h>

static bool run_native(Model *model, Job job, Outcome *outcome)
{
    const char *named = model->options->engine;
    if (model->library && named && strcmp(named, model->device ? model->device : "native") != 0)
        return fail(model->diagnostic, STATUS_USAGE,
                    "'%s' was compiled for %s, so it does not run --on %s", model->library,
                    model->device ? model->device : "the CPU", named);
    if (model->library)
        return library_run(model, model->library, job, outcome);
    if (model->options->triple && !model->machine.is_host)
        return fail(model->diagnostic, STATUS_MISSING,
                    "this machine cannot run code for %s; leave out --target",
                    model->machine.triple);
    if (!model_lower(model))
        return false;
    const char *folder = folder_temporary(NULL, model->arena, model->diagnostic);
    if (!folder)
        return false;
    const char *path = arena_format(model->arena, "%s/model.so", folder);
    return model_write(model, path, NATIVE_SHARED) && library_run(model, path, job, outcome);
}

typedef struct Evaluation {
    const Graph *graph;
    const Tensor *inputs;
    Tensor *outputs;
    Arena *arena; /* Of the latest outputs */
} Evaluation;

static bool evaluate_once(void *context)
{
    Evaluation *evaluation = context;
    arena_destroy(evaluation->arena);
    evaluation->arena = arena_create();
    return evaluate_graph(evaluation->graph, evaluation->inputs, evaluation->outputs,
                          evaluation->arena);
}

static void release_outputs(void *arena)
{
    arena_destroy(arena);
}

/* It runs the graph as imported, so that it can tell on a wrong pass. */
static bool run_reference(Model *model, Job job, Outcome *outcome)
{
    const char *stage = model->options->dump;
    if (stage && strcmp(stage, "import") != 0)
        return fail(model->diagnostic, STATUS_USAGE,
                    "--dump %s: the only stage of --on ref is 'import'", stage);
    dump_graph(model, "import");
    if (model->options->halves_weights)
        fputs("onnxcc: note: --on ref keeps the model's own weights, so it gives the answer that "
              "--weights f16 approximates\n",
              stderr);
    Evaluation evaluation = {model->imported.graph, job.inputs, outcome->outputs};
    outcome->threads = 1;
    bool ran = time_runs(&outcome->timing, job.runs, evaluate_once, &evaluation, model->arena);
    arena_defer(model->arena, release_outputs, evaluation.arena);
    return ran;
}

const Engine engines[] = {
    {"native", run_native, .runs_libraries = true, .profiles = true},
    {"ref", run_reference, .is_evaluator = true},
    {"c", driver_run},
    {"wasm", web_run},
    {"vulkan", run_native, .runs_libraries = true, .profiles = true},
    {"webgpu", web_run, .profiles = true},
    {NULL},
};

static bool check_engine(const Model *model, const Engine *engine)
{
    const Options *options = model->options;
    if (model->library && !engine->runs_libraries)
        return fail(model->diagnostic, STATUS_USAGE,
                    "'%s' is compiled already; --on %s needs the ONNX file", model->library,
                    engine->name);
    if (options->wants_profile && !engine->profiles)
        return fail(model->diagnostic, STATUS_USAGE, "--profile: --on %s cannot time launches",
                    engine->name);
    /* Whether a library is for Vulkan is for its session to say. */
    if ((options->gpu || options->pipeline_cache) && !model->library &&
        strcmp(engine->name, "vulkan") != 0)
        return fail(model->diagnostic, STATUS_USAGE, "%s is only for --on vulkan",
                    options->gpu ? "--gpu" : "--pipeline-cache");
    return true;
}

const Engine *engine_named(const char *name, Diagnostic *diagnostic)
{
    Suggestion suggestion = {.arena = diagnostic->arena, .typed = name};
    for (const Engine *engine = engines; engine->name; engine++) {
        if (strcmp(engine->name, name) == 0)
            return engine;
        suggestion_offer(&suggestion, engine->name);
    }
    fail(diagnostic, STATUS_USAGE, "--on: unknown target '%s'%s", name,
         suggestion_hint(&suggestion));
    return NULL;
}

const Engine *engine_choose(const Model *model)
{
    const Device *device = device_wanted(model->options);
    const char *name = device ? device->name : model->options->engine;
    const Engine *engine = name ? engine_named(name, model->diagnostic) : engines;
    return engine && check_engine(model, engine) ? engine : NULL;
}

const char *outcome_gpu_string(Arena *arena, const Outcome *outcome)
{
    const char *name = escape_terminal(arena, outcome->gpu);
    if (strcmp(outcome->gpu_kind, "software") == 0)
        return arena_format(arena, "%s, a software driver that runs on the CPU", name);
    return arena_format(arena, "%s (%s)", name, escape_terminal(arena, outcome->gpu_kind));
}
