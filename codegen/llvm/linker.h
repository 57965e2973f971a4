/* The linker: the lld inside the compiler, if it was built for a wheel, or else one on PATH. */
#pragma once

#include "codegen/llvm/native.h"
#include "support/file.h"

/* Its path, or NULL after a failure. */
const char *linker_find(const Machine *machine, Arena *arena, Diagnostic *diagnostic);
/* `flavor` is lld's word for a kind of linker: "gnu", "link" or "darwin". */
bool linker_run(const char *linker, const char *flavor, Strings arguments, Arena *arena,
                Diagnostic *diagnostic);
/* Only with ONNXCC_HAS_LLD: what the command does when `linker_run` starts it. */
int linker_main(int argc, char **argv);
