#include "ir/tensor/sort.h"

#include "ir/tensor/internal.h"
#include "support/integers.h"

static Value with_integer(Graph *g, ScalarOp op, Value x, int64_t y)
{
    return t_binary(g, op, x, t_scalar(g, x->type, (Scalar){.integer = y}));
}

Value t_in_blocks(Graph *g, Value x, int size, Scalar fill)
{
    Dim length = shape_last(x->shape), blocks = dim_ceil_div(length, dim(size));
    Dim whole = dim_scale(blocks, size);
    Value parts[] = {x, t_fill(g, x->type, fill, shape_with(x->shape, 1, dim_sub(whole, length)))};
    x = t_slice_axis(g, t_concat(g, parts, 2, 1), 1, dim(0), whole, 1);
    return t_reshape(g, x, SHAPE(x->shape.dims[0], blocks, dim(size)));
}

Value t_gather_in_rows(Graph *g, Value x, Value positions)
{
    if (poisoned(g))
        return poison(g);
    Dim rows = x->shape.dims[0], length = x->shape.dims[1];
    Value starts = t_mul(g, t_insert_axis(g, t_iota(g, rows), 1), t_dim(g, length));
    x = t_reshape(g, x, shape_with(shape_remove(x->shape, 0), 0, dim_mul(rows, length)));
    return t_gather(g, x, t_add(g, starts, t_cast(g, positions, TYPE_I64)), 0);
}

static Value as_signed(Graph *g, Value x)
{
    Type type = type_bytes(x->type) == 8 ? TYPE_I64 : TYPE_I32;
    if (x->type != TYPE_U32 && x->type != TYPE_U64)
        return t_cast(g, x, type);
    return with_integer(g, OP_XOR, t_bitcast(g, x, type), scalar_lowest(type).integer);
}

/* An i32 or i64 sort key that is ordered as x is. */
static Value ordinal(Graph *g, Value x)
{
    if (!type_is_float(x->type))
        return as_signed(g, x);
    Type type = x->type == TYPE_F64 ? TYPE_I64 : TYPE_I32;
    x = x->type == TYPE_F64 ? x : t_cast(g, x, TYPE_F32);
    Value bits = t_bitcast(g, x, type), highest = t_scalar(g, type, scalar_highest(type));
    Value size = t_binary(g, OP_AND, bits, highest);
    Value number = t_select(g, with_integer(g, OP_LESS, bits, 0), t_unary(g, OP_NEG, size), size);
    return t_select(g, t_binary(g, OP_EQUAL, x, x), number, highest);
}

Value t_sort(Graph *g, Value x, Dim count, bool descending)
{
    if (poisoned(g))
        return poison(g);
    Dim length = shape_last(x->shape);
    t_require_at_most(g, length, dim(DIM_LIMIT), "the number of elements to sort");
    return t_sort_keys(g, descending ? t_unary(g, OP_NOT, ordinal(g, x)) : ordinal(g, x), count);
}

Value t_true_positions(Graph *g, Value mask, const char *what)
{
    if (poisoned(g))
        return poison(g);
    Dim length = shape_count(mask->shape);
    Value blocks =
        t_in_blocks(g, t_reshape(g, mask, SHAPE(dim(1), length)), COMPACT_BLOCK, (Scalar){0});
    Value counts = t_reduce(g, OP_ADD, t_cast(g, blocks, TYPE_I32), axis_range(2, 3));
    counts = t_cast(g, t_reshape(g, counts, SHAPE(shape_count(counts->shape))), TYPE_I64);
    Value starts = t_sub(g, t_cumulate(g, OP_ADD, counts, 0), counts);
    Range range = {0, smaller(dim_range(length).max, DIM_LIMIT)};
    Dim count = t_define(g, t_reduce(g, OP_ADD, counts, axis_range(0, 1)), range, what);
    return t_compact(g, mask, starts, count);
}

Value t_running_count(Graph *g, Value mask)
{
    return t_cumulate(g, OP_ADD, t_cast(g, mask, TYPE_I32), 1);
}
