/* The CPUs and triples that onnxcc knows, for native code and generated C alike. */
#pragma once

#include "ir/target.h"
#include "support/diagnostic.h"

/* An instruction set. The text is how its triples begin. */
#define ISAS(X)                  \
    X(X86_64, "x86_64")          \
    X(AARCH64, "aarch64")        \
    X(I686, "i686")              \
    X(ARMV7, "armv7")            \
    X(THUMBV6M, "thumbv6m")      \
    X(THUMBV7M, "thumbv7m")      \
    X(THUMBV7EM, "thumbv7em")    \
    X(THUMBV8M, "thumbv8m.main") \
    X(RISCV32, "riscv32")        \
    X(RISCV64, "riscv64")        \
    X(POWERPC64LE, "powerpc64le")

typedef enum Isa {
    ISA_NONE, /* No triple has this CPU, so only generated C serves it */
#define X(name, text) ISA_##name,
    ISAS(X)
#undef X
} Isa;

/* A class of cores that the schedules tune for alike. */
typedef enum Core {
    CORE_GENERIC,
    CORE_INTEL, /* Also the levels x86-64-v1 to v4, which name no maker */
    CORE_ZEN,
    CORE_ARM, /* The application cores of AArch64 */
    CORE_MICROCONTROLLER,
} Core;

typedef struct Cpu {
    const char *name; /* As LLVM and C compilers spell it */
    Isa isa;
    Core core;
    int l1_kib, l2_kib; /* Data caches. Of a shared one, this is one core's part. */
    int x86_level;      /* As in x86-64-v3; 0 for other instruction sets */
    bool has_byte_dot;  /* VNNI, or NEON's dot products */

    /* For scalar C. A CPU without a register count is treated there as the generic one. */
    int float_registers;
    int integer_registers; /* That an inner loop has left, after its addresses and its limit */
    bool lacks_fpu;
    bool has_fma;    /* Of f32 */
    bool has_dsp;    /* Arm's instructions on pairs of 16-bit integers */
    bool has_helium; /* Arm's M-profile vectors (MVE) */
} Cpu;

/* The first row is the generic CPU, and a NULL name ends the table. */
extern const Cpu cpu_table[];

/* The first CPU of that name, or NULL. */
const Cpu *cpu_named(const char *name);
/* NULL if the instruction set has no such CPU. */
const Cpu *cpu_find(Isa isa, const char *name);
/* The CPU that a triple alone means. */
const Cpu *cpu_baseline(Isa isa);
/* From --cpu, which may be NULL. `is_host` adds "native" to the hints. NULL after a failure. */
const Cpu *cpu_choose(Isa isa, const char *name, bool is_host, Diagnostic *diagnostic);

bool cpu_has_vectors(const Cpu *cpu);
/* What the schedules see of the CPU in native code, on one thread. */
Target cpu_target(const Cpu *cpu);

typedef enum System {
    SYSTEM_NONE,
    SYSTEM_GLIBC,
    SYSTEM_MUSL,
    SYSTEM_ANDROID,
    SYSTEM_MACOS,
    SYSTEM_IOS,
    SYSTEM_WINDOWS
} System;

typedef struct Triple {
    const char *name; /* Without a vendor */
    Isa isa;
    System system;
    const char *llvm_name;  /* If it says more: the oldest release of the system */
    const char *oldest_cpu; /* If that is not the instruction set's baseline */
} Triple;

/* Both take a name with or without a vendor, and give NULL for an unknown one. */
const Triple *triple_find(const char *name, Arena *arena);
const Triple *triple_choose(const char *name, Diagnostic *diagnostic);
