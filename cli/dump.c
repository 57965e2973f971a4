#include "cli/dump.h"

#include "cli/shaders.h"
#include "cli/source.h"
#include "codegen/wasm/wasm.h"
#include "ir/graph_text.h"
#include "support/escape.h"
#include "support/suggest.h"

#include <stdio.h>
#include <string.h>

bool pass_is_stage(const Pass *pass)
{
    for (const Pass *later = pass + 1; later->name; later++)
        if (strcmp(later->name, pass->name) == 0)
            return false;
    return true;
}

Strings dump_stages(Arena *arena)
{
    static const char *const forms[] = {"kernels", "llvm", "asm", "wat", "glsl", "wgsl"};
    Strings stages = {0};
    LIST_PUSH(arena, &stages, "import");
    for (const Pass *pass = passes; pass->name; pass++)
        if (pass_is_stage(pass))
            LIST_PUSH(arena, &stages, pass->name);
    for (int i = 0; i < COUNT_OF(forms); i++)
        LIST_PUSH(arena, &stages, forms[i]);
    return stages;
}

bool dump_is(const Options *options, const char *stage)
{
    return options->dump && strcmp(options->dump, stage) == 0;
}

bool dump_ends_at(const Options *options, const char *stage)
{
    return dump_is(options, stage) && options->command == COMMAND_COMPILE && !options->output;
}

bool dump_check_options(const Options *options, Diagnostic *diagnostic)
{
    const char *stage = options->dump;
    if (!stage)
        return true;
    if (source_is_wanted(options) && (dump_is(options, "llvm") || dump_is(options, "asm")))
        return fail(diagnostic, STATUS_USAGE, "--dump %s: generated C has no such stage", stage);
    Strings stages = dump_stages(diagnostic->arena);
    Suggestion suggestion = {.arena = diagnostic->arena, .typed = stage};
    for (int i = 0; i < stages.count; i++) {
        if (dump_is(options, stages.items[i]))
            return true;
        suggestion_offer(&suggestion, stages.items[i]);
    }
    return fail(diagnostic, STATUS_USAGE, "--dump: unknown stage '%s'%s", stage,
                suggestion_hint(&suggestion));
}

static void print(const Text *text)
{
    fputs(escape_terminal_lines(text->arena, text_string(text)), stdout);
    fflush(stdout);
}

void dump_graph(const Model *model, const char *stage)
{
    if (!dump_is(model->options, stage))
        return;
    Text text = {.arena = model->graph_arena};
    graph_print(&text, model->imported.graph);
    print(&text);
}

void dump_program(const Model *model)
{
    const Options *options = model->options;
    Text text = {.arena = model->arena};
    if (dump_is(options, "kernels"))
        program_print(&text, model->program);
    else if (dump_is(options, "wat"))
        wasm_dump(&text, model->program, model->arena);
    else if (dump_is(options, "llvm") || dump_is(options, "asm"))
        native_dump(&text, dump_is(options, "llvm") ? NATIVE_LLVM_IR : NATIVE_ASSEMBLY,
                    model->variants, model_prefix(model), model->arena, model->diagnostic);
    else
        shaders_dump(&text, model);
    print(&text);
}
