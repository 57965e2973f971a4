/* What the files of the block GEMM share. block_gemm.c has the loop nest; read that first. */
#pragma once

#include "codegen/lower/access/gemm_shape.h"
#include "codegen/lower/products/tile.h"
#include "ir/tensor/blocks.h"

/* The width of a panel on every CPU: a cache line holds one word of each column. */
enum { BLOCK_PANEL = 16 };

/* The weights as they are stored. Signed ones are offset, with their zero points, to be unsigned.
 */
typedef struct BlockWeights {
    int bits;
    int64_t panels, blocks;
    int64_t words; /* Along K, for each column */
    Value packed;  /* Bytes: [panel][word][column][4] */
    Value scales;  /* [panel * block][column] */
    Value zeros;   /* The same, or a scalar */
} BlockWeights;

typedef struct BlockGemm {
    GemmShape m;
    BlockProduct product;
    BlockWeights weights;
    int64_t chunks; /* Along K */
    Tile tile;
    Blocks blocks; /* Along M, in tiles */

    /* Each task decodes its columns into the scratch, at the word `decoded`, for all its tiles. */
    bool decodes;
    Dim decoded;

    /* With integer activations, the dot product's kind, and where a block of rows is staged: */
    Type dot;
    Dim staged;  /* An element of the scratch: [row][K] */
    Dim factors; /* A word of it: [row][chunk][the scale, and minus that times the chunk's sum] */
} BlockGemm;

/* For each of a task's vectors, its panel and its first column in that. */
typedef struct BlockColumns {
    Dim panel[MAX_TILE_VECTORS], within[MAX_TILE_VECTORS];
} BlockColumns;

/* block_weights.c */

BlockWeights pack_block_weights(Kernel *k, const BlockProduct *product, const GemmShape *m);
void find_block_columns(const BlockGemm *p, Dim first_column, BlockColumns *columns);
int words_per_chunk(const BlockGemm *p);
/*
 * For each vector, the word with this number along K. Its lane holds 32 / bits elements of one
 * column. Element 4 * j + i is field j of byte i, so one shift and one mask give four in a row.
 */
void load_block_words(Kernel *k, const BlockGemm *p, const BlockColumns *columns, Dim number,
                      Expr *words);
/* For each vector, the scales and the i32 zero points of a chunk. */
void load_block_steps(Kernel *k, const BlockGemm *p, const BlockColumns *columns, Dim chunk,
                      Expr *scales, Expr *zeros);

/* block_dot.c: the microkernel for integer activations. */

/* Chooses the instruction, and opens the scratch for it. */
void open_block_dot(Kernel *k, BlockGemm *p);
Tile choose_block_dot_tile(const Kernel *k, const BlockGemm *p, int max_rows);
/* Reserves the scratch, once the tile and the blocks are known. */
void reserve_block_dot(Kernel *k, BlockGemm *p);
void stage_block_rows(Kernel *k, const BlockGemm *p, Dim first_row, Dim count);
void decode_block_integers(Kernel *k, const BlockGemm *p, const BlockColumns *columns);
/* The K loop of the tile with this number in its block. */
void multiply_block_integers(Kernel *k, const BlockGemm *p, const BlockColumns *columns,
                             const Accumulators *acc, Dim number);
