/*
 * Weights that are quantized in blocks. Each operator unpacks its bytes to a tensor of narrow
 * integers, which is only a known value, and dequantizes that as DequantizeLinear would. So the
 * artifact holds the integers, packed again, and a product decodes them as it reads.
 */
#include "frontend/ops/microsoft/blocks.h"

#include "frontend/ops/microsoft/compose.h"
#include "frontend/ops/nn/quantize.h"
#include "support/integers.h"

#include <inttypes.h>
#include <limits.h>

Type read_packed_type(const OnnxNode *node, const char *name, int64_t fallback)
{
    int64_t bits = onnx_int(node, name, fallback);
    if (bits != 2 && bits != 4 && bits != 8)
        t_fail(node->g, "attribute '%s' is %" PRId64 "; quantize the model to 2, 4 or 8 bits", name,
               bits);
    return bits == 2 ? TYPE_U2 : bits == 4 ? TYPE_U4 : TYPE_U8;
}

Value middle_of(Graph *g, Type type)
{
    return t_number(g, type, 1 << (type_bits(type) - 1));
}

static Dim bytes_for(Type type, Dim count)
{
    return dim_ceil_div(count, dim(CHAR_BIT / type_bits(type)));
}

static Value unpack(const OnnxNode *node, Value bytes, int axis, Type type, Dim count,
                    bool is_high_first)
{
    Graph *g = node->g;
    if (bytes->type != TYPE_U8)
        t_fail(g, "packed elements must be held in u8, not %s", type_name(bytes->type));
    if (!onnx_failed(node))
        t_require_equal(g, bytes->shape.dims[axis], bytes_for(type, count),
                        "the numbers of bytes that are packed and that the elements need");
    if (onnx_failed(node))
        return bytes;
    int bits = type_bits(type), sharing = CHAR_BIT / bits;
    Value spread = t_insert_axis(g, bytes, axis + 1), fields[CHAR_BIT];
    for (int i = 0; i < sharing; i++) {
        Value shift = t_number(g, TYPE_U8, (is_high_first ? sharing - 1 - i : i) * bits);
        fields[i] = t_cast(g, t_binary(g, OP_SHIFT_RIGHT, spread, shift), type);
    }
    Shape shape = shape_with(bytes->shape, axis, dim_scale(bytes->shape.dims[axis], sharing));
    Value elements = t_reshape(g, t_concat(g, fields, sharing, axis + 1), shape);
    return t_slice_axis(g, elements, axis, dim(0), count, 1);
}

Value unpacked(const OnnxNode *node, Value bytes, int axis, Type type, Dim count)
{
    return unpack(node, bytes, axis, type, count, false);
}

/* Adds zeros at the end of one axis. */
static Value padded_to(Graph *g, Value x, int axis, Dim extent)
{
    if (failed(g->diagnostic))
        return x;
    Shape none = shape_filled(x->shape.rank, dim(0));
    return t_pad(g, x, none, shape_with(none, axis, dim_sub(extent, x->shape.dims[axis])),
                 number_like(g, x, 0));
}

/* MatMulNBits. */

enum { IN_A, IN_B, IN_SCALES, IN_ZEROS, IN_GROUPS, IN_BIAS };

typedef struct BlockProduct {
    int64_t depth, block_size;
    bool rounds_a; /* To 8 bits */
    Value a;       /* [..., depth] */
    Value weights; /* [blocks * block_size, columns] */
    Steps steps;   /* [blocks, columns]. The zero point may be a scalar, or hold floats. */
} BlockProduct;

/* An input with `length` elements for each column, in any shape, as [length, columns]. */
static Value read_columns(const OnnxNode *node, int input, Dim length, Dim columns,
                          const char *what)
{
    Graph *g = node->g;
    Value v = node->in[input];
    t_require_equal(g, shape_count(v->shape), dim_mul(columns, length),
                    arena_format(g->arena, "the size of %s and what the attributes imply", what));
    return t_move_axis(g, t_reshape(g, v, SHAPE(columns, length)), 0, 1);
}

static Value read_zero_points(const OnnxNode *node, Type type, Dim blocks, Dim columns)
{
    Value zeros = node->in[IN_ZEROS];
    if (!zeros)
        return middle_of(node->g, type);
    if (type_is_float(zeros->type))
        return read_columns(node, IN_ZEROS, blocks, columns, "the zero points");
    zeros = read_columns(node, IN_ZEROS, bytes_for(type, blocks), columns, "the zero points");
    return unpacked(node, zeros, 0, type, blocks);
}

/* Whether g_idx says anything but the default, that consecutive rows form a block. */
static bool scatters_blocks(const OnnxNode *node, const BlockProduct *p, Integers groups)
{
    if (groups.count < p->depth)
        t_fail(node->g, "'g_idx' has %d elements, but K is %" PRId64, groups.count, p->depth);
    bool scatters = false;
    for (int64_t k = 0; k < p->depth && !onnx_failed(node); k++) {
        if (groups.items[k] < 0 || groups.items[k] >= ceil_div(p->depth, p->block_size))
            t_fail(node->g, "'g_idx' holds %" PRId64 ", which is no block", groups.items[k]);
        scatters |= groups.items[k] != k / p->block_size;
    }
    return scatters && !onnx_failed(node);
}

/*
 * With GPTQ's act-order, g_idx says which scale each row of the weights takes. Reordering those
 * rows, and A's columns alike, makes plain blocks of them. Each group starts a new block whenever
 * its last is full. The places that stay empty read a column of zeros that is appended to A.
 */
static void gather_blocks(Graph *g, BlockProduct *p, Integers groups)
{
    int64_t size = p->block_size, group_count = ceil_div(p->depth, size), blocks = 0;
    int64_t *next_place = ARENA_ARRAY(g->arena, int64_t, group_count);
    int32_t *block_groups = ARENA_ARRAY(g->arena, int32_t, 2 * group_count);
    int32_t *rows = ARENA_ARRAY(g->arena, int32_t, 2 * group_count * size);
    for (int64_t i = 0; i < 2 * group_count * size; i++)
        rows[i] = (int32_t)p->depth;
    for (int64_t k = 0; k < p->depth; k++) {
        int64_t *place = &next_place[groups.items[k]];
        if (*place % size == 0) {
            *place = blocks * size;
            block_groups[blocks++] = (int32_t)groups.items[k];
        }
        rows[(*place)++] = (int32_t)k;
    }

    Dim extent = dim(p->depth + (blocks * size > p->depth));
    Value order = t_constant(g, TYPE_I32, SHAPE(dim(blocks * size)), rows);
    Value owners = t_constant(g, TYPE_I32, SHAPE(dim(blocks)), block_groups);
    Value weights = t_slice_axis(g, p->weights, 0, dim(0), dim(p->depth), 1);
    int last = p->a->shape.rank - 1;
    p->depth = blocks * size;
    p->a = t_gather(g, padded_to(g, p->a, last, extent), order, last);
    p->weights = t_gather(g, padded_to(g, weights, 0, extent), order, 0);
    p->steps.scale = t_gather(g, p->steps.scale, owners, 0);
    if (p->steps.zero->shape.rank > 0)
        p->steps.zero = t_gather(g, p->steps.zero, owners, 0);
}

/*
 * A zero point in floats, as HQQ writes, cannot be taken from an integer. But
 *
 *     scale * (w - zero) = scale * (w - middle) + scale * (middle - zero)
 *
 * and the last term is the same throughout a block, so it multiplies the sum of A over that block.
 */
static Value share_of_zero_points(const OnnxNode *node, const BlockProduct *p, Value middle)
{
    Graph *g = node->g;
    int last = p->a->shape.rank - 1;
    Dim blocks = dim(ceil_div(p->depth, p->block_size));
    Shape sums = shape_with(p->a->shape, last, blocks);
    Value a = padded_to(g, p->a, last, dim_scale(blocks, p->block_size));
    a = t_reshape(g, a, SHAPE(shape_count(sums), dim(p->block_size)));
    a = t_reshape(g, t_reduce(g, OP_ADD, a, axis_range(1, 2)), sums);
    Value offsets = t_sub(g, t_cast(g, middle, TYPE_F32), t_cast(g, p->steps.zero, TYPE_F32));
    offsets = t_mul(g, offsets, t_cast(g, p->steps.scale, TYPE_F32));
    return matrix_product(node, a, t_cast(g, offsets, p->a->type));
}

/* Rounds each block of A to an i8, with the scale that makes its largest magnitude 127. */
static void round_blocks(Graph *g, BlockProduct *p)
{
    int last = p->a->shape.rank - 1;
    Type type = p->a->type;
    Dim blocks = dim(ceil_div(p->depth, p->block_size));
    p->depth = blocks.constant * p->block_size;
    Value a = padded_to(g, t_cast(g, p->a, TYPE_F32), last, dim(p->depth));
    Shape shape = a->shape;
    a = t_reshape(g, a, shape_join(shape_with(shape, last, blocks), SHAPE(dim(p->block_size))));
    Value largest = t_reduce(g, OP_MAX, t_unary(g, OP_ABS, a), axis_range(last + 1, last + 2));
    Value scale = t_div(g, largest, number_like(g, a, INT8_MAX)), zero = t_number(g, TYPE_I8, 0);
    a = t_dequantize(g, scale, t_quantize(g, t_div(g, a, scale), zero), zero);
    p->a = t_cast(g, t_reshape(g, a, shape), type);
}

static Value multiply_blocks(const OnnxNode *node, BlockProduct *p)
{
    Graph *g = node->g;
    if (p->rounds_a && p->a->shape.rank < MAX_RANK && p->a->type != TYPE_F64)
        round_blocks(g, p);
    bool has_float_zeros = type_is_float(p->steps.zero->type);
    Steps steps = {p->steps.scale,
                   has_float_zeros ? middle_of(g, p->weights->type) : p->steps.zero};
    Value b = dequantized_in_blocks(node, p->weights, steps, 0, p->block_size);
    b = t_slice_axis(g, b, 0, dim(0), dim(p->depth), 1);
    Value y = matrix_product(node, p->a, t_cast(g, b, p->a->type));
    return has_float_zeros ? t_add(g, y, share_of_zero_points(node, p, steps.zero)) : y;
}

void lower_matmul_nbits(Graph *g, OnnxNode *node)
{
    /* Each level allows a lower precision than A's, but only that of 8 bits is faster. */
    enum { LEVEL_OF_8_BITS = 4 };
    require_default(node, "weight_prepacked", 0);
    Type type = read_packed_type(node, "bits", 4);
    BlockProduct p = {.depth = read_count(node, "K"), .a = node->in[IN_A]};
    p.block_size = read_count(node, "block_size");
    p.rounds_a = onnx_int(node, "accuracy_level", 0) == LEVEL_OF_8_BITS;
    Dim columns = dim(read_count(node, "N")), blocks = dim(ceil_div(p.depth, p.block_size));
    if (!onnx_check_float(node, p.a, "A") || !onnx_check_rank(node, p.a, 1, MAX_RANK, "A"))
        return;
    t_require_equal(g, shape_last(p.a->shape), dim(p.depth), "the last extent of A and K");
    /* An empty B stands for zeros, as in an adapter that is not loaded. */
    if (shape_is_empty(node->in[IN_B]->shape)) {
        Shape shape = shape_with(p.a->shape, p.a->shape.rank - 1, columns);
        node->out[0] = with_bias(node, zeros_of(g, p.a->type, shape), IN_BIAS);
        return;
    }

    Dim rows = dim_scale(blocks, p.block_size);
    Value bytes = read_columns(node, IN_B, bytes_for(type, rows), columns, "B");
    p.weights = unpacked(node, bytes, 0, type, rows);
    p.steps.scale = read_columns(node, IN_SCALES, blocks, columns, "the scales");
    p.steps.zero = read_zero_points(node, type, blocks, columns);
    Integers groups = onnx_input_ints(node, IN_GROUPS, "g_idx");
    if (groups.items && scatters_blocks(node, &p, groups))
        gather_blocks(g, &p, groups);
    if (!onnx_failed(node))
        node->out[0] = with_bias(node, multiply_blocks(node, &p), IN_BIAS);
}

/* MatMulBnb4. */

/* What the 16 codes of bitsandbytes' FP4 and NF4 stand for, as fractions of a block's largest. */
static Value read_codebook(const OnnxNode *node)
{
    static const float codebooks[][16] = {
        {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, -0.0F, -1.0F / 192, -2.0F / 3,
         -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F},
        {-1, -0.696192801F, -0.525073051F, -0.394917488F, -0.284441382F, -0.18477343F,
         -0.0910500363F, 0, 0.0795802996F, 0.160930201F, 0.246112302F, 0.337915242F, 0.440709829F,
         0.562617004F, 0.722956836F, 1},
    };
    onnx_require(node, "quant_type");
    int64_t kind = onnx_int(node, "quant_type", 0);
    if (kind != 0 && kind != 1)
        return t_fail(node->g, "attribute 'quant_type' is %" PRId64 ", but must be 0 or 1", kind);
    return t_constant(node->g, TYPE_F32, SHAPE(dim(COUNT_OF(codebooks[0]))), codebooks[kind]);
}

static int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    return b ? greatest_common_divisor(b, a % b) : a;
}

/*
 * The blocks run through the flattened [N, K], and so may span rows. They are cut into the longest
 * pieces that never do, each with a copy of its block's scale.
 */
void lower_matmul_bnb4(Graph *g, OnnxNode *node)
{
    onnx_ignore(node, "training_mode");
    Value a = node->in[0], codebook = read_codebook(node);
    int64_t depth = read_count(node, "K"), columns = read_count(node, "N");
    int64_t size = read_count(node, "block_size"), piece = greatest_common_divisor(depth, size);
    Dim count = dim(depth * columns), blocks = dim_ceil_div(count, dim(size));
    Shape pieces = SHAPE(dim(columns), dim(depth / piece), dim(piece));
    Value codes = unpack(node, flattened(g, node->in[1]), 0, TYPE_U4, count, true);
    codes = t_move_axis(g, t_reshape(g, codes, pieces), 0, 2);

    Value scales = t_move_axis(g, read_columns(node, 2, dim(1), blocks, "'absmax'"), 0, 1);
    scales = flattened(g, t_broadcast(g, scales, SHAPE(blocks, dim(size / piece))));
    scales = t_slice_axis(g, scales, 0, dim(0), dim_div(count, dim(piece)), 1);
    scales = t_move_axis(g, t_reshape(g, scales, shape_with(pieces, 2, dim(1))), 0, 2);

    Value b = t_mul(g, t_gather(g, codebook, codes, 0), t_cast(g, scales, TYPE_F32));
    b = t_reshape(g, b, SHAPE(dim(depth), dim(columns)));
    b = onnx_flag(node, "transB", true) ? b : t_move_axis(g, b, 0, 1);
    if (onnx_check_float(node, a, "A"))
        node->out[0] = matrix_product(node, a, t_cast(g, b, a->type));
}

/* GatherBlockQuantized. */

/* The table, unpacked, with a scale and a zero point for each block along `axis`. */
static Factor read_table(const OnnxNode *node, int axis, int64_t size)
{
    Graph *g = node->g;
    Value data = node->in[0], zeros = node->in[3];
    Type packed = read_packed_type(node, "bits", 4);
    bool is_packed = data->type == TYPE_U8;
    int last = data->shape.rank - 1;
    if (is_packed)
        data = unpacked(node, data, last, packed,
                        dim_scale(data->shape.dims[last], CHAR_BIT / type_bits(packed)));
    if (onnx_failed(node))
        return (Factor){data, {data, data}};
    Shape blocks = shape_with(data->shape, axis, dim_ceil_div(data->shape.dims[axis], dim(size)));
    if (zeros && is_packed && onnx_check_rank(node, zeros, last + 1, last + 1, "the zero points"))
        zeros = unpacked(node, zeros, last, packed, blocks.dims[last]);
    if (!zeros)
        zeros = is_packed ? middle_of(g, packed) : number_like(g, data, 0);
    Value scales = t_broadcast(g, node->in[2], blocks);
    return (Factor){data, {scales, t_broadcast(g, zeros, blocks)}};
}

/* Only what is gathered gets dequantized. Unlike in Gather, an index out of range gives zeros. */
void lower_gather_block_quantized(Graph *g, OnnxNode *node)
{
    int rank = node->in[0]->shape.rank;
    int axis = onnx_axis(node, "gather_axis", 0, rank);
    int blocked = onnx_axis(node, "quantize_axis", 1, rank);
    Dim length = node->in[0]->shape.dims[blocked];
    int64_t size = onnx_int(node, "block_size", 128);
    if (size < 0 || size > DIM_LIMIT || (size == 0 && !dim_is_constant(length)))
        t_fail(g, "attribute 'block_size' is %" PRId64 ", but must be a size", size);
    if (!onnx_check_float(node, node->in[2], "the scales"))
        return;
    size = size ? size : larger(length.constant, 1);
    Factor table = read_table(node, blocked, size);
    if (onnx_failed(node))
        return;
    Dim extent = table.integers->shape.dims[axis];
    t_require_at_most(g, dim(1), extent, "the length of the table");

    Value indices = t_cast(g, node->in[1], TYPE_I64), count = t_dim(g, extent);
    indices = t_select(g, is_below(g, indices, 0), t_add(g, indices, count), indices);
    Value is_inside =
        t_binary(g, OP_AND, is_above(g, indices, -1), t_binary(g, OP_LESS, indices, count));
    indices = t_select(g, is_inside, indices, number_like(g, indices, 0));
    Value owners = axis == blocked ? t_div(g, indices, t_dim(g, dim(size))) : indices;
    Value x = t_gather(g, table.integers, indices, axis);
    Steps steps = {t_gather(g, table.steps.scale, owners, axis),
                   t_gather(g, table.steps.zero, owners, axis)};
    int moved = blocked + (blocked > axis ? indices->shape.rank - 1 : 0);
    Value y = axis == blocked ? dequantized(g, x, steps)
                              : dequantized_in_blocks(node, x, steps, moved, size);
    is_inside = t_reshape(g, is_inside,
                          shape_join(is_inside->shape, shape_filled(rank - 1 - axis, dim(1))));
    node->out[0] = t_cast(g, t_select(g, is_inside, y, number_like(g, y, 0)), node->in[2]->type);
}
