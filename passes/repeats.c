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

/* The factor f if the indices are position / f, with f times as many as `length`; otherwise 0. */
static int64_t find_factor(const Graph *g, Value indices, Dim length)
{
    Dim count = indices->shape.dims[0], factor = dim_div(count, dim_max(length, dim(1)));
    Scalar divisor;
    if (is_op(indices, OP_DIV) && indices->operands[0]->primitive == T_IOTA &&
        t_as_scalar(indices->operands[1], &divisor) && divisor.integer <= DIM_LIMIT)
        factor = dim(divisor.integer);
    else if (!dim_is_constant(factor) || factor.constant < 2 ||
             !evaluate_all(g, indices, is_repeat, &(Repeats){factor.constant}))
        return 0;
    return factor.constant >= 2 && dim_equal(count, dim_mul(factor, length)) ? factor.constant : 0;
}

static Value broadcast_repeats(Rewriter *r, Value v)
{
    Graph *g = r->g;
    if (v->primitive != T_GATHER || v->is_known)
        return v;
    Value x = v->operands[0], indices = v->operands[1];
    if (v->attributes.axis != x->shape.rank - 1 || indices->shape.rank != 1 ||
        x->shape.rank == MAX_RANK)
        return v;
    int64_t factor = find_factor(g, indices, shape_last(x->shape));
    if (!factor)
        return v;
    Shape shape = shape_insert(x->shape, x->shape.rank, dim(factor));
    return t_reshape(g, t_broadcast(g, t_insert_axis(g, x, x->shape.rank), shape), v->shape);
}

Graph *resolve_repeats(const Graph *g)
{
    return rewrite(g, broadcast_repeats);
}
