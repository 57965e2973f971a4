#include "passes/gpu_order.h"

#include "ir/tensor/repeat.h"
#include "ir/tensor/sort.h"

enum { WORD_BITS = 32 };

static Value with_integer(Graph *g, ScalarOp op, Value x, int64_t y)
{
    return t_binary(g, op, x, t_scalar(g, x->type, (Scalar){.integer = y}));
}

/* The first `count` of the i64 positions, ordered by their i32 keys and then by themselves. */
static Value merge_sort(Graph *g, Value keys, Value positions, Dim count)
{
    if (failed(g->diagnostic))
        return keys;
    Value high = with_integer(g, OP_SHIFT_LEFT, t_cast(g, keys, TYPE_I64), WORD_BITS);
    Repeat passes = repeat_begin(g, doublings_to_reach(shape_last(keys->shape)));
    Value entries = repeat_carry(&passes, t_binary(g, OP_OR, high, positions));
    entries = t_merge(passes.body, entries, t_dim(passes.body, passes.trip), count);
    repeat_end(&passes, &entries, 1);
    return t_cast(g, t_slice_axis(g, entries, 1, dim(0), count, 1), TYPE_I32);
}

/* The block size that makes length / size + count * size small, or 1 if blocks would not help. */
static int selection_block(Dim length, Dim count)
{
    enum { LEAST = 4, USUAL = 16, MOST = 64 };
    if (!dim_is_constant(length) || !dim_is_constant(count))
        return dim_proves_at_most(length, dim_scale(count, USUAL)) ? 1 : USUAL;
    int size = MOST;
    while (size >= LEAST && count.constant * size * size > 2 * length.constant)
        size /= 2;
    return size >= LEAST ? size : 1;
}

/* The least `count` keys lie in the `count` blocks whose own least keys are least. */
static Value sort_words(Graph *g, Value keys, Dim count)
{
    if (failed(g->diagnostic))
        return keys;
    Dim length = shape_last(keys->shape);
    int size = selection_block(length, count);
    if (size == 1)
        return merge_sort(g, keys, t_iota(g, length), count);
    Value blocks = t_in_blocks(g, keys, size, scalar_highest(TYPE_I32));
    Shape shape = SHAPE(keys->shape.dims[0], dim_ceil_div(length, dim(size)));
    Dim kept = dim_min(count, shape.dims[1]);
    Value least = t_reshape(g, t_reduce(g, OP_MIN, blocks, axis_range(2, 3)), shape);
    Value chosen = merge_sort(g, least, t_iota(g, shape.dims[1]), kept);

    Value firsts = with_integer(g, OP_MUL, t_cast(g, t_insert_axis(g, chosen, 2), TYPE_I64), size);
    shape.dims[1] = dim_scale(kept, size);
    return merge_sort(g, t_reshape(g, t_gather_in_rows(g, blocks, chosen), shape),
                      t_reshape(g, t_add(g, firsts, t_iota(g, dim(size))), shape), count);
}

/* Keys of 64 bits are sorted by their low word, and then by their high one. */
Value sort_in_steps(Graph *g, Value keys, Dim count)
{
    if (keys->type != TYPE_I64)
        return sort_words(g, keys, count);
    Value low = with_integer(g, OP_XOR, t_cast(g, keys, TYPE_I32), INT32_MIN);
    Value order = sort_words(g, low, shape_last(keys->shape));
    Value high = t_cast(g, with_integer(g, OP_SHIFT_RIGHT, keys, WORD_BITS), TYPE_I32);
    return t_gather_in_rows(g, order, sort_words(g, t_gather_in_rows(g, high, order), count));
}

/* Kills the boxes from `settled` on, in the rows that have `most` alive before that. */
static Value stop_when_full(Graph *g, Value alive, Dim settled, Value most)
{
    Value is_settled = t_binary(g, OP_LESS, t_iota(g, shape_last(alive->shape)), t_dim(g, settled));
    Value kept = t_cast(g, t_binary(g, OP_AND, alive, is_settled), TYPE_I32);
    Value has_room = t_binary(g, OP_LESS, t_reduce(g, OP_ADD, kept, axis_range(1, 2)), most);
    return t_binary(g, OP_AND, alive, t_binary(g, OP_OR, is_settled, has_room));
}

Value suppress_in_steps(Graph *g, Value survivors)
{
    Value alive = survivors->operands[0], boxes = survivors->operands[1];
    Value threshold = survivors->operands[2], most = survivors->operands[3];
    Dim length = shape_last(alive->shape);
    bool is_limited = !t_is_number(most, DIM_LIMIT);

    Repeat blocks = repeat_begin(g, dim_ceil_div(length, dim(SUPPRESS_BLOCK)));
    Graph *body = blocks.body;
    alive = repeat_carry(&blocks, alive);
    boxes = repeat_use(&blocks, boxes);
    threshold = repeat_use(&blocks, threshold);
    if (is_limited)
        alive = stop_when_full(body, alive, dim_scale(blocks.trip, SUPPRESS_BLOCK),
                               repeat_use(&blocks, most));
    alive = t_suppress(body, alive, boxes, threshold, blocks.trip);
    repeat_end(&blocks, &alive, 1);
    if (!is_limited)
        return alive;
    Value rank = t_running_count(g, alive);
    return t_binary(g, OP_AND, alive, t_binary(g, OP_LESS_EQUAL, rank, most));
}
