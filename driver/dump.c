#include "driver/dump.h"

#include "codegen/shader/shader.h"
#include "codegen/wasm/wasm.h"
#include "driver/stages.h"
#include "ir/graph/text.h"
#include "support/escape.h"
#include "support/suggest.h"

#include <stdio.h>
#include <string.h>

static void print_kernel_ir(Text *text, const Driver *driver, const Lowered *lowered)
{
    (void)driver;
    program_print(text, lowered->programs.items[0]);
}

static void print_wat(Text *text, const Driver *driver, const Lowered *lowered)
{
    wasm_dump(text, lowered->programs.items[0], driver->arena);
}

static void print_shaders(Text *text, const Program *program, ShaderLanguage language,
                          Diagnostic *diagnostic)
{
    for (int i = 0; i < program->kernels.count; i++) {
        const Function *kernel = program->kernels.items[i];
        if (language == SHADER_WGSL && shader_uses_f64(kernel)) {
            fail(diagnostic, STATUS_REFUSED,
                 "the model computes in f64, which WGSL lacks; convert it to f32");
            return;
        }
        text_put(text, i ? "\n" : "");
        shader_print(text, kernel, language);
    }
}

static void print_glsl(Text *text, const Driver *driver, const Lowered *lowered)
{
    print_shaders(text, lowered->programs.items[0], SHADER_GLSL, driver->diagnostic);
}

static void print_wgsl(Text *text, const Driver *driver, const Lowered *lowered)
{
    print_shaders(text, lowered->programs.items[0], SHADER_WGSL, driver->diagnostic);
}

/* A stage that comes after lowering. */
typedef struct ProgramStage {
    const char *name;
    void (*print)(Text *text, const Driver *driver, const Lowered *lowered);
    unsigned language;  /* As dump_language gives it */
    const char *advice; /* If the back end lacks the language; may be NULL */
} ProgramStage;

static const ProgramStage program_stages[] = {
    {"kernels", print_kernel_ir},
    {"llvm", print_llvm_ir, PRINTS_LLVM},
    {"asm", print_assembly, PRINTS_LLVM},
    {"wat", print_wat, PRINTS_WAT, "is only for WebAssembly, as with -o NAME.wasm"},
    {"glsl", print_glsl, PRINTS_GLSL, "stands alone, or goes with --device vulkan or -o NAME.spv"},
    {"wgsl", print_wgsl, PRINTS_WGSL, "stands alone, or goes with --device webgpu"},
};

static bool dump_is(const CompileOptions *options, const char *stage)
{
    return options->dump && strcmp(options->dump, stage) == 0;
}

static const ProgramStage *find_program_stage(const CompileOptions *options)
{
    for (int i = 0; i < COUNT_OF(program_stages); i++)
        if (dump_is(options, program_stages[i].name))
            return &program_stages[i];
    return NULL;
}

bool pass_is_stage(const Pass *pass)
{
    for (const Pass *later = pass + 1; later->name; later++)
        if (strcmp(later->name, pass->name) == 0)
            return false;
    return true;
}

Strings dump_stages(Arena *arena)
{
    Strings stages = {0};
    LIST_PUSH(arena, &stages, "import");
    for (const Pass *pass = passes; pass->name; pass++)
        if (pass_is_stage(pass))
            LIST_PUSH(arena, &stages, pass->name);
    for (int i = 0; i < COUNT_OF(program_stages); i++)
        LIST_PUSH(arena, &stages, program_stages[i].name);
    return stages;
}

unsigned dump_language(const CompileOptions *options)
{
    const ProgramStage *stage = find_program_stage(options);
    return stage ? stage->language : 0;
}

bool dump_ends_at(const CompileOptions *options, const char *stage)
{
    return dump_is(options, stage) && options->purpose == PURPOSE_WRITE && !options->output;
}

static bool check_language(const Driver *driver, const ProgramStage *stage)
{
    const BackEnd *back_end = driver->back_end;
    if (!(stage->language & ~back_end->prints))
        return true;
    if (stage->advice)
        return fail(driver->diagnostic, STATUS_USAGE, "--dump %s %s", stage->name, stage->advice);
    if (!back_end->prints)
        return fail(driver->diagnostic, STATUS_USAGE, "--dump %s: %s has no such stage",
                    stage->name, back_end->title);
    return fail(driver->diagnostic, STATUS_USAGE, "--dump %s is not for %s", stage->name,
                back_end->title);
}

bool dump_check_stage(const Driver *driver)
{
    const CompileOptions *options = driver->options;
    if (!options->dump)
        return true;
    const ProgramStage *stage = find_program_stage(options);
    if (stage)
        return check_language(driver, stage);
    Strings stages = dump_stages(driver->arena);
    Suggestion suggestion = {.arena = driver->arena, .typed = options->dump};
    for (int i = 0; i < stages.count; i++) {
        if (dump_is(options, stages.items[i]))
            return true;
        suggestion_offer(&suggestion, stages.items[i]);
    }
    return fail(driver->diagnostic, STATUS_USAGE, "--dump: unknown stage '%s'%s", options->dump,
                suggestion_hint(&suggestion));
}

static void print(const Text *text)
{
    fputs(escape_terminal_lines(text->arena, text_string(text)), stdout);
    fflush(stdout);
}

void dump_graph(const Driver *driver, const Graph *g, const char *stage)
{
    if (!dump_is(driver->options, stage))
        return;
    Text text = {.arena = arena_create()};
    graph_print(&text, g);
    print(&text);
    arena_destroy(text.arena);
}

void dump_begin_fallback(const Driver *driver)
{
    if (driver->options->dump && !find_program_stage(driver->options))
        fputs("\nif a check fails:\n", stdout);
}

bool dump_programs(const Driver *driver, const Lowered *lowered)
{
    const ProgramStage *stage = find_program_stage(driver->options);
    if (!stage)
        return true;
    Text text = {.arena = driver->arena};
    stage->print(&text, driver, lowered);
    print(&text);
    return !failed(driver->diagnostic);
}
