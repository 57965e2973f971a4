#include "cli/shaders.h"

#include "cli/cpus.h"
#include "cli/device.h"
#include "cli/dump.h"
#include "codegen/shader/shader.h"
#include "codegen/spirv/plan.h"
#include "support/escape.h"
#include "support/file.h"

#include <string.h>

typedef struct Language {
    const char *stage;
    ShaderLanguage language;
    const Target *target;
    const char *ways; /* To ask for that target */
} Language;

static const Language languages[] = {
    {"glsl", SHADER_GLSL, &vulkan_target, "--device vulkan or -o NAME.spv"},
    {"wgsl", SHADER_WGSL, &webgpu_target, "--device webgpu"},
};

static const Language *dumped_language(const Options *options)
{
    for (int i = 0; i < COUNT_OF(languages); i++)
        if (dump_is(options, languages[i].stage))
            return &languages[i];
    return NULL;
}

static bool is_spirv_output(const Options *options)
{
    return options->output && strcmp(path_extension(options->output), ".spv") == 0;
}

const Target *shaders_implied_device(const Options *options)
{
    if (options->output || options->command != COMMAND_COMPILE)
        return is_spirv_output(options) ? &vulkan_target : NULL;
    const Language *dumped = dumped_language(options);
    return dumped ? dumped->target : NULL;
}

bool shaders_prepare(Model *model)
{
    const Options *options = model->options;
    const Language *dumped = dumped_language(options);
    const Device *device = device_wanted(options);
    if (dumped && dumped->target != (device ? device->target : shaders_implied_device(options)))
        return fail(model->diagnostic, STATUS_USAGE, "--dump %s stands alone, or goes with %s",
                    dumped->stage, dumped->ways);
    if (!is_spirv_output(options))
        return true;
    /* The entry runs at compile time, so the host is no real machine. */
    model->machine = (Machine){
        .triple = "spirv", .cpu = "Vulkan", .target = {.index_type = TYPE_I64, .lanes = 1}};
    const char *stray = options->max_ram ? "--max-ram" : cpus_native_option(options);
    return !stray || fail(model->diagnostic, STATUS_USAGE, "%s is not for SPIR-V", stray);
}

void shaders_dump(Text *text, const Model *model)
{
    const Program *program = model->program;
    const Language *dumped = dumped_language(model->options);
    for (int i = 0; dumped && i < program->kernels.count; i++) {
        const Function *kernel = program->kernels.items[i];
        if (dumped->language == SHADER_WGSL && shader_uses_f64(kernel)) {
            fail(model->diagnostic, STATUS_REFUSED,
                 "the model computes in f64, which WGSL lacks; convert it to f32");
            return;
        }
        text_put(text, i ? "\n" : "");
        shader_print(text, kernel, dumped->language);
    }
}

static const char *side_file(const Model *model, const char *extension)
{
    return arena_format(model->arena, "%s%s",
                        path_without_extension(model->arena, model->options->output), extension);
}

static bool check_inputs(const Model *model)
{
    for (int i = 0; i < model->signature.inputs.count; i++) {
        const TensorInfo *input = &model->signature.inputs.items[i];
        for (int axis = 0; axis < input->rank; axis++) {
            if (axis_is_fixed(input->axes[axis]))
                continue;
            const char *flag = arena_format(model->arena, "%s:%d=SIZE", input->name, axis);
            return fail(model->diagnostic, STATUS_REFUSED,
                        "a .spv needs fixed sizes, but input '%s' is %s; fix it with --dim %s, or "
                        "compile with --device vulkan -o MODEL.so",
                        input->name, tensor_info_string(model->arena, input),
                        escape_shell(model->arena, flag));
        }
    }
    return true;
}

/* The first size or condition that only a run can tell. */
static const char *first_unknown(const Graph *g, Arena *arena)
{
    for (int i = 0; i < g->effects.count; i++) {
        const Effect *effect = &g->effects.items[i];
        if (effect->kind == EFFECT_DEFINE)
            return arena_format(arena, "%s: %s", origin_string(arena, effect->origin),
                                effect->what);
        if (effect->kind == EFFECT_LOOP)
            return arena_format(arena, "%s: a size", origin_string(arena, effect->origin));
    }
    return "a size";
}

bool shaders_compile(Model *model)
{
    if (model->options->states.count)
        return fail(model->diagnostic, STATUS_USAGE,
                    "a .spv has no states; copy the output to the input in your engine, or "
                    "compile with --device vulkan -o MODEL.so");
    if (!model_open(model, (NamedTensors){0}) || !check_inputs(model))
        return false;
    const char *unknown = first_unknown(model->imported.graph, model->arena);
    if (!model_lower(model))
        return false;
    model->workspace_bytes = model->program->max_workspace_bytes;
    return model->program->is_fixed ||
           fail(model->diagnostic, STATUS_REFUSED,
                "%s depends on data, but a .spv needs a fixed list of dispatches; make that data "
                "constant with --bind, or compile with --device vulkan -o MODEL.so",
                unknown);
}

bool shaders_write(Model *model, Staging *staging, const char **side_files)
{
    Diagnostic *diagnostic = model->diagnostic;
    const char *plan = side_file(model, ".json"), *weights = side_file(model, ".bin");
    PlanFiles files;
    files.weights = staging_add(staging, weights, diagnostic);
    files.module = staging_add(staging, model->options->output, diagnostic);
    files.plan = staging_add(staging, plan, diagnostic);
    *side_files = arena_format(model->arena, "%s, %s", path_name(plan), path_name(weights));
    return !failed(diagnostic) && plan_write(files, model->program, model->arena, diagnostic);
}
