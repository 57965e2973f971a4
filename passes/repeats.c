/*
 * A nearest-neighbour Resize by a whole factor is a gather that repeats each element. Along the
 * last axis a gather goes lane by lane, so it becomes a broadcast, which a kernel reads by
 * shuffles.
 */
#include "ir/evaluate/evaluate.h"
#include "passes/rewrite.h"

typedef struct Repeats {
    int64_t factor, position;
} Repeats;

static bool is_repeat(double index, void *context)
{
    Repeats *repeats = context;
    return (int64_t)index == repeats->position++ / repeats->factor;
}

static Value broadcast_repeats(Rewriter *r, Value v)
{
    Graph *g = r->g;
    if (v->primitive != T_GATHER || v->is_known)
        return v;
    Value x = v->operands[0], indices = v->operands[1];
    Dim length = shape_last(x->shape);
    if (v->attributes.axis != x->shape.rank - 1 || indices->shape.rank != 1 || !indices->is_known ||
        x->shape.rank == MAX_RANK || !dim_is_constant(length) || length.constant < 1)
        return v;
    Repeats repeats = {indices->shape.dims[0].constant / length.constant};
    if (repeats.factor < 2 || !dim_is(indices->shape.dims[0], repeats.factor * length.constant) ||
        !evaluate_all(g, indices, is_repeat, &repeats))
        return v;
    Shape shape = shape_insert(x->shape, x->shape.rank, dim(repeats.factor));
    return t_reshape(g, t_broadcast(g, t_insert_axis(g, x, x->shape.rank), shape), v->shape);
}

Graph *resolve_repeats(const Graph *g)
{
    return rewrite(g, broadcast_repeats);
}
