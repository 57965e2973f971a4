#include "cli/web.h"

#include "cli/cpus.h"
#include "cli/device.h"
#include "cli/dump.h"
#include "cli/library.h"
#include "codegen/wasm/wasm.h"
#include "runtime/embedded.h"
#include "support/escape.h"
#include "support/file.h"
#include "support/process.h"

#include <stdio.h>
#include <string.h>

bool web_is_wanted(const Options *options)
{
    const Device *device = device_wanted(options);
    if (options->output)
        return strcmp(path_extension(options->output), ".wasm") == 0;
    if (device)
        return device->target == &webgpu_target;
    if (options->engine)
        return strcmp(options->engine, "wasm") == 0;
    return options->command == COMMAND_COMPILE && dump_is(options, "wat");
}

bool web_prepare(Model *model)
{
    const Options *options = model->options;
    if (!web_is_wanted(options)) {
        const char *stray = options->has_demo          ? "--demo"
                            : options->most_file_bytes ? "--split-weights"
                            : dump_is(options, "wat")  ? "--dump wat"
                                                       : NULL;
        return !stray || fail(model->diagnostic, STATUS_USAGE,
                              "%s is only for WebAssembly, as with -o NAME.wasm", stray);
    }
    if (options->most_file_bytes && options->most_file_bytes < LEAST_FILE_BYTES)
        return fail(model->diagnostic, STATUS_USAGE,
                    "--split-weights: expected at least 1K; for mebibytes, write 25M");
    const char *stray = cpus_native_option(options);
    model->machine = (Machine){.triple = "wasm32", .cpu = "WebAssembly", .target = wasm_target()};
    return !stray || fail(model->diagnostic, STATUS_USAGE, "%s is not for WebAssembly", stray);
}

/* A canvas's pixels, fed to such an input as they are, come out as a 3 by 3 grid. */
static void hint_at_pictures(const Model *model)
{
    const Program *program = model->program;
    for (int i = 0; i < program->inputs.count; i++) {
        const char *name = program->inputs.items[i].name;
        if (!looks_like_planar_picture(&program->inputs.items[i]))
            continue;
        fprintf(
            stderr,
            "onnxcc: hint: input '%s' looks like a planar picture, but a canvas is interleaved; "
            "with --image %s, run() takes the canvas itself\n",
            escape_terminal(model->arena, name), escape_shell(model->arena, name));
        return;
    }
}

static Bundle begin_bundle(const Model *model)
{
    Bundle bundle = {0};
    bundle.builds[BACKEND_WASM].program = model->device ? model->cpu_program : model->program;
    bundle.builds[BACKEND_WEBGPU].program = model->device ? model->program : NULL;
    return bundle;
}

bool web_write(Model *model, Staging *staging, const char **side_files)
{
    const Options *options = model->options;
    Bundle bundle = begin_bundle(model);
    BundleOptions wanted = {options->output, options->most_file_bytes, options->has_demo};
    if (!bundle_write(&bundle, staging, wanted, model->diagnostic))
        return false;
    hint_at_pictures(model);
    if (model->device && options->is_exact)
        fputs("onnxcc: note: WebGPU cannot promise the bits of floats; for those of --exact, load "
              "the bundle with device: \"wasm\"\n",
              stderr);

    Text names = {model->arena};
    text_printf(&names, "%s, %s", bundle.loader, bundle.types);
    for (const Build *build = bundle.builds; build < bundle.builds + BACKEND_COUNT; build++) {
        int parts = build->weights.count;
        if (parts)
            text_printf(&names, ", %s", build->weights.items[0].name);
        if (parts > 1)
            text_printf(&names, " to %s", build->weights.items[parts - 1].name);
    }
    if (bundle.demo)
        text_printf(&names, ", %s", bundle.demo);
    *side_files = text_string(&names);
    return true;
}

static bool write_script(const Model *model, const char *path, const char *script)
{
    return file_write(path, script, strlen(script), model->diagnostic);
}

bool web_run(Model *model, Job job, Outcome *outcome)
{
    Arena *arena = model->arena;
    Diagnostic *diagnostic = model->diagnostic;
    const char *node = process_find(arena, "node");
    if (!node)
        return fail(diagnostic, STATUS_MISSING,
                    "--on %s needs Node.js 20 or newer, but there is no 'node' on the PATH",
                    device_wanted(model->options) ? "webgpu" : "wasm");
    const char *folder = model_lower(model) ? folder_temporary(NULL, arena, diagnostic) : NULL;
    if (!folder)
        return false;
    Bundle bundle = begin_bundle(model);
    Staging staging = {arena};
    BundleOptions options = {arena_format(arena, "%s/model.wasm", folder)};
    const char *runner = arena_format(arena, "%s/runner.mjs", folder);
    const char *page = arena_format(arena, "%s/page.mjs", folder);
    return bundle_write(&bundle, &staging, options, diagnostic) &&
           staging_commit(&staging, diagnostic) &&
           write_script(model, runner,
                        model->device ? embedded_browser_runner_js : embedded_node_runner_js) &&
           (!model->device || write_script(model, page, embedded_runner_page_js)) &&
           library_run_with(model, node, runner, job, outcome);
}
