/* The kinds of C that can be printed, and the Target that schedules see for each. */
#pragma once

#include "codegen/cpus.h"

typedef enum Family {
    FAMILY_PORTABLE, /* Scalar C99 */
    FAMILY_HELIUM,   /* C99, with <arm_mve.h> where the compiler has Helium */
    FAMILY_X86,      /* GNU C vectors and <immintrin.h> */
    FAMILY_NEON,     /* GNU C vectors and <arm_neon.h> */
} Family;

typedef struct Dialect {
    const char *cpu;
    Family family;
    int x86_level; /* As in x86-64-v3 */
    Target target;
} Dialect;

/* From --cpu without a triple. A NULL name means the generic CPU. NULL after a failure. */
const Cpu *dialect_choose_cpu(const char *name, Diagnostic *diagnostic);
Dialect dialect_of(const Cpu *cpu);
/* The CPU's name, or "any CPU". */
const char *dialect_cpu_string(const Dialect *dialect);
