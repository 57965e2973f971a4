/* Operators that write elements at given positions. */
#include "frontend/ops/nn/window.h"

/* `offsets` number the rows that x's first `count` axes hold. The updates have a row for each. */
static Value scatter_rows(Graph *g, ScalarOp op, Value x, int count, Value offsets, Value updates)
{
    Dim width = shape_count(shape_part(x->shape, count, x->shape.rank));
    Value rows = t_reshape(g, x, SHAPE(shape_count(shape_part(x->shape, 0, count)), width));
    offsets = flattened(g, offsets);
    return t_reshape(g, t_scatter(g, op, rows, offsets, updates, NULL), x->shape);
}

/* The mean includes the element that was there before. Integers round down. */
static Value scatter_mean(Graph *g, Value x, int count, Value offsets, Value updates)
{
    Type wide = type_is_float(x->type) ? x->type : x->type == TYPE_U64 ? TYPE_U64 : TYPE_I64;
    Value sum =
        scatter_rows(g, OP_ADD, t_cast(g, x, wide), count, offsets, t_cast(g, updates, wide));
    Shape rows =
        shape_join(shape_part(x->shape, 0, count), shape_filled(x->shape.rank - count, dim(1)));
    Value one = t_number(g, TYPE_I32, 1);
    Value terms = scatter_rows(g, OP_ADD, t_broadcast(g, one, rows), count, offsets,
                               t_broadcast(g, one, offsets->shape));
    terms = t_cast(g, terms, wide);
    Value mean = t_div(g, sum, terms);
    if (wide == TYPE_I64)
        mean = t_sub(g, mean, t_cast(g, t_binary(g, OP_LESS, sum, t_mul(g, mean, terms)), wide));
    return t_cast(g, mean, x->type);
}

static Value scatter_at(Graph *g, const OnnxNode *node, const Value *positions, int count)
{
    static const char *const reductions[] = {"none", "add", "mul", "max", "min", "mean", NULL};
    static const ScalarOp on_numbers[] = {OP_SELECT, OP_ADD, OP_MUL, OP_MAX, OP_MIN};
    static const ScalarOp on_bools[] = {OP_SELECT, OP_OR, OP_AND, OP_OR, OP_AND};
    int reduction = onnx_choice(node, "reduction", reductions);
    Value x = node->in[0], updates = node->in[2],
          offsets = offsets_at(g, x->shape, positions, count);
    if (reduction == COUNT_OF(on_numbers))
        return scatter_mean(g, x, count, offsets, updates);
    ScalarOp op = (x->type == TYPE_BOOL ? on_bools : on_numbers)[reduction];
    return scatter_rows(g, op, x, count, offsets, updates);
}

void lower_scatter_elements(Graph *g, OnnxNode *node)
{
    Value positions[MAX_RANK] = {0};
    if (read_element_positions(node, positions) &&
        onnx_check_shape(node, node->in[2], node->in[1]->shape, "the updates"))
        node->out[0] = scatter_at(g, node, positions, node->in[0]->shape.rank);
}

void lower_scatter_nd(Graph *g, OnnxNode *node)
{
    Value x = node->in[0], indices = node->in[1], positions[MAX_RANK] = {0};
    if (!onnx_check_rank(node, indices, 1, MAX_RANK, "the indices"))
        return;
    int last = indices->shape.rank - 1;
    Dim depth = indices->shape.dims[last];
    if (!dim_is_constant(depth) || depth.constant > x->shape.rank) {
        t_fail(g, "the last extent of the indices is %s, but must be fixed, and at most %d",
               dim_string(g->arena, depth), x->shape.rank);
        return;
    }
    int count = (int)depth.constant;
    Shape tuples = shape_part(indices->shape, 0, last);
    positions[0] = t_broadcast(g, t_dim(g, dim(0)), tuples);
    for (int axis = 0; axis < count; axis++)
        positions[axis] =
            checked_indices(g, t_pick(g, indices, last, dim(axis)), x->shape.dims[axis]);
    Shape slices = shape_join(tuples, shape_part(x->shape, count, x->shape.rank));
    if (onnx_check_shape(node, node->in[2], slices, "the updates"))
        node->out[0] = scatter_at(g, node, positions, count);
}

void lower_tensor_scatter(Graph *g, OnnxNode *node)
{
    static const char *const modes[] = {"linear", "circular", NULL};
    Value cache = node->in[0], update = node->in[1], positions[MAX_RANK] = {0};
    int rank = cache->shape.rank, along = onnx_axis(node, "axis", -2, rank);
    bool is_circular = onnx_choice(node, "mode", modes);
    if (along == 0)
        t_fail(g, "attribute 'axis' must not name the batch");
    if (!onnx_check_rank(node, update, rank, rank, "the update") ||
        !onnx_check_shape(node, update, shape_with(cache->shape, along, update->shape.dims[along]),
                          "the update"))
        return;

    Dim room = cache->shape.dims[along];
    Shape rows = shape_part(update->shape, 0, along + 1);
    for (int axis = 0; axis <= along; axis++)
        positions[axis] = positions_along(g, rows, axis);
    Value time = positions[along];
    if (node->in[2])
        time = t_add(g, time,
                     t_reshape(g, node->in[2],
                               shape_with(shape_filled(rows.rank, dim(1)), 0, rows.dims[0])));
    if (is_circular)
        time = floored_remainder(g, time, t_dim(g, room));
    positions[along] = checked_from_front(g, time, room);
    Value offsets = offsets_at(g, cache->shape, positions, rows.rank);
    node->out[0] = scatter_rows(g, OP_SELECT, cache, rows.rank, offsets, update);
}

void lower_max_unpool(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    if (!check_image(node, x) || !onnx_check_shape(node, node->in[1], x->shape, "the indices"))
        return;
    PaddedWindow padded = read_window(node, NULL);
    const Window *window = &padded.window;
    Shape shape = node->in[2] ? onnx_input_extents(node, 2, "output_shape") : x->shape;
    for (int axis = 0; !node->in[2] && axis < window->rank; axis++) {
        Dim last_start = dim_scale(dim_offset(shape.dims[axis + 2], -1), window->stride[axis]);
        Dim full = dim_add(last_start, window->size[axis]);
        Dim padding = dim_add(window->before[axis], padded.after[axis]);
        t_require_at_most(g, padding, full, "the padding cut from the output");
        shape.dims[axis + 2] = dim_sub(full, padding);
    }
    Value zeros = t_broadcast(g, number_like(g, x, 0), shape);
    if (!onnx_check_length(node, shape.rank, x->shape.rank, "output_shape"))
        return;
    Value offsets = checked_from_front(g, node->in[1], shape_count(shape));
    node->out[0] = scatter_rows(g, OP_SELECT, zeros, shape.rank, offsets, x);
}
