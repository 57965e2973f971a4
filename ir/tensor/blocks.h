/*
 * Recognizes a matmul by weights that are quantized in blocks along K, which CPUs have a schedule
 * for (codegen/lower/products/block_gemm.c). Tensor IR has no primitive for it: the rhs, and
 * perhaps the lhs, are views of a dequantization.
 */
#pragma once

#include "ir/graph/graph.h"
#include "ir/target.h"

/* The elements of K that the schedule takes at once, all with one scale. */
enum { LEAST_CHUNK = 16, MOST_CHUNK = 32 };
enum { CODEBOOK_ENTRIES = 16 };

typedef struct BlockProduct {
    /* The weights are scales * (integers - zeros), or with a codebook scales * codebook[integers].
     * All are known, the integers have 2, 4 or 8 bits, and the three broadcast to `shape`. */
    Value scales, integers, zeros, codebook;
    Shape shape;
    bool is_transposed; /* Its first axis is N, and not its last */
    int64_t block;      /* How many elements of K share a scale and a zero point */
    int chunk;          /* Divides K and the blocks of both sides */

    /* The dequantization behind the lhs, if that is i8 in blocks and is multiplied as integers. */
    Value activations;
} BlockProduct;

/* False if the target leaves this anchor to another schedule. */
bool match_block_product(Graph *g, const Target *target, Value anchor, BlockProduct *product);
