/*
 * slice(f(x, w)) -> f(slice(x), w), from an output that is a slice up to the first value that is
 * needed whole. With --slice 'logits[:,-1:]', a decoder so computes all that follows its last keys
 * and values for one token only.
 *
 * Unlike the other passes this is no local rule, since a residual value has two readers that must
 * agree. A walk from the outputs finds the part of each value that all its readers want, and a walk
 * back builds those parts.
 */
#include "passes/rewrite.h"

#include "ir/tensor/states.h"

/*
 * A slice along one axis, or along a factor of one that a reshape has merged with others: the axis
 * is [outer, extent, inner], and the cut leaves [outer, count, inner].
 */
typedef struct Cut {
    Dim outer, extent, inner;
    Dim start, step, count;
} Cut;

/* A part of a tensor: the cut along each axis, or NULL where it is whole. */
typedef struct Cuts {
    const Cut *along[MAX_RANK];
} Cuts;

static const Cuts WHOLE = {0};

/* What the readers of one value want, and how it meets that. */
typedef struct Demand {
    bool has_reader;
    bool is_inner;  /* Something other than an output reads it, also through views */
    Cuts wanted;    /* The cuts on which all readers agree */
    Cuts passed;    /* Those of them that its operands can make instead */
    Cuts *operands; /* What it wants of each operand for that */
    Value part;     /* The value under `passed`, if that is another node */
} Demand;

static bool cut_equal(const Cut *a, const Cut *b)
{
    return a && b && dim_equal(a->outer, b->outer) && dim_equal(a->extent, b->extent) &&
           dim_equal(a->inner, b->inner) && dim_equal(a->start, b->start) &&
           dim_equal(a->step, b->step) && dim_equal(a->count, b->count);
}

static bool spans_axis(const Cut *cut)
{
    return dim_is(cut->outer, 1) && dim_is(cut->inner, 1);
}

static Shape shape_after(Shape shape, const Cuts *cuts)
{
    for (int axis = 0; axis < shape.rank; axis++) {
        const Cut *cut = cuts->along[axis];
        if (cut)
            shape.dims[axis] = shape_count(SHAPE(cut->outer, cut->count, cut->inner));
    }
    return shape;
}

/* From a cut of a value to those of its operands. These return false if there are none. */

/* For the operands from `first` on, which broadcast to v. */
static bool pass_to_broadcast(Value v, int first, int axis, const Cut *cut, Cuts *operands)
{
    for (int i = first; i < v->operand_count; i++)
        if (v->operands[i]->shape.rank && !dim_is(v->operands[i]->shape.dims[axis], 1))
            operands[i].along[axis] = cut;
    return true;
}

static Dim count_between(Shape shape, int begin, int end)
{
    return shape_count_along(shape, axis_range(begin, end));
}

static bool divides(Dim divisor, Dim a, Dim *quotient)
{
    *quotient = dim_div(a, divisor);
    return dim_equal(dim_mul(*quotient, divisor), a);
}

/* Looks for the axis of the operand that holds the cut's factor. */
static bool pass_reshape(Graph *g, Value v, int axis, const Cut *cut, Cuts *operand)
{
    Shape to = v->shape, from = v->operands[0]->shape;
    Dim before = dim_mul(count_between(to, 0, axis), cut->outer);
    Dim after = dim_mul(cut->inner, count_between(to, axis + 1, to.rank));
    for (int i = 0; i < from.rank; i++) {
        Cut moved = *cut;
        if (!operand->along[i] && divides(count_between(from, 0, i), before, &moved.outer) &&
            divides(count_between(from, i + 1, from.rank), after, &moved.inner) &&
            dim_equal(shape_count(SHAPE(moved.outer, moved.extent, moved.inner)), from.dims[i])) {
            operand->along[i] = ARENA_COPY(g->arena, Cut, &moved, 1);
            return true;
        }
    }
    return false;
}

/* The cut that a slice node makes along one axis. */
static Cut cut_of_slice(Value v, int axis)
{
    const Slice *slice = v->attributes.slice;
    return (Cut){dim(1),
                 v->operands[0]->shape.dims[axis],
                 dim(1),
                 slice->starts[axis],
                 slice->steps[axis],
                 v->shape.dims[axis]};
}

/* A step of 0, or one that is 0 in some runs, repeats an element, and is best taken last. */
static bool may_repeat(const Cut *cut)
{
    return dim_range(cut->count).max > 1 && (!dim_is_constant(cut->step) || dim_is(cut->step, 0));
}

static bool pass_slice(Graph *g, Value v, int axis, const Cut *cut, Cuts *operand)
{
    Cut own = cut_of_slice(v, axis), both = *cut;
    bool keeps_axis =
        dim_is(own.start, 0) && dim_is(own.step, 1) && dim_equal(own.count, own.extent);
    if (!keeps_axis) {
        both.extent = own.extent;
        both.start = dim_madd(cut->start, own.step, own.start);
        both.step = dim_range(cut->count).max > 1 ? dim_mul(cut->step, own.step) : dim(1);
        if (!spans_axis(cut) || may_repeat(&both))
            return false;
    }
    operand->along[axis] = ARENA_COPY(g->arena, Cut, &both, 1);
    return true;
}

/* The result has the axes of the indices in place of the gathered one. */
static bool pass_gather(Value v, int axis, const Cut *cut, Cuts *operands)
{
    int first = v->attributes.axis, count = v->operands[1]->shape.rank;
    if (axis < first)
        operands[0].along[axis] = cut;
    else if (axis < first + count)
        operands[1].along[axis - first] = cut;
    else
        operands[0].along[axis - count + 1] = cut;
    return true;
}

/* A row of the result needs that row of the left side, and a column that column of the right. */
static bool pass_matmul(Value v, int axis, const Cut *cut, Cuts *operands)
{
    int rows = v->shape.rank - 2;
    bool has_zeros = is_integer_product(v), is_plain = has_zeros || v->operand_count == 2;
    Shape right = v->operands[1]->shape;
    if (axis == rows || (axis < rows && right.rank == rows + 2 && dim_is(right.dims[axis], 1))) {
        operands[0].along[axis] = cut;
        if (has_zeros && v->operands[2]->shape.rank && !dim_is(v->operands[2]->shape.dims[axis], 1))
            operands[2].along[axis] = cut;
        return true;
    }
    if (!is_plain)
        return false;
    pass_to_broadcast(v, 0, axis, cut, operands);
    if (axis > rows)
        operands[0].along[axis] = NULL;
    return true;
}

/* A row of the result needs its query and its row of the bias, but all the keys and values. */
static bool pass_attention(Value v, int axis, const Cut *cut, Cuts *operands)
{
    enum { QUERY, KEY, VALUE, BIAS };
    int rows = v->shape.rank - 2;
    if (axis < rows)
        return pass_to_broadcast(v, QUERY, axis, cut, operands);
    operands[axis == rows ? QUERY : VALUE].along[axis] = cut;
    return axis > rows || pass_to_broadcast(v, BIAS, axis, cut, operands);
}

static bool pass_cut(Graph *g, Value v, int axis, const Cut *cut, Cuts *operands)
{
    const Attributes *a = &v->attributes;
    switch (v->primitive) {
    case T_RESHAPE:
        return pass_reshape(g, v, axis, cut, operands);
    case T_TRANSPOSE:
        operands[0].along[a->permutation.axes[axis]] = cut;
        return true;
    case T_SLICE:
        return pass_slice(g, v, axis, cut, operands);
    case T_BROADCAST:
    case T_ELEMENTWISE:
        return pass_to_broadcast(v, 0, axis, cut, operands);
    case T_GATHER:
        return pass_gather(v, axis, cut, operands);
    case T_CONCAT:
    case T_CUMULATE:
    case T_ARG_REDUCE:
        return axis != a->axis && pass_to_broadcast(v, 0, axis, cut, operands);
    case T_REDUCE: /* The reduced axes have extent 1, and so no cuts. */
        return pass_to_broadcast(v, 0, axis, cut, operands);
    case T_SOFTMAX:
    case T_NORMALIZE:
        return axis != v->shape.rank - 1 && pass_to_broadcast(v, 0, axis, cut, operands);
    case T_MATMUL:
        return pass_matmul(v, axis, cut, operands);
    case T_ATTENTION:
        return pass_attention(v, axis, cut, operands);
    case T_CONV:
    case T_POOL:
        operands[0].along[axis] = axis == 0 ? cut : NULL;
        return axis == 0;
    default:
        return false;
    }
}

/* The walk from the outputs. */

static bool is_last_view(Value v, const Demand *demand)
{
    return primitive_class(v->primitive) == VIEW && !demand->is_inner;
}

/* A cut of a factor is taken through two more axes. Weights are cut only once they are folded. */
static bool may_pass_cuts(Value v)
{
    for (int i = 0; i < v->operand_count; i++)
        if (v->operands[i]->shape.rank + 2 > MAX_RANK)
            return false;
    return !v->is_known;
}

/* Cuts start at the slices that only outputs read. Any other may be what keeps kernels fused. */
static void start_cuts(Graph *g, Value v, Demand *demand)
{
    for (int axis = 0; axis < v->shape.rank; axis++) {
        Cut own = cut_of_slice(v, axis);
        if (!demand->operands[0].along[axis] && !may_repeat(&own) &&
            dim_typical(own.count) < dim_typical(own.extent))
            demand->operands[0].along[axis] = ARENA_COPY(g->arena, Cut, &own, 1);
    }
}

static void add_reader(Demand *demand, const Cuts *cuts, bool is_inner)
{
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (!demand->has_reader || !cut_equal(demand->wanted.along[axis], cuts->along[axis]))
            demand->wanted.along[axis] = demand->has_reader ? NULL : cuts->along[axis];
    demand->has_reader = true;
    demand->is_inner |= is_inner;
}

static void demand_operands(Graph *g, Value v, Demand *demands, Arena *scratch)
{
    Demand *demand = &demands[v->id];
    demand->operands = ARENA_ARRAY(scratch, Cuts, v->operand_count);
    if (may_pass_cuts(v)) {
        for (int axis = 0; axis < v->shape.rank; axis++) {
            const Cut *cut = demand->wanted.along[axis];
            if (cut && !dim_is(v->shape.dims[axis], 1) &&
                pass_cut(g, v, axis, cut, demand->operands))
                demand->passed.along[axis] = cut;
        }
        if (v->primitive == T_SLICE && is_last_view(v, demand))
            start_cuts(g, v, demand);
    }
    for (int i = 0; i < v->operand_count; i++)
        add_reader(&demands[v->operands[i]->id], &demand->operands[i], !is_last_view(v, demand));
}

/* The walk back. */

static Value take_cut(Graph *g, Value x, int axis, const Cut *cut)
{
    Shape whole = x->shape;
    Cuts cuts = WHOLE;
    cuts.along[axis] = cut;
    if (!spans_axis(cut)) {
        Shape factors = shape_insert(shape_with(whole, axis, cut->inner), axis, cut->extent);
        x = t_reshape(g, x, shape_insert(factors, axis++, cut->outer));
    }
    Slice slice = slice_of_all();
    slice.starts[axis] = cut->start;
    slice.steps[axis] = cut->step;
    x = t_slice(g, x, &slice, shape_with(x->shape, axis, cut->count));
    return t_reshape(g, x, shape_after(whole, &cuts));
}

/* Makes, as views, those of a reader's cuts that v has not passed on. */
static Value take_cuts(Graph *g, Value v, const Demand *demand, const Cuts *cuts)
{
    Value part = demand->part ? demand->part : v;
    for (int axis = 0; axis < v->shape.rank && !failed(g->diagnostic); axis++)
        if (cuts->along[axis] && !demand->passed.along[axis])
            part = take_cut(g, part, axis, cuts->along[axis]);
    return part;
}

static bool has_cuts(const Cuts *cuts)
{
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (cuts->along[axis])
            return true;
    return false;
}

static void build_part(Graph *g, Value v, Demand *demands, Arena *scratch)
{
    Demand *demand = &demands[v->id];
    if (!has_cuts(&demand->passed) && !is_last_view(v, demand))
        return;
    g->origin = v->origin;
    Value *operands = ARENA_ARRAY(scratch, Value, v->operand_count);
    for (int i = 0; i < v->operand_count; i++)
        operands[i] =
            take_cuts(g, v->operands[i], &demands[v->operands[i]->id], &demand->operands[i]);
    Node like = *v;
    like.shape = shape_after(v->shape, &demand->passed);
    Slice rest = slice_of_all();
    if (v->primitive == T_SLICE) {
        for (int axis = 0; axis < v->shape.rank; axis++) {
            if (!demand->operands[0].along[axis]) {
                rest.starts[axis] = v->attributes.slice->starts[axis];
                rest.steps[axis] = v->attributes.slice->steps[axis];
            }
        }
        like.attributes.slice = &rest;
    }
    demand->part = t_rebuild(g, &like, operands);
    ASSERT(failed(g->diagnostic) || shape_equal(demand->part->shape, like.shape));
}

static Value unchanged(Rewriter *r, Value v)
{
    (void)r;
    return v;
}

Graph *hoist_slices(const Graph *source)
{
    Graph *g = rewrite(source, unchanged);
    if (!g)
        return NULL;
    Arena *scratch = arena_create();
    Values order = graph_order(g, scratch);
    Demand *demands = ARENA_ARRAY(scratch, Demand, g->node_count);
    for (int i = 0; i < g->effects.count; i++)
        if (g->effects.items[i].value)
            add_reader(&demands[g->effects.items[i].value->id], &WHOLE, true);
    /* A state keeps the form in which the memory plan finds that it is appended to. */
    for (int i = 0; i < g->outputs.count; i++)
        add_reader(&demands[g->outputs.items[i].value->id], &WHOLE, graph_output_is_state(g, i));

    for (int i = order.count - 1; i >= 0; i--)
        demand_operands(g, order.items[i], demands, scratch);
    for (int i = 0; i < order.count; i++)
        build_part(g, order.items[i], demands, scratch);
    for (int i = 0; i < g->outputs.count; i++)
        if (demands[g->outputs.items[i].value->id].part)
            replace_output(g, i, demands[g->outputs.items[i].value->id].part);
    g->origin = NULL;
    arena_destroy(scratch);
    return failed(g->diagnostic) ? NULL : g;
}
