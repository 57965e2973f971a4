/*
 * The generic schedules: any rank, type and target. They take a group's Kernel and generate its
 * body, mostly with one task for each element or row. Start with schedule_generic, in choose.c.
 */
#pragma once

#include "codegen/lower/access/kernel.h"

/* Chooses one of the others by the anchor, and runs it. */
void schedule_generic(Kernel *k);
/* Only the generic schedules accept an anchor with an empty operand. */
bool has_empty_operand(Value anchor);

void schedule_elementwise(Kernel *k);
void schedule_check_index(Kernel *k);
void schedule_reduce(Kernel *k);
void schedule_arg_reduce(Kernel *k);
void schedule_cumulate(Kernel *k);
void schedule_scatter(Kernel *k);
void schedule_compact(Kernel *k);
void schedule_generic_matmul(Kernel *k);
void schedule_generic_window(Kernel *k);
void schedule_generic_softmax(Kernel *k);
void schedule_normalize(Kernel *k);
/* Tuned for CPUs, on f32. It is here because it shares most of the generic softmax's code. */
void schedule_softmax(Kernel *k);
