/* From LLVM's object to the file that the user asked for. */
#pragma once

#include "codegen/llvm/native.h"
#include "support/file.h"

/* Where the weights go in ELF. In LLVM's object this section is empty. */
#define WEIGHTS_SECTION ".rodata.weights"
#define FAR_WEIGHTS_SECTION ".lrodata.weights"

typedef struct Library {
    NativeFormat format;
    Variants variants;
    NativeNames names;
    const char *linker; /* For a shared library */
    const char *folder; /* A temporary one, unless nothing is linked or included */
    Bytes code;
    LIST(const char *) exports;
} Library;

/* Of the one block that all the variants read. */
int64_t library_weight_bytes(Variants variants);
/* Code reaches 2 GiB on x86-64 and 4 GiB on AArch64, so large weights must lie beyond all else. */
bool library_has_far_weights(Variants variants);
/* The other formats have their weights in LLVM's object, which includes them from such a file. */
bool library_write_weights(Variants variants, const char *path, Diagnostic *diagnostic);

#define ARCHIVE_MAGIC "!<arch>\n"
enum { MEMBER_HEADER_BYTES = 60 };
const char *archive_member_header(Arena *arena, const char *name, int64_t size);

/* For ELF, Windows and Apple's systems. */
bool library_write(const Library *library, const char *path, Arena *arena, Diagnostic *diagnostic);
bool windows_write(const Library *library, const char *path, Arena *arena, Diagnostic *diagnostic);
bool apple_write(const Library *library, const char *path, Arena *arena, Diagnostic *diagnostic);
