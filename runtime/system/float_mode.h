/* A thread's floating-point mode. */
#pragma once

#include <stdint.h>

/* How a thread rounds, whether it flushes subnormals, and which exceptions trap. */
typedef uint32_t FloatMode;

#if defined(__x86_64__)
/* MXCSR also records which exceptions have happened, which is no part of the mode. */
enum { DEFAULT_FLOAT_MODE = 0x1f80, MXCSR_FLAGS = 0x3f };

static inline FloatMode float_mode(void)
{
    return __builtin_ia32_stmxcsr() & ~(FloatMode)MXCSR_FLAGS;
}

static inline void float_mode_write(FloatMode mode)
{
    __builtin_ia32_ldmxcsr(mode | (__builtin_ia32_stmxcsr() & MXCSR_FLAGS));
}
#else
enum { DEFAULT_FLOAT_MODE = 0 };

static inline FloatMode float_mode(void)
{
    uint64_t fpcr;
    __asm__ volatile("mrs %0, fpcr" : "=r"(fpcr));
    return (FloatMode)fpcr;
}

static inline void float_mode_write(FloatMode mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode) : "memory");
}
#endif

/* Gives the mode that the thread had. A write drains the pipeline, so it is made only if needed. */
static inline FloatMode float_mode_swap(FloatMode mode)
{
    FloatMode before = float_mode();
    if (mode != before)
        float_mode_write(mode);
    return before;
}
