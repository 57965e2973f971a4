/*
 * A CPU kernel's scratch: memory of its thread's own, which lasts from one task to the next. It is
 * reserved in 32-bit words. Its elements are f32, or the integers that a GEMM, a forest or a sort
 * stages.
 */
#pragma once

#include "codegen/lower/access/kernel.h"

enum { WORD_BYTES = 4 };
enum { LINE_BYTES = 64 }; /* Of a cache */

/* Gives the scratch integers as its elements. It must precede any other use. */
void scratch_open(Kernel *k, Type element);

/* These reserve an aligned stretch, and give the index of its first word or element. */
Dim scratch_reserve_words(Kernel *k, Dim count);
Dim scratch_reserve_elements(Kernel *k, Type element, Dim count);

/* A word is loaded in the register type of the elements, and may be stored from any of its size. */
Expr scratch_load_words(Kernel *k, Dim word, int lanes);
void scratch_store_words(Kernel *k, Dim word, Expr value);
void scratch_prefetch(Kernel *k, Dim word);
/* `start` and `count` are in elements. */
void scratch_fill(Kernel *k, Dim start, Dim count, Expr element);

/*
 * Consecutive tasks that share data in the scratch are numbered from 0 by `part`. True if this task
 * must copy that data in: it is part 0, or the first task that its thread runs.
 */
Expr scratch_is_stale(Kernel *k, Dim part);
