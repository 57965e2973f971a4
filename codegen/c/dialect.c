#include "codegen/c/dialect.h"

#include <string.h>

enum { KIB = 1024 };
/* Arm's 14, less two addresses and a limit. */
enum { INTEGER_REGISTERS = 11 };

/* Without an FPU every operation is a call, so a large tile would only cost code and stack. */
const ScalarCpu scalar_cpus[] = {
    {"generic", 24},
    {"cortex-m0", 8},
    {"cortex-m0plus", 8},
    {"cortex-m3", 8},
    {"cortex-m23", 8},
    {"cortex-m4", 30, true, true},
    {"cortex-m7", 30, true, true},
    {"cortex-m33", 30, true, true},
    {"cortex-m55", 30, true, true},
    {"cortex-m85", 30, true, true},
    {NULL},
};

const ScalarCpu *scalar_cpu_find(const char *name)
{
    for (const ScalarCpu *cpu = scalar_cpus; cpu->name; cpu++)
        if (strcmp(cpu->name, name) == 0)
            return cpu;
    return NULL;
}

Dialect dialect_scalar(const ScalarCpu *cpu)
{
    Target target = {
        .index_type = TYPE_I32,
        .lanes = 1,
        .registers = cpu->registers,
        .dot_types = cpu->has_dsp ? 1U << TYPE_I16 : 0,
        .integer_registers = INTEGER_REGISTERS,
        .has_fma = cpu->has_fma,
        .lacks_f64_fma = true,
        .unroll = 1,
        .l1_bytes = 32 * KIB,
        .l2_bytes = 256 * KIB,
        .alignment = 8,
        .favours_size = true,
    };
    return (Dialect){cpu->name, FAMILY_PORTABLE, .target = target};
}

/* Only the listed features carry over: C has no threads, for one, and no loads of f16. */
Dialect dialect_vector(const char *cpu, int x86_level, Target native)
{
    Target target = {
        .index_type = native.index_type,
        .lanes = native.lanes,
        .registers = native.registers,
        .vector_types = native.vector_types,
        /* C compilers disagree on how one function may ask for NEON's dot products. */
        .dot_types = native.dot_types & ~(1U << TYPE_I8),
        .splits_pairs = native.splits_pairs,
        .has_fma = native.has_fma,
        .has_sqrt = native.has_sqrt,
        .has_rounding = native.has_rounding,
        .has_prefetch = native.has_prefetch,
        .unroll = native.unroll,
        .l1_bytes = native.l1_bytes,
        .l2_bytes = native.l2_bytes,
        .alignment = native.alignment,
    };
    return (Dialect){cpu, x86_level ? FAMILY_X86 : FAMILY_NEON, x86_level, target};
}
