/* Dequantized values, and how they pass through the operators that only move elements. */
#include "passes/quantized.h"

#include "ir/evaluate/evaluate.h"

#include <math.h>

bool match_dequantized(Graph *g, Value v, Quantized *quantized)
{
    Value inner = v->primitive == T_BROADCAST ? v->operands[0] : v;
    if (!is_op(inner, OP_DEQUANTIZE))
        return false;
    *quantized = (Quantized){inner->operands[0], t_broadcast(g, inner->operands[1], v->shape),
                             inner->operands[2]};
    return true;
}

bool match_quantized(Graph *g, Value v, Value *real, Quantized *quantized)
{
    if (!is_op(v, OP_QUANTIZE))
        return false;
    Value steps = v->operands[0];
    /* The builder has dropped a division by 1. */
    bool is_divided = is_op(steps, OP_DIV);
    *real = is_divided ? steps->operands[0] : steps;
    *quantized =
        (Quantized){is_divided ? steps->operands[1] : t_number(g, TYPE_F32, 1), v, v->operands[1]};
    return shape_equal((*real)->shape, v->shape);
}

Value dequantize(Graph *g, Quantized quantized)
{
    return t_dequantize(g, quantized.scale, quantized.integers, quantized.zero);
}

bool is_per_tensor(Quantized quantized)
{
    return quantized.scale->shape.rank == 0 && quantized.zero->shape.rank == 0;
}

static bool is_between(double element, void *context)
{
    const double *bounds = context;
    return bounds[0] < element && element < bounds[1];
}

bool is_known_between(Graph *g, Value v, double least, double most)
{
    return evaluate_all(g, v, is_between, (double[]){least, most});
}

static bool counts_match(Shape a, int a_end, Shape b, int b_end)
{
    return dim_equal(shape_count(shape_part(a, 0, a_end)), shape_count(shape_part(b, 0, b_end)));
}

/* The first axis of `to` whose leading extents have the same product as those of `axis`, or -1. */
static int same_boundary(Shape from, int axis, Shape to)
{
    for (int own = 0; own <= to.rank; own++)
        if (counts_match(from, axis, to, own))
            return own;
    return -1;
}

/* Reshapes `steps`, a scale or a zero point, along with its tensor. It is broadcast over the
 * smallest run of axes that covers those along which it varies, and that the reshape does not merge
 * with others. NULL if that would make it as large as the tensor. */
static Value reshape_steps(Graph *g, Value steps, Shape from, Shape to)
{
    int begin = 0, end = from.rank;
    while (end > 0 && dim_is(steps->shape.dims[end - 1], 1))
        end--;
    while (begin < end && dim_is(steps->shape.dims[begin], 1))
        begin++;
    while (same_boundary(from, begin, to) < 0)
        begin--;
    while (end < from.rank && same_boundary(from, end, to) < 0)
        end++;

    Shape spread = steps->shape, shape = shape_filled(to.rank, dim(1));
    for (int axis = begin; axis < end; axis++)
        spread.dims[axis] = from.dims[axis];
    for (int axis = same_boundary(from, begin, to); axis < same_boundary(from, end, to); axis++)
        shape.dims[axis] = to.dims[axis];
    bool grows = !shape_equal(spread, steps->shape);
    if (!dim_equal(shape_count(spread), shape_count(shape)) || (grows && shape_equal(spread, from)))
        return NULL;
    return t_reshape(g, t_broadcast(g, steps, spread), shape);
}

static Value slice_steps(Graph *g, Value steps, Value view)
{
    Slice slice = *view->attributes.slice;
    Shape shape = view->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (dim_is(steps->shape.dims[axis], 1)) {
            slice.starts[axis] = dim(0);
            shape.dims[axis] = dim(1);
        }
    }
    return t_slice(g, steps, &slice, shape);
}

static Value gather_steps(Graph *g, Value steps, Value gather)
{
    int axis = gather->attributes.axis;
    Value indices = gather->operands[1];
    if (!dim_is(steps->shape.dims[axis], 1))
        return t_gather(g, steps, indices, axis);
    Shape shape =
        shape_join(shape_part(steps->shape, 0, axis), shape_filled(indices->shape.rank, dim(1)));
    return t_reshape(g, steps,
                     shape_join(shape, shape_part(steps->shape, axis + 1, steps->shape.rank)));
}

/* What a scale or a zero point of v's first operand becomes in v, or NULL. */
static Value move_steps(Graph *g, Value steps, Value v)
{
    Shape from = v->operands[0]->shape;
    if (steps->shape.rank == 0)
        return steps;
    if (v->primitive == T_TRANSPOSE)
        return t_rebuild(g, v, &steps);
    if (v->primitive == T_RESHAPE)
        return reshape_steps(g, steps, from, v->shape);
    if (v->primitive == T_SLICE)
        return slice_steps(g, steps, v);
    if (v->primitive == T_GATHER)
        return gather_steps(g, steps, v);
    for (int axis = 0; axis < from.rank; axis++)
        if (!dim_is(steps->shape.dims[axis], 1) && !dim_equal(from.dims[axis], v->shape.dims[axis]))
            return NULL;
    return steps;
}

static bool commutes_with_dequantize(Graph *g, Value v, Quantized x)
{
    /* Accumulators stay where they are, so that their requantization is their epilogue. */
    if (x.integers->type == TYPE_I32 && !x.integers->is_known)
        return false;
    if (v->primitive == T_PAD)
        return t_is_number(v->operands[1], 0) && x.zero->shape.rank == 0;
    if (v->primitive == T_POOL)
        return v->attributes.op == OP_MAX && is_per_tensor(x) &&
               is_known_between(g, x.scale, 0, INFINITY);
    return v->primitive == T_TRANSPOSE || v->primitive == T_RESHAPE || v->primitive == T_SLICE ||
           v->primitive == T_GATHER;
}

Value sink_dequantize(Graph *g, Value v)
{
    Quantized x;
    if (v->operand_count == 0 || !match_dequantized(g, v->operands[0], &x) ||
        !commutes_with_dequantize(g, v, x))
        return v;
    Value scale = move_steps(g, x.scale, v), zero = move_steps(g, x.zero, v);
    if (!scale || !zero)
        return v;
    Value operands[] = {x.integers, v->primitive == T_GATHER ? v->operands[1] : x.zero};
    g->origin = v->operands[0]->origin;
    return t_dequantize(g, scale, t_rebuild(g, v, operands), zero);
}

bool is_clamp(Value v)
{
    return (is_op(v, OP_MIN) || is_op(v, OP_MAX)) && v->operands[1]->is_known;
}
