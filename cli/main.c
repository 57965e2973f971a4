#include "cli/commands.h"
#include "codegen/llvm/linker.h"
#include "support/escape.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static void dispatch(Model *model, Text *report)
{
    switch (model->options->command) {
    case COMMAND_COMPILE:
        command_compile(model, report);
        break;
    case COMMAND_INSPECT:
        command_inspect(model, report);
        break;
    case COMMAND_RUN:
        command_run(model, report);
        break;
    case COMMAND_BENCH:
        command_bench(model, report);
        break;
    case COMMAND_VERIFY:
        command_verify(model, report);
        break;
    }
}

/* When `verify` finds a difference, that is its report and not an error. */
static bool is_error(const Diagnostic *diagnostic)
{
    return failed(diagnostic) && diagnostic->status != STATUS_DIFFERENT;
}

static void obey(const Options *options, Arena *arena, Diagnostic *diagnostic)
{
    Text report = {.arena = arena};
    if (options->wants_help) {
        options_print_help(&report, options->command);
    } else if (options->wants_version) {
        text_put(&report, "onnxcc " ONNXCC_VERSION "\n");
    } else {
        Model *model = model_create(options, arena, diagnostic);
        if (model)
            dispatch(model, &report);
    }
    if (!is_error(diagnostic))
        fputs(text_string(&report), stdout);
    if (fflush(stdout) || ferror(stdout))
        fail(diagnostic, STATUS_MISSING, "cannot write to stdout: %s", strerror(errno));
}

int main(int argc, char **argv)
{
#ifdef ONNXCC_HAS_LLD
    if (argc > 1 && strcmp(argv[1], "-flavor") == 0)
        return linker_main(argc, argv);
#endif
    /* A limit on the size of files should fail a write, as a full disk does. */
    signal(SIGXFSZ, SIG_IGN);
    /* If whoever started us ignores this signal, a child that fails would seem to succeed. */
    signal(SIGCHLD, SIG_DFL);

    Arena *arena = arena_create();
    Diagnostic diagnostic = {.arena = arena};
    Options options = {.arena = arena};
    if (options_parse(&options, argc - 1, argv + 1, &diagnostic))
        obey(&options, arena, &diagnostic);
    if (is_error(&diagnostic))
        fprintf(stderr, "onnxcc: error: %s\n", escape_terminal_lines(arena, diagnostic.message));
    arena_destroy(arena);
    return (int)diagnostic.status;
}
