/*
 * The entry function. This folder takes the memory plan and a Call for each step, and gives the
 * program's segments, which check and compute sizes and launch the kernels. Read entry.c first.
 */
#pragma once

#include "codegen/lower/access/kernel.h"
#include "codegen/lower/plan/memory.h"

/* A kernel, and what one step passes to it. */
typedef struct Call {
    const Function *kernel; /* NULL if the step launches nothing. */
    Storages storages;
    LIST(Dim) arguments;
    Dim tasks, cycles, scratch_bytes;
    int number;
    bool writes_states;
    /* To launch in its place, the first whose guard holds. `scratch_bytes` suffices for them all.
     */
    LIST(struct Call) variants;
    SizeGuard guard; /* Of a variant */
} Call;

/* One graph, ready to be launched. */
typedef struct Routine {
    const Graph *graph;
    Grouping grouping;
    MemoryPlan memory;
    const Call *calls; /* One for each step */
} Routine;

/* Each is the fallback of the one before. */
typedef LIST(Routine) Routines;

/* Fills in the program's segments, inputs, outputs and sizes. */
void build_entry(Lowering *lowering, Routines routines);
/* Fills in the program's setup, from calls that touch only weights. */
void build_setup(Lowering *lowering, const Graph *g, const Call *calls, int count);
