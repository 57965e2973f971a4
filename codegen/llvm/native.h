/* The printer of native code. This folder takes a Program for each CPU, and gives an object file,
 * an archive or a shared library, through LLVM. This header is all that the rest of the compiler
 * calls. Read native.c first, then printer.h. */
#pragma once

#include "codegen/cpus.h"
#include "ir/kernel/program.h"
#include "support/diagnostic.h"

typedef struct Architecture Architecture;

typedef struct Machine {
    const char *triple; /* Normalized */
    const char *cpu;    /* LLVM's name for it */
    bool is_host;       /* Its architecture and system are this machine's */
    bool has_sessions;  /* There is a runtime for it; otherwise a model has only PREFIX_run */
    Isa isa;
    System system;
    const Architecture *architecture;
    int x86_level;    /* As in x86-64-v3; 0 on other architectures */
    bool is_profiled; /* Runs record each launch's time; see runtime/plan.h */
    Target target;
} Machine;

/*
 * From --target and --cpu, each of which may be NULL. With neither, or with the CPU "native", it is
 * this machine; a triple alone means its baseline CPU. An unknown name is a usage error.
 */
bool machine_describe(Machine *machine, const char *triple_name, const char *cpu_name, Arena *arena,
                      Diagnostic *diagnostic);
/* For --cpu native: this machine's CPU. A triple, if one is given, must be this machine's. */
bool machine_detect_cpu(Cpu *cpu, const char *triple_name, Arena *arena, Diagnostic *diagnostic);

/* Orders variants: above 0 if the first machine has more of the dispatched features, 0 if the
 * same. */
int machine_compare(const Machine *first, const Machine *second);

/* The model as it was scheduled for one CPU. A library runs the first whose features are there. */
typedef struct Variant {
    Machine machine;
    const Program *program;
} Variant;

typedef LIST(Variant) Variants;

typedef enum NativeFormat { NATIVE_SHARED, NATIVE_ARCHIVE, NATIVE_OBJECT } NativeFormat;

typedef struct NativeNames {
    const char *prefix;         /* A C identifier */
    const char *soname;         /* Of a shared library; may be NULL */
    const char *header_symbol;  /* See codegen/header_check.c */
    const char *import_library; /* For a DLL: the path of the .lib to write */
} NativeNames;

/*
 * Writes the library, but not its header (codegen/header.h), straight to `path`: the caller makes
 * it appear atomically. The bytes do not depend on `path`.
 */
bool native_write(const char *path, NativeFormat format, Variants variants, NativeNames names,
                  Arena *arena, Diagnostic *diagnostic);

typedef enum NativeStage { NATIVE_LLVM_IR, NATIVE_ASSEMBLY } NativeStage;

/* Appends the optimized LLVM IR or the assembly, without the weights and the runtime. */
bool native_dump(Text *text, NativeStage stage, Variants variants, const char *prefix, Arena *arena,
                 Diagnostic *diagnostic);
