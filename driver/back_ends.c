/* The table of back ends, and the choice among them. */
#include "driver/dump.h"
#include "driver/stages.h"
#include "support/file.h"
#include "support/suggest.h"

#include <string.h>

/* Where several rows fit the options, the first is taken. */
const BackEnd back_ends[BACK_END_COUNT] = {
    {
        .id = BACK_END_NATIVE,
        .name = "native",
        .takes = TAKES_CPU | TAKES_SEVERAL_CPUS,
        .prints = PRINTS_LLVM,
        .suffixes = {".so", ".dll", ".dylib", ".a", ".o"},
        .side_suffixes = {".h"},
        .describe = describe_native,
        .package = package_native,
        .write = write_native,
    },
    /* The evaluator runs the imported graph. Only `inspect` compiles for it, as for native code. */
    {
        .id = BACK_END_REFERENCE,
        .name = "ref",
        .takes = TAKES_CPU | TAKES_SEVERAL_CPUS,
        .prints = PRINTS_LLVM,
        .describe = describe_native,
        .package = package_native,
    },
    {
        .id = BACK_END_C,
        .name = "c",
        .title = "generated C",
        .takes = TAKES_CPU | TAKES_FIRMWARE_OPTIONS,
        .state_owner = OWNER_CALLER,
        .suffixes = {".c"},
        .side_suffixes = {".h"},
        .describe = describe_source,
        .check = check_source,
        .package = package_source,
        .write = write_source,
    },
    {
        .id = BACK_END_WASM,
        .name = "wasm",
        .title = "WebAssembly",
        .takes = TAKES_BUNDLE_OPTIONS,
        .prints = PRINTS_WAT,
        .suffixes = {".wasm"},
        .side_suffixes = {".mjs", ".d.mts"},
        .describe = describe_wasm,
        .write = write_bundle,
    },
    {
        .id = BACK_END_VULKAN,
        .name = "vulkan",
        .title = "a library for a GPU",
        .gpu = &vulkan_target,
        .takes = TAKES_CPU,
        .prints = PRINTS_LLVM | PRINTS_GLSL,
        .suffixes = {".so", ".a", ".o"},
        .side_suffixes = {".h"},
        .describe = describe_vulkan,
        .write = write_native,
    },
    {
        .id = BACK_END_WEBGPU,
        .name = "webgpu",
        .title = "WebAssembly",
        .gpu = &webgpu_target,
        .takes = TAKES_BUNDLE_OPTIONS,
        .prints = PRINTS_WAT | PRINTS_WGSL,
        .suffixes = {".wasm"},
        .side_suffixes = {".mjs", ".d.mts"},
        .describe = describe_webgpu,
        .write = write_bundle,
    },
    {
        .id = BACK_END_SPIRV,
        .title = "SPIR-V",
        .gpu = &vulkan_target,
        .prints = PRINTS_GLSL,
        .suffixes = {".spv"},
        .side_suffixes = {".json"},
        .describe = describe_spirv,
        .check = check_spirv,
        .package = package_spirv,
        .write = write_spirv,
    },
};

/* Without a match, `suggestion` has been offered every name that would have matched. */
static const BackEnd *find_name(Suggestion *suggestion, bool needs_gpu)
{
    for (const BackEnd *row = back_ends; row < back_ends + BACK_END_COUNT; row++) {
        if (!row->name || (needs_gpu && !row->gpu))
            continue;
        if (strcmp(row->name, suggestion->typed) == 0)
            return row;
        suggestion_offer(suggestion, row->name);
    }
    return NULL;
}

const BackEnd *back_end_named(const char *name, Diagnostic *diagnostic)
{
    Suggestion suggestion = {.arena = diagnostic->arena, .typed = name};
    const BackEnd *row = find_name(&suggestion, false);
    if (!row)
        fail(diagnostic, STATUS_USAGE, "--on: unknown target '%s'%s", name,
             suggestion_hint(&suggestion));
    return row;
}

const BackEnd *back_end_of_device(const char *device, Diagnostic *diagnostic)
{
    Suggestion suggestion = {.arena = diagnostic->arena, .typed = device};
    const BackEnd *row = find_name(&suggestion, true);
    if (!row)
        fail(diagnostic, STATUS_USAGE, "unknown device%s", suggestion_hint(&suggestion));
    return row;
}

/* ".so, .a or .o" */
static const char *choices_string(Strings choices, Arena *arena)
{
    Text text = {.arena = arena};
    for (int i = 0; i < choices.count; i++)
        text_printf(&text, "%s%s",
                    !i                      ? ""
                    : i + 1 < choices.count ? ", "
                                            : " or ",
                    choices.items[i]);
    return text_string(&text);
}

/* The first row that writes such a file. With --device, only the rows for that GPU count. */
static const BackEnd *choose_by_suffix(const char *output, const BackEnd *device,
                                       Diagnostic *diagnostic)
{
    Strings suffixes = {0};
    Table seen = {.arena = diagnostic->arena};
    for (const BackEnd *row = back_ends; row < back_ends + BACK_END_COUNT; row++) {
        if (device && row->gpu != device->gpu)
            continue;
        for (const char *const *suffix = row->suffixes; *suffix; suffix++) {
            if (strcmp(path_extension(output), *suffix) == 0)
                return row;
            if (!names_get(&seen, *suffix))
                LIST_PUSH(diagnostic->arena, &suffixes, *suffix);
            names_put(&seen, *suffix, row);
        }
    }
    const char *choices = choices_string(suffixes, diagnostic->arena);
    if (device)
        fail(diagnostic, STATUS_USAGE, "--device %s does not go with -o %s; it needs a %s",
             device->name, output, choices);
    else
        fail(diagnostic, STATUS_USAGE, "-o %s: the name must end with %s", output, choices);
    return NULL;
}

/* If no option names a back end, `--dump wgsl` or `inspect --cpu cortex-m4` implies one. */
static const BackEnd *choose_by_implication(const CompileOptions *options)
{
    unsigned language = options->purpose == PURPOSE_WRITE ? dump_language(options) : 0;
    for (const BackEnd *row = back_ends; row < back_ends + BACK_END_COUNT; row++)
        if (row->prints & language)
            return row;
    const Cpu *cpu = options->cpu && !options->triple ? cpu_named(options->cpu) : NULL;
    if (options->purpose == PURPOSE_INSPECT && cpu && cpu->core == CORE_MICROCONTROLLER)
        return &back_ends[BACK_END_C];
    return &back_ends[BACK_END_NATIVE];
}

const BackEnd *back_end_choose(const CompileOptions *options, Diagnostic *diagnostic)
{
    const BackEnd *device =
        options->device ? back_end_of_device(options->device, diagnostic) : NULL;
    if (device && options->on && strcmp(options->on, device->name) != 0)
        fail(diagnostic, STATUS_USAGE, "--device %s does not run --on %s; use --on %s",
             device->name, options->on, device->name);
    if (failed(diagnostic))
        return NULL;
    if (options->output)
        return choose_by_suffix(options->output, device, diagnostic);
    if (device)
        return device;
    return options->on ? back_end_named(options->on, diagnostic) : choose_by_implication(options);
}
