/*
 * A matmul by weights of 2, 4 or 8 bits that are quantized in blocks along K, as a language model's
 * are. The loop nest is that of gemm.c:
 *
 *     for each block of rows, which stays in the cache     \ a task
 *         for each few vectors of columns                  /
 *             for each tile of the block
 *                 the K loop, then the epilogue
 *
 * A few rows are bound by memory, so their variants unpack the weights in registers, as they stream
 * by. Many are bound by arithmetic, so a task first decodes its columns into the scratch.
 *
 * This file multiplies floats, and rounds just as gemm.c would on the dequantized weights.
 * block_dot.c multiplies integers.
 */
#include "codegen/lower/products/block_gemm.h"

#include "codegen/lower/access/window.h"
#include "codegen/lower/products/products.h"
#include "codegen/math/float.h"
#include "support/integers.h"

#include <limits.h>

enum { FEW_ROWS = 4 };

/* Floats. */

/* Chooses among so many entries by the low bits of each code. */
static Expr look_up(Builder *b, const float *entries, int count, Expr codes)
{
    int lanes = codes->type.lanes;
    if (count == 1)
        return k_splat(b, k_number(b, TYPE_F32, entries[0]), lanes);
    if (count == lanes && k_target(b)->has_permute) {
        Expr table[MAX_LANES];
        for (int i = 0; i < lanes; i++)
            table[i] = k_number(b, TYPE_F32, entries[i]);
        return k_permute(b, k_vector(b, table, lanes), codes);
    }
    int half = count / 2, to_sign = __builtin_clz((unsigned)half);
    Expr is_upper = with_integer(b, K_LESS, with_integer(b, K_SHIFT_LEFT, codes, to_sign), 0);
    Expr upper = look_up(b, entries + half, half, codes);
    return k_select(b, is_upper, upper, look_up(b, entries, half, codes));
}

/* Element `number` of a word as an f32, which only lacks its scale. */
static Expr unpack_element(Builder *b, const BlockGemm *p, Expr word, int number, Expr zero)
{
    const int word_bits = WORD_BYTES * CHAR_BIT;
    int bits = p->weights.bits, shift = number % WORD_BYTES * CHAR_BIT + number / WORD_BYTES * bits;
    uint32_t mask = (1U << bits) - 1, middle = 1U << (bits - 1);
    Expr lowest = with_integer(b, K_SHIFT_RIGHT, word, shift);
    if (p->product.codebook)
        return look_up(b, p->product.codebook->attributes.elements, CODEBOOK_ENTRIES, lowest);
    if (!t_is_number(p->weights.zeros, middle))
        return k_convert(b, k_sub(b, with_integer(b, K_AND, lowest, mask), zero), TYPE_F32);
    /* With its top bit flipped, it is its distance from the middle in two's complement. */
    word = with_integer(b, K_XOR, word, (int32_t)(UINT32_MAX / mask * middle));
    word = with_integer(b, K_SHIFT_LEFT, word, word_bits - bits - shift);
    return k_convert(b, with_integer(b, K_SHIFT_RIGHT, word, word_bits - bits), TYPE_F32);
}

/* Either multiplies each vector of dequantized weights by `lhs`, or without that stores it. */
static void use_step(Kernel *k, const BlockGemm *p, const Accumulators *acc, const LhsRows *lhs,
                     Dim step, int vector, Expr w)
{
    Builder *b = k->b;
    if (!lhs) {
        Dim row = dim_madd(step, dim(p->tile.columns), p->decoded);
        scratch_store_words(k, dim_offset(row, (int64_t)vector * p->tile.lanes), w);
        return;
    }
    k_let(b, &w, "w", w);
    for (int i = 0; i < p->tile.rows; i++) {
        Expr x = kernel_read(k, lhs->value, shape_join(lhs->position[i], SHAPE(step)), ONE_LANE);
        k_set(b, acc->at[i][vector], k_madd(b, x, w, k_get(b, acc->at[i][vector])));
    }
}

static void dequantize_columns(Kernel *k, const BlockGemm *p, const BlockColumns *columns,
                               const Accumulators *acc, const LhsRows *lhs)
{
    Builder *b = k->b;
    int elements = p->product.chunk / words_per_chunk(p);
    Expr scales[MAX_TILE_VECTORS], zeros[MAX_TILE_VECTORS], words[MAX_TILE_VECTORS];
    K_FOR(b, chunk, dim(p->chunks)) {
        load_block_steps(k, p, columns, chunk, scales, zeros);
        K_FOR(b, word, dim(words_per_chunk(p))) {
            Dim number = dim_madd(chunk, dim(words_per_chunk(p)), word);
            load_block_words(k, p, columns, number, words);
            for (int i = 0; i < elements; i++) {
                for (int j = 0; j < p->tile.vectors; j++) {
                    Expr w = unpack_element(b, p, words[j], i, zeros[j]);
                    use_step(k, p, acc, lhs, dim_madd(number, dim(elements), dim(i)), j,
                             k_mul(b, w, scales[j]));
                }
            }
        }
    }
}

static void multiply_floats(Kernel *k, const BlockGemm *p, const BlockColumns *columns,
                            const Accumulators *acc, const TilePlace *place)
{
    LhsRows lhs = {.value = p->m.lhs};
    for (int i = 0; i < p->tile.rows; i++)
        lhs.position[i] = shape_delinearize(p->m.rows, tile_row(place, i));
    if (p->decodes)
        acc_multiply(k, acc, &lhs, &(Panel){.start = p->decoded}, p->m.depth);
    else
        dequantize_columns(k, p, columns, acc, &lhs);
}

/* Each vector keeps its word and its scales in registers, beside its sums. */
static Tile choose_float_tile(const Kernel *k, const BlockGemm *p, int max_rows)
{
    Tile tile = {max_rows, max_rows == 1 ? 4 : 2, k->target->lanes, .form = choose_gemm_form(k)};
    tile.columns = tile.vectors * tile.lanes;
    if (!p->decodes)
        return tile;
    /* Narrower vectors would straddle the panels. */
    Dim columns = dim_round_up(p->m.columns, BLOCK_PANEL);
    return choose_tile(k, shape_count(p->m.rows), p->m.depth, columns, max_rows);
}

/* The loop nest. */

/* The most rows that this variant of the kernel meets, or 0 if they may be many. */
static int few_rows(Kernel *k, const GemmShape *m)
{
    if (gemm_assumes_few_rows(k, m, 1))
        return 1;
    if (gemm_assumes_few_rows(k, m, FEW_ROWS))
        return (int)smaller(dim_range(shape_count(m->rows)).max, FEW_ROWS);
    return 0;
}

static BlockGemm plan_block_gemm(Kernel *k, const BlockProduct *product)
{
    /* Decoding takes about as long as a tile or two. */
    const int64_t min_tiles = 24;
    BlockGemm p = {gemm_shape_of(k->anchor), *product};
    p.weights = pack_block_weights(k, product, &p.m);
    p.chunks = p.m.depth.constant / product->chunk;
    int few = few_rows(k, &p.m);
    p.decodes = !few;
    if (product->activations)
        open_block_dot(k, &p);
    p.tile = (product->activations ? choose_block_dot_tile
                                   : choose_float_tile)(k, &p, few ? few : MAX_INDIRECT_ROWS);

    Dim tiles = few ? dim(1) : dim_ceil_div(shape_count(p.m.rows), dim(p.tile.rows));
    Type lhs = product->activations ? k->scratch->element : TYPE_F32;
    int64_t tile_bytes = p.tile.rows * p.m.depth.constant * type_bytes(lhs);
    p.blocks = choose_blocks(k, tiles, dim(larger(k->target->l2_bytes / 2 / tile_bytes, min_tiles)),
                             dim_ceil_div(p.m.columns, dim(p.tile.columns)), true);
    if (product->activations)
        reserve_block_dot(k, &p);
    else if (p.decodes)
        p.decoded = scratch_reserve_words(k, dim_scale(p.m.depth, p.tile.columns));
    return p;
}

static void multiply_columns(Kernel *k, const BlockGemm *p, Dim first_tile, Dim tiles, Dim column)
{
    Builder *b = k->b;
    Dim height = dim(p->tile.rows), rows = shape_count(p->m.rows);
    TilePlace place = {.rows = p->m.rows, .first_column = column};
    place.column_count = dim_min(dim_sub(p->m.columns, column), dim(p->tile.columns));
    BlockColumns columns;
    find_block_columns(p, column, &columns);
    if (p->decodes && p->product.activations)
        decode_block_integers(k, p, &columns);
    else if (p->decodes)
        dequantize_columns(k, p, &columns, NULL, NULL);
    K_FOR(b, number, tiles) {
        place.first_row = dim_mul(dim_add(first_tile, number), height);
        k_let_dim(b, &place.row_count, "rows",
                  dim_clamp(dim_sub(rows, place.first_row), dim(1), height));
        Accumulators acc;
        acc_init(b, &acc, p->tile, NULL);
        if (p->product.activations)
            multiply_block_integers(k, p, &columns, &acc, number);
        else
            multiply_floats(k, p, &columns, &acc, &place);
        acc_write(k, &acc, &place);
    }
}

void schedule_block_gemm(Kernel *k, const BlockProduct *product)
{
    Builder *b = k->b;
    BlockGemm p = plan_block_gemm(k, product);
    bool is_integer = product->activations;
    k->description = arena_format(k_arena(b), "%s%d-bit matmul %dx%d", is_integer ? "integer " : "",
                                  p.weights.bits, p.tile.rows, p.tile.columns);
    k->multiply_adds = dim_mul(shape_count(k->anchor->shape), p.m.depth);
    int64_t fetching =
        p.weights.packed->shape.dims[0].constant / k->target->costs.memory_bytes_per_cycle;
    k->cycles = dim_offset(
        dim_div(k->multiply_adds, dim((int64_t)p.tile.lanes * (is_integer ? 2 : 1))), fetching);

    /* A variant for few rows also takes a run with none. */
    Dim blocks = dim_min(p.blocks.count, shape_count(p.m.rows));
    K_FOR_TASKS(k, task, SHAPE(blocks, dim_ceil_div(p.m.columns, dim(p.tile.columns)))) {
        Dim first, tiles;
        block_bounds(b, &p.blocks, task.dims[0], &first, &tiles);
        if (is_integer)
            K_IF(b, scratch_is_stale(k, task.dims[1]))
                stage_block_rows(k, &p, dim_scale(first, p.tile.rows),
                                 dim_scale(tiles, p.tile.rows));
        multiply_columns(k, &p, first, tiles, dim_scale(task.dims[1], p.tile.columns));
    }
}
