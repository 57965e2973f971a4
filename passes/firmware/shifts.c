/*
 * A streaming model's state is often a window on a signal: a run drops its oldest elements and
 * appends new ones. However the model spells that, it becomes Concat(state[dropped:], new), which
 * planning updates in place (codegen/lower/plan/group_state.c).
 */
#include "passes/firmware/firmware.h"

#include "ir/tensor/states.h"
#include "ir/tensor/tensor.h"

/* Moves a slice before the transposes that it reads, so that it can enter a part of a concat. */
static Value sink_slice(Graph *g, Value v)
{
    if (v->primitive == T_TRANSPOSE)
        return t_transpose(g, sink_slice(g, v->operands[0]), v->attributes.permutation);
    if (v->primitive != T_SLICE || v->operands[0]->primitive != T_TRANSPOSE)
        return v;
    Permutation order = v->operands[0]->attributes.permutation;
    Slice slice = slice_of_all();
    for (int i = 0; i < order.rank; i++) {
        slice.starts[order.axes[i]] = v->attributes.slice->starts[i];
        slice.steps[order.axes[i]] = v->attributes.slice->steps[i];
    }
    Value inner = t_slice(g, v->operands[0]->operands[0], &slice,
                          shape_permute(v->shape, permutation_invert(order)));
    return t_transpose(g, sink_slice(g, inner), order);
}

static Value part_of(Graph *g, Value v, int axis, Dim start, Dim count)
{
    return sink_slice(g, t_slice_axis(g, v, axis, start, count, 1));
}

/* NULL unless the state shifts along this axis. */
static Value as_shift(Graph *g, Value state, Value next, int axis)
{
    Value first = part_of(g, next, axis, dim(0), dim(1));
    if (first->primitive != T_SLICE || first->operands[0] != state)
        return NULL;
    Dim dropped = first->attributes.slice->starts[axis];
    if (!dim_is_constant(dropped) || dropped.constant == 0)
        return NULL;
    Dim count = dim_sub(state->shape.dims[axis], dropped);
    Value kept = t_slice_axis(g, state, axis, dropped, count, 1);
    if (part_of(g, next, axis, dim(0), count) != kept)
        return NULL;
    return t_concat(g, (Value[]){kept, part_of(g, next, axis, count, dropped)}, 2, axis);
}

void spell_out_shifts(Graph *g)
{
    for (int i = 0; g->states && g->states->owner == OWNER_CALLER && i < g->states->pairs.count;
         i++) {
        State pair = g->states->pairs.items[i];
        Value state = g->inputs.items[pair.input].value, next = g->outputs.items[pair.output].value;
        Value shift = NULL;
        for (int axis = 0; !shift && !shape_is_empty(next->shape) && axis < next->shape.rank;
             axis++)
            shift = as_shift(g, state, next, axis);
        if (shift)
            replace_output(g, pair.output, shift);
    }
}
