/* Calls the builder of a node again, on other operands. */
#include "ir/tensor/internal.h"

static Value rebuild_pad(Graph *g, Value like, const Value *operands)
{
    Shape before = like->shape, after = like->shape;
    for (int axis = 0; axis < like->shape.rank; axis++) {
        before.dims[axis] = like->attributes.padding->before[axis];
        Dim added = dim_sub(like->shape.dims[axis], like->operands[0]->shape.dims[axis]);
        after.dims[axis] = dim_sub(added, before.dims[axis]);
    }
    return t_pad(g, operands[0], before, after, operands[1]);
}

static Value rebuild(Graph *g, Value like, const Value *operands)
{
    if (poisoned(g))
        return poison(g);
    const Attributes *a = &like->attributes;
    switch (like->primitive) {
    case T_POISON:
    case T_INPUT:
        BUG("%s cannot be rebuilt", primitive_name(like->primitive));
    case T_CONSTANT:
        return t_constant(g, like->type, like->shape, a->elements);
    case T_DIMS:
        return t_dims(g, like->type, like->shape, a->dims);
    case T_IOTA:
        return t_iota(g, like->shape.dims[0]);
    case T_STREAM:
        return t_stream(g);
    case T_RESHAPE:
        return t_reshape(g, operands[0], like->shape);
    case T_TRANSPOSE:
        return t_transpose(g, operands[0], a->permutation);
    case T_BROADCAST:
        return t_broadcast(g, operands[0], like->shape);
    case T_SLICE:
        return t_slice(g, operands[0], a->slice, like->shape);
    case T_ELEMENTWISE:
        return t_elementwise(g, a->op, like->type, operands);
    case T_GATHER:
        return t_gather(g, operands[0], operands[1], a->axis);
    case T_PAD:
        return rebuild_pad(g, like, operands);
    case T_CONCAT:
        return t_concat(g, operands, like->operand_count, a->axis);
    case T_CHECK_INDEX:
        return t_check_index(g, operands[0], a->extent);
    case T_REDUCE:
        return t_reduce(g, a->op, operands[0], a->axes);
    case T_ARG_REDUCE:
        return t_arg_reduce(g, a->op, operands[0], a->axis, a->last_wins);
    case T_CUMULATE:
        return t_cumulate(g, a->op, operands[0], a->axis);
    case T_SCATTER:
        return t_scatter(g, a->op, operands[0], operands[1], operands[2],
                         like->operand_count > 3 ? operands[3] : NULL);
    case T_SORT:
        return t_sort_keys(g, operands[0], like->shape.dims[1]);
    case T_SURVIVORS:
        return t_survivors(g, operands[0], operands[1], operands[2], operands[3]);
    case T_MERGE:
        return t_merge(g, operands[0], operands[1], a->extent);
    case T_COMPACT:
        return t_compact(g, operands[0], operands[1], like->shape.dims[0]);
    case T_SUPPRESS:
        return t_suppress(g, operands[0], operands[1], operands[2], a->extent);
    case T_FOREST:
        return build_forest(g, operands, like->operand_count, *a);
    case T_MATMUL:
        if (is_integer_product(like))
            return t_integer_matmul(g, operands[0], operands[1], operands[2], operands[3]);
        return t_matmul(g, operands[0], operands[1]);
    case T_CONV:
        if (is_integer_product(like))
            return t_integer_conv(g, operands[0], operands[1], operands[2], operands[3], a->window,
                                  a->number);
        return t_conv(g, operands[0], operands[1], a->window, a->number);
    case T_POOL:
        return t_pool(g, a->op, operands[0], a->window);
    case T_SOFTMAX:
        return t_softmax(g, operands[0]);
    case T_NORMALIZE:
        return t_normalize(g, operands[0], a->epsilon, a->centered);
    case T_ATTENTION:
        return t_attention(g, operands[0], operands[1], operands[2],
                           like->operand_count > 3 ? operands[3] : NULL, a->zero_nan);
    case T_LOOP:
        return build_loop(g, a->loop, operands);
    case T_RESULT:
        return build_result(g, operands[0], a->number);
    }
    BUG("unknown primitive %d", like->primitive);
}

Value t_rebuild(Graph *g, Value like, const Value *operands)
{
    const Origin *current = g->origin;
    g->origin = like->origin;
    Value rebuilt = rebuild(g, like, operands);
    g->origin = current;
    return rebuilt;
}
