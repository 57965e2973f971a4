#include "ir/tensor/blocks.h"

#include "ir/tensor/tensor.h"
#include "support/integers.h"

static bool is_dequantization(Value v)
{
    return v->primitive == T_ELEMENTWISE && v->attributes.op == OP_DEQUANTIZE;
}

/* How many elements along the axes begin .. end - 1 of `shape` share one of `steps`, in a row. */
static int64_t block_length(Shape shape, Value steps, int begin, int end)
{
    int first = end;
    while (first > begin && (!steps->shape.rank || dim_is(steps->shape.dims[first - 1], 1)))
        first--;
    return constant_count(shape_part(shape, first, end));
}

static bool match_encoding(Graph *g, Value v, BlockProduct *p)
{
    const Value *operands = v->operands;
    if (is_dequantization(v)) {
        *p = (BlockProduct){operands[0], operands[1], operands[2], .shape = v->shape};
    } else if (v->primitive == T_ELEMENTWISE && v->attributes.op == OP_MUL &&
               operands[0]->primitive == T_GATHER) {
        Value codebook = operands[0]->operands[0], codes = operands[0]->operands[1];
        *p = (BlockProduct){operands[1], codes, t_number(g, TYPE_U4, 0), codebook, v->shape};
        if (codes->type != TYPE_U4 || codebook->primitive != T_CONSTANT ||
            !shape_equal(codebook->shape, SHAPE(dim(CODEBOOK_ENTRIES))))
            return false;
    }
    return p->integers && !v->is_known && v->shape.rank >= 2 && p->scales->is_known &&
           p->integers->is_known && p->zeros->is_known && type_bits(p->integers->type) <= 8;
}

/* Follows the element (k, n) of the rhs through its views, and sees whether they keep its order. */
static bool match_weights(Graph *g, Value rhs, BlockProduct *p)
{
    Value weights = t_behind_views(rhs);
    Shape matrix = shape_part(rhs->shape, rhs->shape.rank - 2, rhs->shape.rank);
    if (!shape_is_constant(rhs->shape) || constant_count(rhs->shape) != constant_count(matrix) ||
        !match_encoding(g, weights, p))
        return false;

    Dim k = dim_index(g->symbols, "k", matrix.dims[0]),
        n = dim_index(g->symbols, "n", matrix.dims[1]);
    Shape position = shape_join(shape_filled(rhs->shape.rank - 2, dim(0)), SHAPE(k, n));
    for (Value view = rhs; view != weights; view = view->operands[0])
        position = t_position_in_operand(view, position);
    int last = position.rank - 1, axis = dim_equal(position.dims[last], n) ? last : 0;
    Dim along = shape_linearize(shape_remove(p->shape, axis), shape_remove(position, axis));
    p->is_transposed = axis == 0;
    int begin = p->is_transposed, end = last + p->is_transposed;
    p->block = smaller(block_length(p->shape, p->scales, begin, end),
                       block_length(p->shape, p->zeros, begin, end));
    return dim_equal(position.dims[axis], n) && dim_equal(along, k) &&
           dim_equal(p->shape.dims[axis], matrix.dims[1]);
}

static void match_activations(Value lhs, BlockProduct *product)
{
    Value rounded = lhs->primitive == T_RESHAPE ? lhs->operands[0] : lhs;
    if (!is_dequantization(rounded) || rounded->is_known || rounded->operands[1]->type != TYPE_I8 ||
        !t_is_number(rounded->operands[2], 0) || !rounded->shape.rank)
        return;
    int rank = rounded->shape.rank;
    if (block_length(rounded->shape, rounded->operands[0], rank - 1, rank) % product->chunk == 0)
        product->activations = rounded;
}

bool match_block_product(Graph *g, const Target *target, Value anchor, BlockProduct *product)
{
    *product = (BlockProduct){0};
    if (anchor->primitive != T_MATMUL || anchor->type != TYPE_F32 || target->is_gpu ||
        target->lanes == 1 || shape_is_empty(anchor->operands[1]->shape) ||
        !match_weights(g, anchor->operands[1], product))
        return false;
    Value rhs = anchor->operands[1];
    int64_t sizes = rhs->shape.dims[rhs->shape.rank - 2].constant | product->block;
    product->chunk = sizes % MOST_CHUNK ? LEAST_CHUNK : MOST_CHUNK;
    /* Sums of integers round less than the products of floats that a GPU adds. */
    if (!target->is_exact && !product->codebook)
        match_activations(anchor->operands[0], product);
    return sizes % LEAST_CHUNK == 0;
}
