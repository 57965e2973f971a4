/*
 * Local rewrites that the builders leave alone, as they need use counts or may change a rounding.
 */
#include "passes/rewrite.h"

#include <math.h>

/* Past this, flattening a chain of concats would take quadratic time. */
enum { MAX_FLATTENED_PARTS = 64 };

/* The one slice that holds `first` and then `second` along the axis, or NULL. */
static Value join_slices(Graph *g, Value first, Value second, int axis)
{
    if (first->primitive != T_SLICE || second->primitive != T_SLICE ||
        first->operands[0] != second->operands[0])
        return NULL;
    const Slice *a = first->attributes.slice, *b = second->attributes.slice;
    for (int i = 0; i < first->shape.rank; i++) {
        Dim gap = i == axis ? dim_mul(first->shape.dims[i], a->steps[i]) : dim(0);
        if (!dim_equal(a->steps[i], b->steps[i]) ||
            !dim_equal(dim_add(a->starts[i], gap), b->starts[i]))
            return NULL;
    }
    Dim extent = dim_add(first->shape.dims[axis], second->shape.dims[axis]);
    return t_slice(g, first->operands[0], a, shape_with(first->shape, axis, extent));
}

static void push_part(Graph *g, Values *parts, Value part, int axis)
{
    Value *last = parts->count ? &parts->items[parts->count - 1] : NULL;
    Value joined = last ? join_slices(g, *last, part, axis) : NULL;
    if (joined)
        *last = joined;
    else
        LIST_PUSH(g->arena, parts, part);
}

/*
 * concat(a, b, c) -> concat(concat(a, b), c) if the model has the inner one too, as a DenseNet
 * does. Each part is then written once, and each concat is the start of the next.
 */
static Value extend_earlier_concat(Rewriter *r, Values parts, int axis)
{
    int first = 0;
    for (int last = 1; last < parts.count - 1 && parts.count < MAX_FLATTENED_PARTS; last++) {
        Value start = t_concat(r->g, parts.items + first, last + 1 - first, axis);
        if (use_count(r, start)) {
            parts.items[last] = start;
            first = last;
        }
    }
    return t_concat(r->g, parts.items + first, parts.count - first, axis);
}

/* concat(concat(a, b), x[0:2], x[2:4]) -> concat(a, b, x[0:4]) */
static Value simplify_concat(Rewriter *r, Value v)
{
    int axis = v->attributes.axis;
    Values parts = {0};
    for (int i = 0; i < v->operand_count; i++) {
        Value part = v->operands[i];
        bool opens = part->primitive == T_CONCAT && part->attributes.axis == axis &&
                     is_single_use(r, part) && part->operand_count < MAX_FLATTENED_PARTS;
        for (int j = 0; j < (opens ? part->operand_count : 1); j++)
            push_part(r->g, &parts, opens ? part->operands[j] : part, axis);
    }
    Value joined = parts.count > v->operand_count ? t_concat(r->g, parts.items, parts.count, axis)
                                                  : extend_earlier_concat(r, parts, axis);
    /* Other parts may give a long total another alias. */
    return shape_equal(joined->shape, v->shape) ? joined : v;
}

/* x / 8 -> x * 0.125, which is exact. */
static Value simplify_division(Graph *g, Value v)
{
    double divisor;
    int exponent;
    if (!type_is_float(v->type) || !match_number(v->operands[1], &divisor) ||
        fabs(frexp(divisor, &exponent)) != 0.5)
        return v;
    Value reciprocal = t_number(g, v->type, 1 / divisor);
    bool is_exact = isfinite(1 / divisor) && t_is_number(reciprocal, 1 / divisor);
    return is_exact ? t_mul(g, v->operands[0], reciprocal) : v;
}

static Value simplify_power(Graph *g, Value v)
{
    Value x;
    if (match_with_number(v, OP_POW, 2, &x))
        return t_mul(g, x, x);
    if (match_with_number(v, OP_POW, 3, &x) && is_wide_float(v->type))
        return t_mul(g, t_mul(g, x, x), x);
    return v;
}

/* Whether a cast between two types keeps every value, and what further casts make of it. */
static bool is_widening(Type from, Type to)
{
    if (type_is_narrow_float(to))
        return from == TYPE_BOOL && to != TYPE_F8E8M0;
    return from == TYPE_BOOL ||
           (type_class(from) == type_class(to) && type_bits(from) < type_bits(to));
}

static Value simplify_cast(Graph *g, Value v)
{
    Value inner = v->operands[0];
    if (!is_op(inner, OP_CAST) || !is_widening(inner->operands[0]->type, inner->type))
        return v;
    return t_cast(g, inner->operands[0], v->type);
}

static Value simplify_select(Graph *g, Value v)
{
    Value condition = v->operands[0];
    if (!is_op(condition, OP_NOT))
        return v;
    return t_select(g, condition->operands[0], v->operands[2], v->operands[1]);
}

/* The running sum of ones is 1, 2, 3..., whatever the other axes: a mask that hides nothing. */
static Value simplify_cumulate(Graph *g, Value v)
{
    int axis = v->attributes.axis;
    if (v->attributes.op != OP_ADD || !t_is_number(v->operands[0], 1))
        return v;
    Dim extent = v->shape.dims[axis];
    Value counts = t_cast(g, t_add(g, t_iota(g, extent), t_dim(g, dim(1))), v->type);
    Shape along = shape_with(shape_filled(v->shape.rank, dim(1)), axis, extent);
    return t_broadcast(g, t_reshape(g, counts, along), v->shape);
}

/* An extent does not stretch if a later node needs it to be what it would stretch to. */
static Value simplify_slice(Graph *g, Value v)
{
    Value x = v->operands[0];
    Slice slice = *v->attributes.slice;
    for (int axis = 0; axis < v->shape.rank; axis++) {
        Dim extent = x->shape.dims[axis];
        if (!dim_is_constant(slice.steps[axis]) &&
            dim_equal(slice.steps[axis], step_to_stretch(extent)) &&
            t_knows_equal(g, extent, v->shape.dims[axis]))
            slice.steps[axis] = dim(1);
    }
    return t_slice(g, x, &slice, v->shape);
}

static Value simplify_value(Rewriter *r, Value v)
{
    Value x;
    if (v->primitive == T_CONCAT)
        return simplify_concat(r, v);
    if (v->primitive == T_SLICE)
        return simplify_slice(r->g, v);
    if (v->primitive == T_CUMULATE)
        return simplify_cumulate(r->g, v);
    /* x + 0 is x unless that is -0, which no product gives, and which a softmax takes for 0. */
    if (match_with_number(v, OP_ADD, 0, &x) && (x->primitive == T_MATMUL || x->primitive == T_CONV))
        return x;
    if (v->primitive == T_SOFTMAX && match_with_number(v->operands[0], OP_ADD, 0, &x))
        return t_softmax(r->g, x);
    if (is_op(v, OP_DIV))
        return simplify_division(r->g, v);
    if (is_op(v, OP_POW))
        return simplify_power(r->g, v);
    if (is_op(v, OP_CAST))
        return simplify_cast(r->g, v);
    return is_op(v, OP_SELECT) ? simplify_select(r->g, v) : v;
}

Graph *simplify(const Graph *g)
{
    return rewrite(g, simplify_value);
}
