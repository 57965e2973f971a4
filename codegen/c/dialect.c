#include "codegen/c/dialect.h"

#include <string.h>

enum { KIB = 1024 };

/* Without an FPU every operation is a call, so a large tile would only cost code and stack. */
const ScalarCpu scalar_cpus[] = {
    {"generic", 24},
    {"cortex-m0", 8},
    {"cortex-m0plus", 8},
    {"cortex-m3", 8},
    {"cortex-m23", 8},
    {"cortex-m4", 30, true},
    {"cortex-m7", 30, true},
    {"cortex-m33", 30, true},
    {"cortex-m55", 30, true},
    {"cortex-m85", 30, true},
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

Dialect dialect_vector(const char *cpu, int x86_level, Target native)
{
    native.has_threads = false;
    return (Dialect){cpu, x86_level ? FAMILY_X86 : FAMILY_NEON, x86_level, native};
}
