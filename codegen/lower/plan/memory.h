/* The memory plan: when each storage is in use, and where in the workspace it lies. */
#pragma once

#include "codegen/lower/plan/group.h"
#include "ir/kernel/program.h"

/* The limit on one tensor's size. Sums of many such sizes still fit an i64. */
#define LARGEST_BYTES ((int64_t)1 << 44)

/* An offset with a name of its own, so that the offsets built on it stay small expressions. */
typedef struct NamedOffset {
    Dim value;
    int phase;
} NamedOffset;

/* On a GPU, a buffer that holds one storage at a time. On a CPU, a bank after the first. */
typedef struct PlannedArena {
    Dim *bytes; /* For each phase. */
} PlannedArena;

typedef struct MemoryPlan {
    LIST(NamedOffset) offsets; /* Each mentions only earlier ones. */
    LIST(Dim) workspace_bytes; /* For each phase: where the storages that it adds end. */
    LIST(PlannedArena) arenas;
} MemoryPlan;

/* Sets each storage's lifetime and `reuses`. */
void find_lifetimes(const Grouping *grouping);
/* Finds the lifetimes, and sets each storage's `offset` or, on a GPU, its arena's `number`. */
void plan_memory(MemoryPlan *plan, const Grouping *grouping);
/* After planning, lists the program's `peak`. */
void report_peak(Program *program, const Grouping *grouping, Arena *arena);

/* Before planning, reorders independent kernels where that lowers the peak. */
void order_for_memory(Grouping *grouping);
