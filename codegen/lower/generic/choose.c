/* The choice of a generic schedule, by the anchor's primitive. */
#include "codegen/lower/generic/generic.h"

bool has_empty_operand(Value anchor)
{
    for (int i = 0; i < anchor->operand_count; i++)
        if (dim_is(shape_count(anchor->operands[i]->shape), 0))
            return true;
    return false;
}

void schedule_generic(Kernel *k)
{
    if (!k->anchor) {
        schedule_elementwise(k);
        return;
    }
    switch (k->anchor->primitive) {
    case T_CHECK_INDEX:
        schedule_check_index(k);
        return;
    case T_REDUCE:
        schedule_reduce(k);
        return;
    case T_ARG_REDUCE:
        schedule_arg_reduce(k);
        return;
    case T_CUMULATE:
        schedule_cumulate(k);
        return;
    case T_SCATTER:
        schedule_scatter(k);
        return;
    case T_COMPACT:
        schedule_compact(k);
        return;
    case T_MATMUL:
        schedule_generic_matmul(k);
        return;
    case T_CONV:
    case T_POOL:
        schedule_generic_window(k);
        return;
    case T_SOFTMAX:
        schedule_generic_softmax(k);
        return;
    case T_NORMALIZE:
        schedule_normalize(k);
        return;
    case T_ATTENTION:
    case T_FOREST:
    case T_SORT:
    case T_SURVIVORS:
    case T_MERGE:
    case T_SUPPRESS:
    case T_POISON:
    case T_INPUT:
    case T_CONSTANT:
    case T_DIMS:
    case T_IOTA:
    case T_STREAM:
    case T_RESHAPE:
    case T_TRANSPOSE:
    case T_BROADCAST:
    case T_SLICE:
    case T_ELEMENTWISE:
    case T_GATHER:
    case T_PAD:
    case T_CONCAT:
    case T_LOOP:
    case T_RESULT:
        break;
    }
    BUG("%s has no generic schedule", primitive_name(k->anchor->primitive));
}
