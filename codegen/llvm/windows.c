/* A DLL and its import library, linked against import libraries that are made from names alone. */
#include "codegen/llvm/library.h"
#include "codegen/llvm/linker.h"

#include <string.h>

/* All that runtime/system/windows.c and the rest of the runtime call. */
static const struct {
    const char *dll, *functions;
} IMPORTS[] = {
    {"kernel32.dll", "CloseHandle GetActiveProcessorCount GetProcessAffinityMask "
                     "QueryPerformanceCounter QueryPerformanceFrequency SwitchToThread "
                     "VirtualAlloc VirtualFree WaitForSingleObject"},
    {"api-ms-win-core-synch-l1-2-0.dll", "WaitOnAddress WakeByAddressSingle"},
    {"ucrtbase.dll", "__stdio_common_vsprintf _aligned_free _aligned_malloc _beginthreadex calloc "
                     "free memcmp memcpy memset rand_s strlen"},
};

static const char *write_import_library(const Library *library, int number, Arena *arena,
                                        Diagnostic *diagnostic)
{
    const char *definition = arena_format(arena, "%s/%d.def", library->folder, number);
    const char *path = arena_format(arena, "%s/%d.lib", library->folder, number);
    const char *text = arena_format(arena, "LIBRARY %s\nEXPORTS %s\n", IMPORTS[number].dll,
                                    IMPORTS[number].functions);
    const char *words[] = {"-machine:x64", arena_format(arena, "-def:%s", definition),
                           arena_format(arena, "-out:%s", path)};
    bool is_written =
        file_write(definition, text, strlen(text), diagnostic) &&
        linker_run(library->linker, "link", (Strings){words, COUNT_OF(words)}, arena, diagnostic);
    return is_written ? path : NULL;
}

bool windows_write(const Library *library, const char *path, Arena *arena, Diagnostic *diagnostic)
{
    static const char *const flags[] = {"-dll", "-noentry", "-nodefaultlib", "-machine:x64",
                                        "-timestamp:0"};
    const char *object = arena_format(arena, "%s/model.obj", library->folder);
    Strings arguments = {0};
    for (int i = 0; i < COUNT_OF(flags); i++)
        LIST_PUSH(arena, &arguments, flags[i]);
    for (int i = 0; i < library->exports.count; i++) {
        const char *name = library->exports.items[i];
        const char *kind = strcmp(name, library->names.header_symbol) == 0 ? ",DATA" : "";
        LIST_PUSH(arena, &arguments, arena_format(arena, "-export:%s%s", name, kind));
    }
    LIST_PUSH(arena, &arguments, arena_format(arena, "-out:%s", path));
    LIST_PUSH(arena, &arguments, arena_format(arena, "-implib:%s", library->names.import_library));
    LIST_PUSH(arena, &arguments, object);
    for (int i = 0; i < COUNT_OF(IMPORTS) && !failed(diagnostic); i++)
        LIST_PUSH(arena, &arguments, write_import_library(library, i, arena, diagnostic));
    return !failed(diagnostic) &&
           file_write(object, library->code.data, library->code.size, diagnostic) &&
           linker_run(library->linker, "link", arguments, arena, diagnostic);
}
