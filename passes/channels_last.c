/* Sinks transposes toward the outputs: f(transpose(x)) -> transpose(f'(x)). Convolutions and pools
 * are NHWC, and arrive wrapped in transposes. The one after each meets the one before the next,
 * where the builder cancels them, so that whole networks run in NHWC. */
#include "passes/decompose.h"
#include "passes/rewrite.h"

/* Whether v is some value transposed, and how. The builders keep a broadcast outermost. */
static bool match_transposed(Value v, Permutation *permutation)
{
    if (v->primitive == T_BROADCAST)
        v = v->operands[0];
    *permutation = v->attributes.permutation;
    return v->primitive == T_TRANSPOSE && !v->is_known;
}

static Value untranspose(Graph *g, Value v, Permutation permutation)
{
    return v->shape.rank == 0 ? v : t_transpose(g, v, permutation_invert(permutation));
}

static Shape unpermute(const Dim *dims, Permutation permutation)
{
    Shape shape = {.rank = permutation.rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[permutation.axes[axis]] = dims[axis];
    return shape;
}

/* Whether an operand can take the new layout at no cost. An input is in the model's layout, so if
 * it meets an NHWC feature map it is read through a transpose sooner or later anyway. But a
 * transpose that keeps the last axis costs its readers nothing, and a concat should then keep the
 * input's layout, so that a KV cache goes out as it came in. */
static bool follows_freely(Value v, Value operand, Value untransposed)
{
    if (untransposed->primitive != T_TRANSPOSE || untransposed->is_known)
        return true;
    int last = untransposed->shape.rank - 1;
    return operand->primitive == T_INPUT &&
           (v->primitive != T_CONCAT || untransposed->attributes.permutation.axes[last] != last);
}

/* Elementwise operators and concat, if all operands can follow one that is transposed. */
static Value sink_through_operands(Graph *g, Value v)
{
    bool is_concat = v->primitive == T_CONCAT, is_found = false;
    Permutation permutation;
    for (int i = 0; i < v->operand_count && !is_found; i++)
        is_found = (is_concat || shape_equal(v->operands[i]->shape, v->shape)) &&
                   match_transposed(v->operands[i], &permutation);
    if (!is_found)
        return v;

    Value *operands = ARENA_ARRAY(g->arena, Value, v->operand_count);
    for (int i = 0; i < v->operand_count; i++) {
        operands[i] = untranspose(g, v->operands[i], permutation);
        bool is_small = !is_concat && !shape_equal(v->operands[i]->shape, v->shape);
        if (!is_small && !follows_freely(v, v->operands[i], operands[i]))
            return v;
    }
    Node like = *v;
    if (is_concat)
        like.attributes.axis = permutation.axes[v->attributes.axis];
    return t_transpose(g, t_rebuild(g, &like, operands), permutation);
}

static Shape without_units(Shape shape, int *axes)
{
    Shape kept = SCALAR_SHAPE;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!dim_is(shape.dims[axis], 1)) {
            axes[kept.rank] = axis;
            shape_push(&kept, shape.dims[axis]);
        }
    }
    return kept;
}

/* A transpose of [n, 1, 1, channels] is a reshape. Such reshapes, which only move unit axes, sink
 * too, so that the arithmetic after a global pool stays in its anchor's epilogue. */
static Value sink_unit_reshape(Graph *g, Value v, Value reshape)
{
    int from_axes[MAX_RANK], to_axes[MAX_RANK];
    Shape inner = reshape->operands[0]->shape;
    Shape core = without_units(v->shape, from_axes);
    if (!shape_equal(reshape->shape, v->shape) || !shape_equal(core, without_units(inner, to_axes)))
        return v;

    Value operands[3];
    for (int i = 0; i < v->operand_count; i++) {
        Value operand = operands[i] = v->operands[i];
        if (operand->shape.rank == 0)
            continue;
        if (!operand->is_known && operand->primitive != T_RESHAPE)
            return v;
        Shape shape = inner;
        for (int j = 0; j < core.rank; j++)
            shape.dims[to_axes[j]] = operand->shape.dims[from_axes[j]];
        operands[i] = t_reshape(g, operand, shape);
    }
    return t_reshape(g, t_rebuild(g, v, operands), v->shape);
}

/*
 * GroupNorm views a channels-first image as [batch, groups, rest], which no channels-last image can
 * be reshaped to. If v is such a view of a transposed image, returns that image; otherwise NULL.
 */
static Value match_groups(Value v)
{
    Value planes = v->primitive == T_RESHAPE && v->shape.rank == 3 ? v->operands[0] : NULL;
    if (!planes || planes->primitive != T_TRANSPOSE || planes->is_known || planes->shape.rank < 3)
        return NULL;
    const Permutation *order = &planes->attributes.permutation;
    Permutation expected = permutation_move(order->rank, order->rank - 1, 1);
    for (int i = 0; i < order->rank; i++)
        if (order->axes[i] != expected.axes[i])
            return NULL;
    Dim channels = planes->shape.dims[1], groups = v->shape.dims[1];
    bool is_grouped = dim_is_constant(channels) && dim_is_constant(groups) && groups.constant > 0 &&
                      channels.constant % groups.constant == 0;
    return is_grouped && dim_equal(v->shape.dims[0], planes->shape.dims[0]) ? planes->operands[0]
                                                                            : NULL;
}

static Value as_groups(Graph *g, Value image, Shape shape)
{
    return t_reshape(g, t_move_axis(g, image, image->shape.rank - 1, 1), shape);
}

/* An operator on such groups and on a constant for each becomes one with a constant per channel. */
static Value sink_through_groups(Graph *g, Value v)
{
    Value image = v->operand_count == 2 ? match_groups(v->operands[0]) : NULL;
    if (!image || !shape_equal(v->operands[0]->shape, v->shape))
        return v;
    Value each = v->operands[1];
    Dim groups = v->shape.dims[1], channels = shape_last(image->shape);
    if (!each->is_known || !shape_equal(each->shape, SHAPE(dim(1), groups, dim(1))))
        return v;
    each = t_broadcast(g, each, SHAPE(dim(1), groups, dim_div(channels, groups)));
    Value operands[] = {image, t_reshape(g, each, SHAPE(channels))};
    return as_groups(g, t_rebuild(g, v, operands), v->shape);
}

static Value sink_through_elementwise(Graph *g, Value v)
{
    Value sunk = sink_through_operands(g, v);
    for (int i = 0; i < v->operand_count && sunk == v; i++)
        if (v->operands[i]->primitive == T_RESHAPE && !v->operands[i]->is_known)
            sunk = sink_unit_reshape(g, v, v->operands[i]);
    return sunk == v ? sink_through_groups(g, v) : sunk;
}

/* A reshape regroups runs of consecutive axes. Gives each axis of `to` the position that its run
 * had before the transpose. Fails if a run was not consecutive there. */
static bool place_axes(Shape from, Shape to, Permutation permutation, int *places)
{
    int axes[MAX_RANK], inner_axes[MAX_RANK] = {0}, ranks[MAX_RANK] = {0};
    Shape core = without_units(from, axes);
    without_units(unpermute(from.dims, permutation), inner_axes);
    for (int i = 0; i < core.rank; i++)
        ranks[inner_axes[i]] = i;

    int next = 0, place = -1;
    for (int axis = 0; axis < to.rank;) {
        int first_from = next, first_to = axis;
        Dim taken = dim(1), given = to.dims[axis++];
        while (!dim_equal(taken, given)) {
            if (next < core.rank && dim_typical(taken) <= dim_typical(given)) {
                int own = ranks[permutation.axes[axes[next]]];
                if (next > first_from && own != place + 1)
                    return false;
                place = own;
                taken = dim_mul(taken, core.dims[next++]);
            } else if (axis < to.rank) {
                given = dim_mul(given, to.dims[axis++]);
            } else {
                return false;
            }
        }
        for (int i = first_to; i < axis; i++)
            places[i] = place;
    }
    return next == core.rank;
}

/*
 * A channel shuffle swaps the two axes into which it has split the channels, and joins them again.
 * Takes that swap out of the permutation, so that it is done while the channels are last.
 */
static bool leave_out_shuffle(Permutation *permutation)
{
    int last = permutation->rank - 1;
    for (int i = 0; i + 1 < last; i++) {
        if (permutation->axes[i] == last && permutation->axes[i + 1] == last - 1) {
            permutation->axes[i]--;
            permutation->axes[i + 1]++;
            return true;
        }
    }
    return false;
}

/* [n, c, h, w] -> [n, c, h * w] becomes [n, h, w, c] -> [n, h * w, c], and a transpose. */
static Value reshape_transposed(Graph *g, Value x, Shape shape)
{
    Permutation permutation, after = {.rank = shape.rank};
    int places[MAX_RANK];
    if (!match_transposed(x, &permutation))
        return t_reshape(g, x, shape);
    while (!place_axes(x->shape, shape, permutation, places))
        if (!leave_out_shuffle(&permutation))
            return t_reshape(g, x, shape);
    for (int axis = 0; axis < shape.rank; axis++)
        for (int other = 0; other < shape.rank; other++)
            after.axes[axis] +=
                places[other] < places[axis] || (places[other] == places[axis] && other < axis);
    Value inner = t_reshape(g, untranspose(g, x, permutation), unpermute(shape.dims, after));
    return t_transpose(g, inner, after);
}

static Value sink_through_slice(Graph *g, Value v, Value x, Permutation permutation)
{
    Slice slice = {0};
    for (int axis = 0; axis < permutation.rank; axis++) {
        slice.starts[permutation.axes[axis]] = v->attributes.slice->starts[axis];
        slice.steps[permutation.axes[axis]] = v->attributes.slice->steps[axis];
    }
    return t_slice(g, x, &slice, unpermute(v->shape.dims, permutation));
}

static Value sink_through_pad(Graph *g, Value v, Value x, Permutation permutation)
{
    Shape before = unpermute(v->attributes.padding->before, permutation);
    Shape after = unpermute(v->shape.dims, permutation);
    for (int axis = 0; axis < after.rank; axis++)
        after.dims[axis] =
            dim_sub(after.dims[axis], dim_add(before.dims[axis], x->shape.dims[axis]));
    return t_pad(g, x, before, after, v->operands[1]);
}

static AxisSet unpermute_axes(AxisSet axes, Permutation permutation)
{
    AxisSet result = 0;
    for (int axis = 0; axis < permutation.rank; axis++)
        result |= (axes >> axis & 1) << permutation.axes[axis];
    return result;
}

/* A row that hardly fills a vector is all latency. As reductions, many such rows overlap. */
static Value rows_in_place(Graph *g, Value v)
{
    const int64_t short_row = 16, many_elements = 4096;
    if ((v->primitive != T_SOFTMAX && v->primitive != T_NORMALIZE) || v->is_known ||
        !is_wide_float(v->type) || dim_range(shape_last(v->shape)).max > short_row ||
        dim_typical(shape_count(v->shape)) < many_elements)
        return v;
    return decompose_rows(g, v, v->operands[0], v->shape.rank - 1, t_reduce);
}

/* v's first operand is a transpose of x. Applies v's operator to x instead, or returns NULL. */
static Value apply_untransposed(Graph *g, Value v, Value x, Permutation permutation)
{
    const Attributes *a = &v->attributes;
    int axis = permutation.axes[a->axis], last = permutation.rank - 1;
    switch (v->primitive) {
    case T_SLICE:
        return sink_through_slice(g, v, x, permutation);
    case T_PAD:
        return sink_through_pad(g, v, x, permutation);
    case T_GATHER: {
        Value indices = v->operands[1];
        return t_gather(g, x, t_reshape(g, indices, SHAPE(shape_count(indices->shape))), axis);
    }
    case T_REDUCE:
        return t_reduce(g, a->op, x, unpermute_axes(a->axes, permutation));
    case T_ARG_REDUCE:
        return t_arg_reduce(g, a->op, x, axis, a->last_wins);
    case T_CUMULATE:
        return t_cumulate(g, a->op, x, axis);
    case T_SOFTMAX:
    case T_NORMALIZE:
        if (permutation.axes[last] == last)
            return rows_in_place(g, t_rebuild(g, v, &x));
        return is_wide_float(v->type) ? decompose_rows(g, v, x, permutation.axes[last], t_reduce)
                                      : NULL;
    default:
        return NULL;
    }
}

static Value sink(Rewriter *r, Value v)
{
    Graph *g = r->g;
    Permutation permutation;
    if (v->primitive == T_ELEMENTWISE)
        return sink_through_elementwise(g, v);
    if (v->primitive == T_CONCAT)
        return sink_through_operands(g, v);
    bool normalizes = v->primitive == T_NORMALIZE && is_wide_float(v->type);
    Value image = normalizes ? match_groups(v->operands[0]) : NULL;
    if (image)
        return as_groups(g, decompose_group_norm(g, v, image, v->shape.dims[1]), v->shape);
    if (v->operand_count == 0 || !match_transposed(v->operands[0], &permutation))
        return rows_in_place(g, v);
    if (v->primitive == T_RESHAPE)
        return reshape_transposed(g, v->operands[0], v->shape);
    Value inner =
        apply_untransposed(g, v, untranspose(g, v->operands[0], permutation), permutation);
    if (!inner)
        return v;
    /* Only a gather, whose indices were flattened, has yet to get its shape. */
    Value sunk = t_transpose(g, inner, permutation);
    return shape_equal(sunk->shape, v->shape) ? sunk : reshape_transposed(g, sunk, v->shape);
}

Graph *sink_transposes(const Graph *g)
{
    return rewrite(g, sink);
}
