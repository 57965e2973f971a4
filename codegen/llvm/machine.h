/* What LLVM needs to know of a Machine. */
#pragma once

#include "codegen/llvm/native.h"
#include "runtime/cpu.h"

#include <llvm-c/TargetMachine.h>

/* How the CPU can guard indirect branches and returns. An older one takes the marks for no-ops. */
typedef enum Protection {
    PROTECTION_NONE,
    PROTECTION_CET, /* As -fcf-protection=full */
    PROTECTION_BTI  /* As -mbranch-protection=standard */
} Protection;

/* What LLVM's code for one instruction set needs. */
struct Architecture {
    const char *features; /* Those that its usual ABI assumes */
    Protection protection;
    /* The runtime checks the CPU's features, so onnxcc picks them itself, and the CPU's name only
     * tunes the code. */
    bool picks_features;
};

/* The runtime's assembly, or NULL if there is none for this machine. */
const char *machine_runtime(const Machine *machine, bool is_for_vulkan);
bool machine_is_apple(const Machine *machine);
bool machine_uses_elf(const Machine *machine);
Protection machine_protection(const Machine *machine);

/*
 * LLVM's machine, which lives as long as the arena; NULL after a failure. If the library has a
 * runtime, this is for the baseline CPU, since the runtime must run on any CPU to check it.
 */
LLVMTargetMachineRef machine_to_llvm(const Machine *machine, Arena *arena, Diagnostic *diagnostic);
/* The optional features that the program's kernels may use. */
FeatureSet machine_needs(const Machine *machine, const Program *program);
/* The features of the program's kernels, as LLVM spells them: "+avx2,+fma". */
const char *machine_features(const Machine *machine, const Program *program, Arena *arena);
