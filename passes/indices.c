/* Reasons about tensors of indices. Exporters build masks by comparing and gathering with ranges.
 * An element of such a tensor can be written as a formula of its position, which often decides a
 * comparison, removes a bounds check, or turns a gather into a view. */
#include "passes/rewrite.h"

enum { MAX_DEPTH = 8 };

/* A generic position: one new index symbol per axis. */
static Shape any_position(Graph *g, Shape shape)
{
    Shape position = shape;
    for (int axis = 0; axis < shape.rank; axis++)
        position.dims[axis] = dim_index(g->symbols, "position", shape.dims[axis]);
    return position;
}

static Shape operand_position(Value v, Value operand, Shape position)
{
    const Attributes *a = &v->attributes;
    if (v->primitive == T_RESHAPE)
        return shape_reposition(v->shape, operand->shape, position);
    if (v->primitive == T_TRANSPOSE)
        return shape_permute(position, permutation_invert(a->permutation));
    position.rank = operand->shape.rank;
    for (int axis = 0; axis < position.rank; axis++) {
        Dim *at = &position.dims[axis];
        if (v->primitive == T_SLICE)
            *at = dim_madd(*at, a->slice->steps[axis], a->slice->starts[axis]);
        else if (dim_is(operand->shape.dims[axis], 1))
            *at = dim(0);
    }
    return position;
}

/* Dims never wrap, so they only stand for elements that cannot. */
static bool is_bounded(Dim a)
{
    Range range = dim_range(a);
    return range.min > INT64_MIN && range.max < INT64_MAX && a.constant >= -DIM_LIMIT &&
           a.constant <= DIM_LIMIT;
}

static bool element_at(Value v, Shape position, int depth, Dim *element)
{
    Scalar uniform;
    bool is_view = primitive_class(v->primitive) == VIEW;
    if (v->type != TYPE_I64 || depth > MAX_DEPTH)
        return false;
    if (t_as_scalar(v, &uniform)) {
        *element = dim(uniform.integer);
    } else if (v->primitive == T_IOTA) {
        *element = position.dims[0];
    } else if (v->primitive == T_DIMS && dim_is(shape_count(v->shape), 1)) {
        *element = v->attributes.dims[0];
    } else if (is_view || is_op(v, OP_ADD) || is_op(v, OP_SUB) || is_op(v, OP_MUL)) {
        Dim parts[2] = {{0}};
        for (int i = 0; i < v->operand_count; i++)
            if (!element_at(v->operands[i], operand_position(v, v->operands[i], position),
                            depth + 1, &parts[i]))
                return false;
        *element = is_op(v, OP_MUL)   ? dim_mul(parts[0], parts[1])
                   : is_op(v, OP_SUB) ? dim_sub(parts[0], parts[1])
                                      : dim_add(parts[0], parts[1]);
    } else {
        return false;
    }
    return is_bounded(*element);
}

static Value decide_comparison(Graph *g, Value v)
{
    if (v->operands[0]->type != TYPE_I64)
        return v;
    Shape position = any_position(g, v->shape);
    Dim sides[2];
    for (int i = 0; i < 2; i++)
        if (!element_at(v->operands[i], operand_position(v, v->operands[i], position), 0,
                        &sides[i]))
            return v;
    Dim limit = dim_offset(sides[1], is_op(v, OP_LESS_EQUAL));
    Dim truth = dim_test_less(sides[0], limit);
    if (!dim_is_constant(truth))
        return v;
    return t_fill(g, TYPE_BOOL, (Scalar){.integer = truth.constant}, v->shape);
}

static Value drop_check(Graph *g, Value v)
{
    Value indices = v->operands[0];
    Dim index;
    bool is_inside = element_at(indices, any_position(g, indices->shape), 0, &index) &&
                     dim_proves_at_most(dim(0), index) &&
                     dim_proves_less(index, v->attributes.extent);
    return is_inside ? indices : v;
}

/* Whether the indices, in row-major order, are start + i * step. */
static bool match_progression(Graph *g, Value indices, Dim *start, int64_t *step)
{
    const Dim *listed = t_as_dims(g, indices);
    Dim count = shape_count(indices->shape);
    if (listed && count.constant > 1) {
        Dim difference = dim_sub(listed[1], listed[0]);
        for (int64_t i = 2; i < count.constant; i++)
            if (!dim_equal(dim_sub(listed[i], listed[i - 1]), difference))
                return false;
        *start = listed[0];
        *step = difference.constant;
        return dim_is_constant(difference) && *step != 0;
    }
    Shape position = any_position(g, indices->shape);
    Dim index;
    *step = 1;
    return element_at(indices, shape_filled(position.rank, dim(0)), 0, start) &&
           element_at(indices, position, 0, &index) &&
           dim_equal(index, dim_add(*start, shape_linearize(indices->shape, position)));
}

static Value gather_to_slice(Graph *g, Value v)
{
    Value indices = v->operands[1];
    Dim start;
    int64_t step;
    if (!match_progression(g, indices, &start, &step))
        return v;
    Dim count = shape_count(indices->shape);
    Value slice = t_slice_axis(g, v->operands[0], v->attributes.axis, start, count, step);
    return t_reshape(g, slice, v->shape);
}

static Value resolve(Rewriter *r, Value v)
{
    if (is_op(v, OP_LESS) || is_op(v, OP_LESS_EQUAL))
        return decide_comparison(r->g, v);
    if (v->primitive == T_CHECK_INDEX)
        return drop_check(r->g, v);
    return v->primitive == T_GATHER ? gather_to_slice(r->g, v) : v;
}

Graph *resolve_indices(const Graph *g)
{
    return rewrite(g, resolve);
}
