/*
 * The block GEMM's microkernel where the activations are i8 in blocks too. Within a chunk of K,
 * with the scales s and t and the weights' zero point z,
 *
 *     sum(s x * t (w - z)) = t * (s * sum(x w) + z * -s sum(x))
 *
 * So the dot instructions take the weights as they are stored, and each chunk ends with two
 * multiply-adds in floats. The factors s and -s sum(x) are found as the rows are staged.
 */
#include "codegen/lower/products/block_gemm.h"

#include "codegen/lower/generic/reduction.h"
#include "codegen/math/float.h"
#include "support/integers.h"

#include <limits.h>

enum { FACTOR_SCALE, FACTOR_SUM, FACTORS };

static Type staged_type(const BlockGemm *p)
{
    return p->dot == TYPE_I16 ? TYPE_I16 : TYPE_I8;
}

/* The elements of K in one step. */
static int step_length(const BlockGemm *p)
{
    return WORD_BYTES / type_bytes(staged_type(p));
}

static int steps_per_word(const BlockGemm *p)
{
    return WORD_BYTES * CHAR_BIT / p->weights.bits / step_length(p);
}

/* The 16-bit sums of K_DOT_U4 hold a whole chunk: 16 * 15 * 128 is less than 2^15. */
void open_block_dot(Kernel *k, BlockGemm *p)
{
    static const Type fastest_first[] = {TYPE_U8, TYPE_I8, TYPE_U4, TYPE_I16};
    const Type *dot = fastest_first;
    while (!(k->target->dot_types >> *dot & 1) || type_bits(*dot) < p->weights.bits)
        dot++;
    p->dot = *dot;
    scratch_open(k, staged_type(p));
    k->lowering->program->uses_dots = true;
}

/* Only the integer sums need stay in registers. The floats are touched once a chunk. */
Tile choose_block_dot_tile(const Kernel *k, const BlockGemm *p, int max_rows)
{
    const Target *target = k->target;
    Tile tile = {.lanes = target->lanes, .form = choose_gemm_form(k)};
    bool has_many_registers = target->registers > 16;
    tile.vectors = max_rows == 1 ? BLOCK_PANEL / tile.lanes : 2;
    bool splits = p->dot == TYPE_I16 && target->splits_pairs;
    tile.rows = (int)smaller(max_rows, has_many_registers && !splits ? 8 : 4);
    tile.columns = tile.vectors * tile.lanes;
    return tile;
}

void reserve_block_dot(Kernel *k, BlockGemm *p)
{
    Dim rows = dim_scale(p->blocks.longest, p->tile.rows);
    p->staged = scratch_reserve_elements(k, staged_type(p), dim_mul(rows, p->m.depth));
    p->factors = scratch_reserve_words(k, dim_scale(rows, p->chunks * FACTORS));
    if (p->decodes)
        p->decoded =
            scratch_reserve_words(k, dim(p->m.depth.constant / step_length(p) * p->tile.columns));
}

/* Staging. */

/* The scales or the integers of the lhs, at a row and at an element of K. */
static Expr read_activations(Kernel *k, const BlockGemm *p, int operand, Dim row, Lanes along)
{
    Value rounded = p->product.activations, part = rounded->operands[operand];
    Shape position = shape_join(shape_delinearize(p->m.rows, row), SHAPE(along.index));
    position = shape_reposition(p->m.lhs->shape, rounded->shape, position);
    return kernel_read(k, part, broadcast_position(part, position), along);
}

/* A mask takes the bytes 0 and 2 of a word of weights as one pair, and then 1 and 3. */
static Expr in_order_of_pairs(Builder *b, Expr x)
{
    uint8_t picks[MAX_LANES];
    for (int i = 0; i < x->type.lanes; i++)
        picks[i] = (uint8_t)((i & ~3) | (i & 1) << 1 | (i & 2) >> 1);
    return k_shuffle(b, x, NULL, picks, x->type.lanes);
}

static Dim factor_at(const BlockGemm *p, Dim row, Dim chunk, int factor)
{
    Dim number = dim_madd(row, dim(p->chunks), chunk);
    return dim_madd(number, dim(FACTORS), dim_offset(p->factors, factor));
}

static void stage_chunk(Kernel *k, const BlockGemm *p, Dim source, Dim row, Dim chunk)
{
    Builder *b = k->b;
    int width = k->target->lanes;
    Dim first = dim_scale(chunk, p->product.chunk);
    Expr sum = k_number(b, TYPE_I32, 0), scale;
    for (int i = 0; i < p->product.chunk; i += width) {
        Lanes lanes = lanes_at(b, dim_offset(first, i), width, dim(width));
        Expr x;
        k_let(b, &x, "x", k_splat(b, read_activations(k, p, 1, source, lanes), width));
        lanes_store(b, k->scratch, dim_madd(row, p->m.depth, dim_add(p->staged, lanes.index)),
                    lanes, p->dot == TYPE_I16 ? in_order_of_pairs(b, x) : x);
        sum = k_add(b, sum, x);
    }
    while (sum->type.lanes > 1) {
        Expr low = lanes_half(b, sum, 0);
        sum = k_add(b, low, lanes_half(b, sum, 1));
    }
    k_let(b, &scale, "scale", read_activations(k, p, 0, source, lanes_at(b, first, 1, dim(1))));
    scratch_store_words(k, factor_at(p, row, chunk, FACTOR_SCALE), scale);
    scratch_store_words(k, factor_at(p, row, chunk, FACTOR_SUM),
                        k_mul(b, k_convert(b, k_unary(b, K_NEG, sum), TYPE_F32), scale));
}

/* In a tile at the edge, the rows past the last repeat it, as acc_write expects. */
void stage_block_rows(Kernel *k, const BlockGemm *p, Dim first_row, Dim count)
{
    Dim rows = shape_count(p->m.rows);
    K_FOR(k->b, row, count) {
        Dim source = dim_min(dim_add(first_row, row), dim_offset(rows, -1));
        source = k_as_index(k->b, k_dim(k->b, source), rows);
        K_FOR(k->b, chunk, dim(p->chunks))
            stage_chunk(k, p, source, row, chunk);
    }
}

/* Multiplying. */

/* sdot takes signed bytes, so weights of 8 bits lose 128, and their zero points with them. */
static int64_t weights_offset(const BlockGemm *p)
{
    return p->dot == TYPE_I8 && p->weights.bits == CHAR_BIT ? INT8_MIN : 0;
}

/* What unpack_step needs. It is a variable, or WebAssembly would load it again for each use. */
static Expr declare_mask(Builder *b, const BlockGemm *p)
{
    uint32_t ones = p->dot == TYPE_I16 ? 0x00010001 : 0x01010101;
    uint32_t field = weights_offset(p) ? 1U << (CHAR_BIT - 1) : (1U << p->weights.bits) - 1;
    const Variable *mask;
    k_declare(b, &mask, "mask",
              k_splat(b, k_integer(b, TYPE_I32, (int32_t)(ones * field)), p->tile.lanes));
    return k_get(b, mask);
}

/* The weights of one of a word's steps, as the dot instruction takes them. */
static Expr unpack_step(Builder *b, const BlockGemm *p, Expr word, Expr mask, int step)
{
    int bits = p->weights.bits;
    int shift = p->dot == TYPE_I16 ? step / 2 * bits + step % 2 * CHAR_BIT : step * bits;
    return k_binary(b, weights_offset(p) ? K_XOR : K_AND,
                    with_integer(b, K_SHIFT_RIGHT, word, shift), mask);
}

static Dim decoded_at(const BlockGemm *p, Dim step, int vector)
{
    return dim_madd(step, dim(p->tile.columns),
                    dim_offset(p->decoded, (int64_t)vector * p->tile.lanes));
}

void decode_block_integers(Kernel *k, const BlockGemm *p, const BlockColumns *columns)
{
    Expr mask = declare_mask(k->b, p);
    K_FOR(k->b, number, dim(p->weights.words)) {
        Expr words[MAX_TILE_VECTORS];
        load_block_words(k, p, columns, number, words);
        for (int i = 0; i < steps_per_word(p); i++)
            for (int j = 0; j < p->tile.vectors; j++)
                scratch_store_words(
                    k, decoded_at(p, dim_madd(number, dim(steps_per_word(p)), dim(i)), j),
                    unpack_step(k->b, p, words[j], mask, i));
    }
}

/* The unsigned bytes of an instruction that has some are the weights. */
static Expr dot_step(Builder *b, const BlockGemm *p, Expr x, Expr w, Expr sum)
{
    bool is_signed = p->dot == staged_type(p);
    return k_dot(b, p->dot, is_signed ? x : w, is_signed ? w : x, sum);
}

static void multiply_step(Kernel *k, const BlockGemm *p, const Accumulators *sums, Dim first_row,
                          Dim step, const Expr *w)
{
    Builder *b = k->b;
    for (int i = 0; i < p->tile.rows; i++) {
        Dim start = dim_madd(dim_offset(first_row, i), p->m.depth, p->staged);
        Expr x = k_load_words(b, k->scratch, dim_madd(step, dim(step_length(p)), start), 1);
        k_let(b, &x, "x", k_splat(b, x, p->tile.lanes));
        for (int j = 0; j < p->tile.vectors; j++)
            k_set(b, sums->at[i][j], dot_step(b, p, x, w[j], k_get(b, sums->at[i][j])));
    }
}

/* V8 moves the loads of a trip to its top, and LLVM interleaves its steps. So a long trip spills.
 */
static void multiply_decoded(Kernel *k, const BlockGemm *p, const Accumulators *sums, Dim first_row,
                             Dim chunk)
{
    int steps = p->product.chunk / step_length(p), unroll = k->target->unroll;
    Expr w[MAX_TILE_VECTORS] = {0};
    K_FOR(k->b, trip, dim(steps / unroll)) {
        for (int i = 0; i < unroll; i++) {
            Dim step = dim_madd(chunk, dim(steps), dim_madd(trip, dim(unroll), dim(i)));
            for (int j = 0; j < p->tile.vectors; j++)
                k_let(k->b, &w[j], "w",
                      scratch_load_words(k, decoded_at(p, step, j), p->tile.lanes));
            multiply_step(k, p, sums, first_row, step, w);
        }
    }
}

static void multiply_packed(Kernel *k, const BlockGemm *p, const BlockColumns *columns,
                            const Accumulators *sums, Dim first_row, Dim chunk)
{
    int count = words_per_chunk(p), unroll = p->tile.rows == 1 && k->target->unroll > 1 ? count : 1;
    Expr words[MAX_TILE_VECTORS] = {0}, w[MAX_TILE_VECTORS] = {0};
    Expr mask = declare_mask(k->b, p);
    K_FOR(k->b, trip, dim(count / unroll)) {
        for (int word = 0; word < unroll; word++) {
            Dim number = dim_madd(chunk, dim(count), dim_madd(trip, dim(unroll), dim(word)));
            load_block_words(k, p, columns, number, words);
            for (int i = 0; i < steps_per_word(p); i++) {
                for (int j = 0; j < p->tile.vectors; j++)
                    k_let(k->b, &w[j], "w", unpack_step(k->b, p, words[j], mask, i));
                multiply_step(k, p, sums, first_row,
                              dim_madd(number, dim(steps_per_word(p)), dim(i)), w);
            }
        }
    }
}

static Expr load_factor(Kernel *k, const BlockGemm *p, Dim row, Dim chunk, int factor)
{
    Expr word = scratch_load_words(k, factor_at(p, row, chunk, factor), 1);
    k_let(k->b, &word, "factor", k_bitcast(k->b, k_splat(k->b, word, p->tile.lanes), TYPE_F32));
    return word;
}

static void add_chunk(Kernel *k, const BlockGemm *p, const BlockColumns *columns,
                      const Accumulators *sums, const Accumulators *acc, Dim first_row, Dim chunk)
{
    Builder *b = k->b;
    Expr scales[MAX_TILE_VECTORS], zeros[MAX_TILE_VECTORS];
    load_block_steps(k, p, columns, chunk, scales, zeros);
    for (int i = 0; i < p->tile.rows; i++) {
        Expr s = load_factor(k, p, dim_offset(first_row, i), chunk, FACTOR_SCALE);
        Expr offset = load_factor(k, p, dim_offset(first_row, i), chunk, FACTOR_SUM);
        for (int j = 0; j < p->tile.vectors; j++) {
            Expr sum = k_get(b, sums->at[i][j]);
            if (p->dot == TYPE_U4)
                sum = k_dot(b, TYPE_I16, sum, k_like(b, sum, 0x00010001), k_like(b, sum, 0));
            Expr z = k_convert(b, with_integer(b, K_ADD, zeros[j], weights_offset(p)), TYPE_F32);
            sum = k_madd(b, k_convert(b, sum, TYPE_F32), s, k_mul(b, offset, z));
            k_set(b, acc->at[i][j], k_madd(b, sum, scales[j], k_get(b, acc->at[i][j])));
        }
    }
}

void multiply_block_integers(Kernel *k, const BlockGemm *p, const BlockColumns *columns,
                             const Accumulators *acc, Dim number)
{
    Builder *b = k->b;
    Dim first_row = dim_scale(number, p->tile.rows);
    Expr zeros[MAX_TILE_VECTORS];
    for (int j = 0; j < p->tile.vectors; j++)
        zeros[j] = k_number(b, TYPE_I32, 0);
    K_FOR(b, chunk, dim(p->chunks)) {
        Accumulators sums;
        acc_init(b, &sums, p->tile, zeros);
        if (p->decodes)
            multiply_decoded(k, p, &sums, first_row, chunk);
        else
            multiply_packed(k, p, columns, &sums, first_row, chunk);
        add_chunk(k, p, columns, &sums, acc, first_row, chunk);
    }
}
