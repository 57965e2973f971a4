/*
 * The schedules of products on a CPU: matmuls, convolutions and attention, most of them on one
 * microkernel. Each takes a group's Kernel and generates its body. Start with gemm.c, then tile.h.
 */
#pragma once

#include "codegen/lower/generic/generic.h"
#include "ir/tensor/blocks.h"

/* All take f32. The first two also take 8-bit integers. */
void schedule_gemm(Kernel *k);
void schedule_winograd(Kernel *k, int out_size);
void schedule_dots(Kernel *k);
void schedule_gemv(Kernel *k);
void schedule_block_gemm(Kernel *k, const BlockProduct *product);
void schedule_attention(Kernel *k);
/* Takes any other type. */
void schedule_unpacked_matmul(Kernel *k);

bool suits_dots(Kernel *k);
/* The m of the F(m,3) that beats direct convolution, or 0. */
int winograd_out_size(const Kernel *k);
/* Whether Winograd's method could take the kernel's integer product, given a form that suits. */
bool has_integer_winograd(const Kernel *k);
/* Of a matmul. It may ask for a variant. */
bool suits_gemv(Kernel *k);
