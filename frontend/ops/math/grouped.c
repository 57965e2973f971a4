#include "frontend/ops/math/grouped.h"

#include "ir/tensor/sort.h"

/*
 * Each group may leave its last tile almost empty, so lower tiles waste less, but each tile reads
 * its matrix anew. They are as high as the mean group, up to a height at which that reading is
 * cheap. Returns [tiles, height], with tiles enough for any choice of groups.
 */
static Shape choose_grid(Dim selections, Dim group_count)
{
    enum { MAX_HEIGHT = 128 };
    Dim height = dim_min(dim_max(dim_ceil_div(selections, group_count), dim(1)), dim(MAX_HEIGHT));
    Dim full = dim_max(group_count, dim_div(selections, dim(MAX_HEIGHT)));
    return SHAPE(dim_min(selections, dim_add(full, group_count)), height);
}

Tiles tile_tokens(Graph *g, Value x, Value chosen, Dim group_count)
{
    Shape pairs = chosen->shape;
    Dim selections = shape_count(pairs);
    Shape grid = choose_grid(selections, group_count);
    Value list = flattened(g, chosen);
    Value is_member = t_binary(g, OP_EQUAL, t_insert_axis(g, t_iota(g, group_count), 1), list);
    Value sizes = t_reduce(g, OP_ADD, t_cast(g, is_member, TYPE_I32), axis_range(1, 2));
    Value height = dim_like(g, sizes, grid.dims[1]), one = number_like(g, sizes, 1);
    Value needed = t_div(g, t_sub(g, t_add(g, sizes, height), one), height);
    Value ends = t_cumulate(g, OP_ADD, needed, 0);

    Value is_past = t_binary(g, OP_LESS_EQUAL, ends, t_cast(g, t_iota(g, grid.dims[0]), TYPE_I32));
    Value groups = t_reduce(g, OP_ADD, t_cast(g, is_past, TYPE_I32), axis_range(0, 1));
    groups =
        t_binary(g, OP_MIN, flattened(g, groups), dim_like(g, groups, dim_offset(group_count, -1)));
    Value slots = t_add(g, t_mul(g, t_sub(g, ends, needed), height),
                        t_sub(g, t_running_count(g, is_member), one));
    slots = gather_at(g, slots, (Value[]){list, t_iota(g, selections)}, 2);

    Value tokens = t_broadcast(g, positions_along(g, pairs, 0), pairs);
    tokens = t_scatter(g, OP_SELECT, zeros_of(g, TYPE_I64, SHAPE(shape_count(grid), dim(1))), slots,
                       tokens, NULL);
    Value rows = t_gather(g, x, t_reshape(g, tokens, grid), 0);
    return (Tiles){rows, groups, t_reshape(g, slots, pairs)};
}

Value untiled(Graph *g, const Tiles *tiles, Value y)
{
    if (failed(g->diagnostic))
        return y;
    Shape rows = SHAPE(shape_count(shape_part(y->shape, 0, 2)), shape_last(y->shape));
    return t_gather(g, t_reshape(g, y, rows), tiles->slots, 0);
}

void lower_grouped_matmul(Graph *g, OnnxNode *node)
{
    Value x = node->in[0], weights = node->in[1], bias = node->in[3];
    if (!onnx_check_rank(node, x, 2, 2, "the input") ||
        !onnx_check_rank(node, weights, 3, 3, "the weights") ||
        !onnx_check_rank(node, node->in[2], 2, 2, "the group indices"))
        return;
    Shape pairs = shape_with(node->in[2]->shape, 0, x->shape.dims[0]);
    bool is_transposed = onnx_flag(node, "transB", false);
    Dim group_count = weights->shape.dims[0], columns = weights->shape.dims[is_transposed ? 1 : 2];
    Value chosen = checked_indices(g, node->in[2], group_count);
    if (!onnx_check_shape(node, chosen, pairs, "the group indices") ||
        (bias && !onnx_check_shape(node, bias, SHAPE(group_count, columns), "the bias")))
        return;

    Tiles tiles = tile_tokens(g, x, chosen, group_count);
    weights = is_transposed ? t_move_axis(g, weights, 1, 2) : weights;
    Value y = untiled(g, &tiles, t_matmul(g, tiles.rows, t_gather(g, weights, tiles.groups, 0)));
    node->out[0] = bias ? t_add(g, y, t_gather(g, bias, chosen, 0)) : y;
}
