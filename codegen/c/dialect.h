/* The kinds of C that can be printed, and the Target that schedules see for each. */
#pragma once

#include "ir/target.h"

typedef enum Family {
    FAMILY_PORTABLE, /* Scalar C99 */
    FAMILY_X86,      /* GNU C vectors and <immintrin.h> */
    FAMILY_NEON,     /* GNU C vectors and <arm_neon.h> */
} Family;

typedef struct Dialect {
    const char *cpu;
    Family family;
    int x86_level; /* As in x86-64-v3 */
    Target target;
} Dialect;

typedef struct ScalarCpu {
    const char *name;
    int registers; /* That can hold a float */
    bool has_fma;  /* Of f32 */
    bool has_dsp;  /* Arm's instructions on pairs of 16 bits */
} ScalarCpu;

/* The first is any CPU at all, and a NULL name comes last. */
extern const ScalarCpu scalar_cpus[];

/* NULL if there is none of that name. */
const ScalarCpu *scalar_cpu_find(const char *name);
Dialect dialect_scalar(const ScalarCpu *cpu);
/* From the native target of an x86-64 CPU or, if `x86_level` is 0, an AArch64 one. */
Dialect dialect_vector(const char *cpu, int x86_level, Target native);
