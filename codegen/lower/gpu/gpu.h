/*
 * The schedules that are tuned for GPUs, on types that a register holds in 32 bits. They take a
 * group's Kernel and generate its body. Start with schedule_for_gpu, in gpu.c.
 */
#pragma once

#include "codegen/lower/generic/generic.h"

/* Chooses a tuned schedule, or else a generic one, and runs it. */
void schedule_for_gpu(Kernel *k);

void schedule_gpu_gemm(Kernel *k);
void schedule_gpu_window(Kernel *k);
/* Also takes f64. */
void schedule_gpu_forest(Kernel *k);
void schedule_merge(Kernel *k);
void schedule_suppress(Kernel *k);
