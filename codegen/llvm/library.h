/* From LLVM's object, which lacks the weights, to the file that the user asked for. */
#pragma once

#include "codegen/llvm/native.h"
#include "support/file.h"

/* Where the weights go. In LLVM's object this section is empty. */
#define WEIGHTS_SECTION ".rodata.weights"
#define FAR_WEIGHTS_SECTION ".lrodata.weights"

typedef struct Library {
    NativeFormat format;
    Variants variants;
    NativeNames names;
    const char *linker; /* For a shared library */
    Bytes code;
    LIST(const char *) exports;
} Library;

/* Of the one block that all the variants read. */
int64_t library_weight_bytes(Variants variants);
/* Code reaches 2 GiB on x86-64 and 4 GiB on AArch64, so large weights must lie beyond all else. */
bool library_has_far_weights(Variants variants);
/* The linker's path, or NULL after a failure. */
const char *library_find_linker(const Machine *machine, Arena *arena, Diagnostic *diagnostic);
bool library_write(const Library *library, const char *path, Arena *arena, Diagnostic *diagnostic);
