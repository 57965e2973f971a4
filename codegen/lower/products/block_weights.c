/*
 * Packs and reads weights that are quantized in blocks. One packing serves every instruction set,
 * floats and integers, and one row as well as many. It is in the order of reading, so a decoder
 * streams through it.
 */
#include "codegen/lower/products/block_gemm.h"

#include "codegen/lower/access/weights.h"
#include "ir/evaluate/evaluate.h"
#include "support/integers.h"

#include <limits.h>
#include <string.h>

/* The integers, the scales or the zero points as [rows, N], with one row for each `length` elements
 * of K. */
static Value as_matrix(Graph *g, const BlockProduct *product, Value part, int64_t length)
{
    Shape shape = product->shape;
    int last = shape.rank - 1, axis = product->is_transposed ? 0 : last;
    for (int i = last; length > 1; i--) {
        if (i == axis)
            continue;
        length /= shape.dims[i].constant;
        shape.dims[i] = dim(1);
    }
    part = t_move_axis(g, t_broadcast(g, part, shape), axis, last);
    return t_reshape(g, part, SHAPE(shape_count(shape_remove(shape, axis)), shape.dims[axis]));
}

/* From [rows, ..., N] to the flat [panel][row][column][...]. The last panel is padded. */
static Value as_panels(Graph *g, Value v, int64_t panels)
{
    int last = v->shape.rank - 1;
    Shape none = shape_filled(v->shape.rank, dim(0));
    Dim padding = dim_sub(dim(panels * BLOCK_PANEL), v->shape.dims[last]);
    v = t_pad(g, v, none, shape_with(none, last, padding), t_number(g, v->type, 0));
    Dim inner = shape_count(shape_part(v->shape, 1, last));
    v = t_reshape(g, v, SHAPE(v->shape.dims[0], inner, dim(panels), dim(BLOCK_PANEL)));
    v = t_transpose(g, v, PERMUTATION(2, 0, 3, 1));
    return t_reshape(g, v, SHAPE(shape_count(v->shape)));
}

static Value as_unsigned_bytes(Graph *g, Value integers)
{
    int64_t lowest = scalar_lowest(integers->type).integer;
    Value bytes = t_cast(g, integers, TYPE_U8);
    return lowest ? t_add(g, bytes, t_number(g, TYPE_U8, (double)-lowest)) : bytes;
}

/* From the bytes [K, N], which hold one element each, to [words, 4, N]. */
static Value share_bytes(Graph *g, Value elements, int bits, int64_t words)
{
    int fields = CHAR_BIT / bits;
    Dim columns = elements->shape.dims[1];
    elements = t_reshape(g, elements, SHAPE(dim(words), dim(fields), dim(WORD_BYTES), columns));
    Value bytes = t_pick(g, elements, 1, dim(0));
    for (int j = 1; j < fields; j++)
        bytes = t_binary(g, OP_OR, bytes,
                         t_binary(g, OP_SHIFT_LEFT, t_pick(g, elements, 1, dim(j)),
                                  t_number(g, TYPE_U8, j * bits)));
    return bytes;
}

/* [panel * block, column] */
static Value pack_steps(Graph *g, const BlockProduct *product, Value steps, int64_t panels)
{
    steps = as_panels(g, as_matrix(g, product, steps, product->block), panels);
    Dim width = dim(BLOCK_PANEL);
    return t_reshape(g, steps, SHAPE(dim_div(steps->shape.dims[0], width), width));
}

static bool is_bf16(double x, void *unused)
{
    (void)unused;
    uint32_t bits;
    memcpy(&bits, &(float){(float)x}, sizeof bits);
    return (uint16_t)bits == 0;
}

BlockWeights pack_block_weights(Kernel *k, const BlockProduct *product, const GemmShape *m)
{
    Graph *g = k->group->graph;
    Value scales = product->scales, integers = product->integers;
    BlockWeights weights = {type_bits(integers->type), ceil_div(m->columns.constant, BLOCK_PANEL)};
    weights.words = m->depth.constant * weights.bits / (WORD_BYTES * CHAR_BIT);
    g->origin = integers->origin;
    integers = t_slice_axis(g, as_matrix(g, product, integers, 1), 0, dim(0), m->depth, 1);
    integers = share_bytes(g, as_unsigned_bytes(g, integers), weights.bits, weights.words);
    weights.packed = as_panels(g, integers, weights.panels);

    /* The scales of a model that was trained in bf16 often still are, and are a fifth of its bytes.
     */
    bool are_halves = t_source_type(scales) == TYPE_F32 && evaluate_all(g, scales, is_bf16, NULL);
    scales = are_halves ? t_cast(g, scales, TYPE_BF16) : scales;
    weights.scales = pack_steps(g, product, scales, weights.panels);
    weights.blocks = weights.scales->shape.dims[0].constant / weights.panels;

    weights.zeros = as_unsigned_bytes(g, product->zeros);
    Type narrow = weights.bits == 2 ? TYPE_U2 : weights.bits == 4 ? TYPE_U4 : TYPE_U8;
    if (weights.zeros->shape.rank)
        weights.zeros = t_cast(g, pack_steps(g, product, weights.zeros, weights.panels), narrow);
    return weights;
}

/* A vector past the last panel reads that panel again, and its results are dropped. */
void find_block_columns(const BlockGemm *p, Dim first_column, BlockColumns *columns)
{
    const BlockWeights *weights = &p->weights;
    Dim width = dim(BLOCK_PANEL);
    for (int j = 0; j < p->tile.vectors; j++) {
        Dim column = dim_offset(first_column, (int64_t)j * p->tile.lanes);
        columns->panel[j] = dim_min(dim_div(column, width), dim(weights->panels - 1));
        columns->within[j] = dim_mod(column, width);
    }
}

int words_per_chunk(const BlockGemm *p)
{
    return (int)(p->weights.words / p->chunks);
}

/* The hardware's prefetcher alone leaves a core well short of the memory's bandwidth. */
void load_block_words(Kernel *k, const BlockGemm *p, const BlockColumns *columns, Dim number,
                      Expr *words)
{
    const int64_t lead_bytes = 2048;
    for (int j = 0; j < p->tile.vectors; j++) {
        Dim line = dim_madd(columns->panel[j], dim(p->weights.words), number);
        Dim byte = dim_scale(dim_madd(line, dim(BLOCK_PANEL), columns->within[j]), WORD_BYTES);
        if (j * p->tile.lanes % BLOCK_PANEL == 0)
            kernel_prefetch(k, p->weights.packed, dim_offset(byte, lead_bytes));
        k_let(k->b, &words[j], "word",
              kernel_read_words(k, p->weights.packed, byte, p->tile.lanes));
    }
}

void load_block_steps(Kernel *k, const BlockGemm *p, const BlockColumns *columns, Dim chunk,
                      Expr *scales, Expr *zeros)
{
    Builder *b = k->b;
    const BlockWeights *weights = &p->weights;
    Dim block = dim_div(chunk, dim(p->product.block / p->product.chunk));
    for (int j = 0; j < p->tile.vectors; j++) {
        Lanes lanes = lanes_at(b, columns->within[j], p->tile.lanes, dim(p->tile.lanes));
        Shape position =
            SHAPE(dim_madd(columns->panel[j], dim(weights->blocks), block), lanes.index);
        k_let(b, &scales[j], "scale", kernel_read(k, weights->scales, position, lanes));
        k_let(b, &zeros[j], "zero",
              kernel_read(k, weights->zeros, broadcast_position(weights->zeros, position), lanes));
    }
}
