/*
 * The schedules that are tuned for CPUs, WebAssembly among them. They take a group's Kernel and
 * generate its body. Start with schedule_for_cpu in cpu.c, which hands products to products/.
 */
#pragma once

#include "codegen/lower/plan/chain.h"
#include "codegen/lower/products/products.h"

/* Chooses a tuned schedule, or else a generic one, and runs it. */
void schedule_for_cpu(Kernel *k);

/* Of a group without an anchor. */
void schedule_moves(Kernel *k);
/* A copy in ascending order, whose source may overlap its destination from above. */
void schedule_shift(Kernel *k);
/* Of a stage of a pipeline. */
void schedule_turn(Kernel *k);
/* Takes f32 and 8-bit integers. */
void schedule_sliding(Kernel *k);
/* These take f32. */
void schedule_columns(Kernel *k);
void schedule_planes(Kernel *k);
void schedule_survivors(Kernel *k);
void schedule_chain(Kernel *k);
/* Takes i32 and i64. */
void schedule_sort(Kernel *k);
/* Also takes f64. */
void schedule_forest(Kernel *k);

/* Whether the sliding schedule suits a convolution that is not depthwise. */
bool has_narrow_groups(const Kernel *k);
bool reduces_long_columns(const Kernel *k);

/* Before planning memory, replaces the steps of each chain that pays by one step. */
void find_chains(Lowering *lowering);
/* In place of that: meets the target's MemoryGoal with the pipelines that cost the least time. */
MemoryTrade find_pipelines(Grouping *grouping);
/* Roughly how many bytes of waiting for memory the chain saves; at most 0 if it does not pay. */
double chain_saving(const Chain *chain, const Target *target);

/* Whether the anchor's window spans lines, or reaches the padding above or below them. */
bool reads_other_lines(Value anchor);
