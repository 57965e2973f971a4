/*
 * The schedules that are tuned for CPUs, WebAssembly among them. They take a group's Kernel and
 * generate its body. Start with schedule_for_cpu in cpu.c, and then gemm.c.
 */
#pragma once

#include "codegen/lower/generic/generic.h"
#include "codegen/lower/plan/chain.h"
#include "ir/tensor/blocks.h"

/* Chooses a tuned schedule, or else a generic one, and runs it. */
void schedule_for_cpu(Kernel *k);

/* All take f32. The first three also take 8-bit integers. */
void schedule_gemm(Kernel *k);
void schedule_sliding(Kernel *k);
void schedule_winograd(Kernel *k, int out_size);
void schedule_gemv(Kernel *k);
void schedule_block_gemm(Kernel *k, const BlockProduct *product);
void schedule_columns(Kernel *k);
void schedule_attention(Kernel *k);
void schedule_chain(Kernel *k);
/* Also takes f64. */
void schedule_forest(Kernel *k);

/* The m of the F(m,3) that beats direct convolution, or 0. */
int winograd_out_size(const Kernel *k);
/* Of a matmul. It may ask for a variant. */
bool suits_gemv(Kernel *k);
bool reduces_long_columns(const Kernel *k);

/* Before planning memory, replaces the steps of each chain that pays by one step. */
void find_chains(Lowering *lowering);
/* Roughly how many bytes of waiting for memory the chain saves; at most 0 if it does not pay. */
double chain_saving(const Chain *chain, const Target *target);

/* Whether the anchor's window spans lines, or reaches the padding above or below them. */
bool reads_other_lines(Value anchor);
