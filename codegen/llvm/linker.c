#include "codegen/llvm/linker.h"

#include "support/process.h"

#include <string.h>

const char *linker_find(const Machine *machine, Arena *arena, Diagnostic *diagnostic)
{
#ifdef ONNXCC_HAS_LLD
    const char *linker = "/proc/self/exe";
#else
    /* GNU ld starts sooner and needs half the memory, but knows only its own architecture. */
    const char *linker = machine->is_host ? process_find(arena, "ld") : NULL;
#endif
    if (!linker)
        linker = process_find(arena, "ld.lld-19");
    if (!linker)
        linker = process_find(arena, "ld.lld");
    if (!linker)
        fail(diagnostic, STATUS_MISSING,
             "a shared library needs a linker, and there is no %s on PATH; install lld%s",
             machine->is_host ? "ld or ld.lld" : "ld.lld",
             machine->system == SYSTEM_WINDOWS ? ""
                                               : ", or write a .a or .o file, which need none");
    return linker;
}

bool linker_run(const char *linker, const char *flavor, Strings arguments, Arena *arena,
                Diagnostic *diagnostic)
{
    Strings words = {0};
    LIST_PUSH(arena, &words, linker);
    if (strcmp(path_name(linker), "ld") != 0) {
        LIST_PUSH(arena, &words, "-flavor");
        LIST_PUSH(arena, &words, flavor);
    }
    for (int i = 0; i < arguments.count; i++)
        LIST_PUSH(arena, &words, arguments.items[i]);
    LIST_PUSH(arena, &words, NULL);
    ProcessResult result;
    return process_run(&result, words.items, arena, diagnostic) &&
           (result.status == 0 ||
            fail(diagnostic, STATUS_MISSING, "the linker %s failed with status %d: %s", linker,
                 result.status, result.output));
}
