#include "cli/model/model.h"

#include "cli/data/data.h"

#include <string.h>

/* The options for the driver, with the files of --bind read. NULL after a failure. */
static const CompileOptions *read_bindings(const Options *options, Arena *arena,
                                           Diagnostic *diagnostic)
{
    CompileOptions *compile = ARENA_COPY(arena, CompileOptions, &options->compile, 1);
    for (int i = 0; i < options->bindings.count; i++) {
        NamedFile file = options->bindings.items[i];
        DataFile data = {0};
        if (!tensor_file_read(&data, file.path, arena, diagnostic))
            return NULL;
        LIST_PUSH(arena, &compile->import.bound,
                  (NamedTensor){file.name, .tensor = data.tensor, .strings = data.strings});
    }
    return compile;
}

Model *model_create(const Options *options, Arena *arena, Diagnostic *diagnostic)
{
    Model *model = ARENA_NEW(arena, Model);
    *model = (Model){options, arena, diagnostic};
    const char *path = options->compile.model, *extension = path_extension(path);
    if (strcmp(extension, ".a") == 0 || strcmp(extension, ".o") == 0) {
        fail(diagnostic, STATUS_USAGE, "'%s' is for a linker; give the ONNX file, or a .so", path);
    } else if (strcmp(extension, ".dll") == 0 || strcmp(extension, ".dylib") == 0) {
        fail(diagnostic, STATUS_USAGE, "'%s' is for another system; give the ONNX file, or a .so",
             path);
    } else if (strcmp(extension, ".so") != 0) {
        const CompileOptions *compile = read_bindings(options, arena, diagnostic);
        model->driver = compile ? driver_create(compile, arena, diagnostic) : NULL;
    } else if (options->command == COMMAND_COMPILE || options->compile_option) {
        fail(diagnostic, STATUS_USAGE, "'%s' is compiled already; %s needs the ONNX file", path,
             options->compile_option ? options->compile_option : "compiling");
    }
    return failed(diagnostic) ? NULL : model;
}

static void take_signature(Model *model, Signature signature)
{
    model->signature = signature;
    model->strings = string_table_copy(signature.boundary->strings, model->arena);
}

static bool open_library(Model *model)
{
    if (!model->library)
        model->library =
            library_open(model->options->compile.model, model->arena, model->diagnostic);
    if (model->library)
        take_signature(model, model->library->signature);
    return model->library != NULL;
}

bool model_open(Model *model, NamedTensors samples)
{
    if (!model->driver)
        return open_library(model);
    if (model->onnx)
        driver_free_graph(model->onnx);
    model->onnx = driver_import(model->driver, samples);
    if (model->onnx)
        take_signature(model, model->onnx->signature);
    return model->onnx != NULL;
}

Strings model_sources(const Model *model)
{
    Strings sources = {0};
    for (int i = 0; model->onnx && i < model->onnx->imported.files.count; i++)
        LIST_PUSH(model->arena, &sources, model->onnx->imported.files.items[i]);
    for (int i = 0; i < model->options->bindings.count; i++)
        LIST_PUSH(model->arena, &sources, model->options->bindings.items[i].path);
    return sources;
}

/* A library says for itself whether it is for Vulkan, so only --on needs a check. */
static const BackEnd *check_library_runner(const Model *model)
{
    const Options *options = model->options;
    const BackEnd *back_end =
        options->on ? back_end_named(options->on, model->diagnostic) : &back_ends[BACK_END_NATIVE];
    if (back_end && !runner_of(back_end)->runs_libraries)
        fail(model->diagnostic, STATUS_USAGE,
             "'%s' is compiled already; --on %s needs the ONNX file", options->compile.model,
             back_end->name);
    return failed(model->diagnostic) ? NULL : back_end;
}

const BackEnd *model_check_runner(const Model *model)
{
    if (!model->driver)
        return check_library_runner(model);
    const Options *options = model->options;
    const BackEnd *back_end = model->driver->back_end;
    if (options->compile.wants_profile && !runner_of(back_end)->profiles)
        fail(model->diagnostic, STATUS_USAGE, "--profile: --on %s cannot time launches",
             back_end->name);
    if ((options->gpu || options->pipeline_cache) && !runner_of(back_end)->uses_vulkan)
        fail(model->diagnostic, STATUS_USAGE, "%s is only for --on vulkan",
             options->gpu ? "--gpu" : "--pipeline-cache");
    return failed(model->diagnostic) ? NULL : back_end;
}

Job job_from_options(const Options *options, const Tensor *inputs, int64_t runs)
{
    return (Job){.inputs = inputs,
                 .runs = runs,
                 .threads = options->threads,
                 .gpu = options->gpu,
                 .pipeline_cache = options->pipeline_cache,
                 .is_profiled = options->compile.wants_profile};
}

static bool run_library(const Model *model, Job job, Outcome *outcome)
{
    const Library *library = model->library;
    const char *on = model->options->on;
    if (on && strcmp(on, library->device ? library->device : "native") != 0)
        return fail(model->diagnostic, STATUS_USAGE,
                    "'%s' was compiled for %s, so it does not run --on %s", library->path,
                    library->device ? library->device : "the CPU", on);
    return library_run(library, job, outcome, model->arena, model->diagnostic);
}

bool model_run(const Model *model, Job job, Outcome *outcome)
{
    if (model->library)
        return run_library(model, job, outcome);
    if (runner_of(model->driver->back_end)->is_evaluator)
        return run_evaluator(model->driver, model->onnx->imported.graph, job, outcome);
    const Artifact *artifact =
        run_is_possible(model->driver) ? driver_compile(model->driver, model->onnx) : NULL;
    return artifact && run_artifact(artifact, job, outcome);
}
