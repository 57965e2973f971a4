/* onnxcc MODEL.onnx -o OUT */
#include "cli/commands.h"
#include "cli/model/outputs.h"
#include "cli/report/report.h"
#include "support/escape.h"
#include "support/file.h"
#include "support/folder.h"

static bool put_make_word(Text *rule, const char *path, Diagnostic *diagnostic)
{
    const char *word = escape_make(rule->arena, path);
    if (!word)
        return fail(diagnostic, STATUS_REFUSED,
                    "--depfile: Make has no way to spell '%s'; rename the file", path);
    text_put(rule, word);
    return true;
}

static bool stage_depfile(const Model *model, Staging *staging)
{
    const Options *options = model->options;
    Strings sources = model_sources(model);
    Text rule = {.arena = model->arena};
    put_make_word(&rule, options->compile.output, model->diagnostic);
    text_put(&rule, ":");
    for (int i = 0; i < sources.count; i++) {
        text_put(&rule, " ");
        put_make_word(&rule, sources.items[i], model->diagnostic);
    }
    text_put(&rule, "\n");
    /* Without a rule for it, Make would stop at a file that the model no longer needs. */
    for (int i = 1; i < sources.count; i++) {
        put_make_word(&rule, sources.items[i], model->diagnostic);
        text_put(&rule, ":\n");
    }
    const char *staged = staging_add(staging, options->depfile, model->diagnostic);
    return !failed(model->diagnostic) &&
           file_write(staged, rule.bytes, rule.length, model->diagnostic);
}

static void summarize(Text *report, const Artifact *artifact, const char *side_files)
{
    Arena *arena = report->arena;
    Footprint footprint = artifact->footprint;
    int kernels = artifact->program->kernels.count;
    text_printf(report, "%s, %s: %d kernel%s for %s, %s of weights, ",
                escape_terminal(arena, artifact->driver->options->output),
                escape_terminal(arena, side_files), kernels, kernels == 1 ? "" : "s",
                artifact->lowered.hardware->summary,
                quantity_string(arena, (double)footprint.weight_bytes, "B"));
    if (footprint.workspace_bytes < 0)
        text_put(report, "dynamic shapes\n");
    else
        text_printf(report, "%s of workspace\n",
                    quantity_string(arena, (double)footprint.workspace_bytes, "B"));
}

static void summarize_as_json(Text *report, const Model *model, const Artifact *artifact)
{
    Strings sources = model_sources(model);
    json_t *root = json_object();
    json_put(root, "sources", json_texts(report->arena, sources.items, sources.count));
    json_put(root, "weight_bytes", json_integer(artifact->footprint.weight_bytes));
    json_put(root, "workspace_bytes", cost_json(artifact->footprint.workspace_bytes));
    json_print(report, root);
}

/* Finds a wrong path before a long compilation. The files of weights are known only after it. */
static bool check_paths(const Model *model)
{
    const Options *options = model->options;
    const char *stem = path_without_extension(model->arena, options->compile.output);
    Staging trial = {.arena = model->arena};
    if (!outputs_add(model, &trial, options->compile.output))
        return false;
    for (const char *const *suffix = model->driver->back_end->side_suffixes; *suffix; suffix++)
        if (!outputs_add(model, &trial, arena_format(model->arena, "%s%s", stem, *suffix)))
            return false;
    return (!options->compile.has_demo ||
            outputs_add(model, &trial, arena_format(model->arena, "%s.html", stem))) &&
           (!options->depfile || outputs_add(model, &trial, options->depfile));
}

static const Artifact *compile(Model *model)
{
    return model_open(model, (NamedTensors){0}) ? driver_compile(model->driver, model->onnx) : NULL;
}

bool command_compile(Model *model, Text *report)
{
    const CompileOptions *options = &model->options->compile;
    if (!options->output && options->dump && !model->options->depfile)
        return compile(model) || !failed(model->diagnostic);
    if (!options->output)
        return fail(model->diagnostic, STATUS_USAGE, "no output given; add, for example, -o %s.so",
                    path_without_extension(model->arena, path_name(options->model)));

    Staging staging = {.arena = model->arena};
    const Artifact *artifact = check_paths(model) ? compile(model) : NULL;
    const char *side_files = artifact ? driver_write(artifact, options->output, &staging) : NULL;
    if (!side_files || (model->options->depfile && !stage_depfile(model, &staging)) ||
        !outputs_commit(model, &staging))
        return false;
    if (model->options->wants_json)
        summarize_as_json(report, model, artifact);
    else if (!options->dump)
        summarize(report, artifact, side_files);
    return true;
}
