/* The builders that move elements: pad, concat, gather, and the check of a gather's indices. */
#include "ir/tensor/internal.h"

Value t_pad(Graph *g, Value x, Shape before, Shape after, Value fill)
{
    if (!check_same_type(g, x, fill))
        return poison(g);
    if (before.rank != x->shape.rank || after.rank != x->shape.rank)
        return t_fail(g, "the padding must have two amounts for each of the input's %d axes",
                      x->shape.rank);
    /* Amounts of a sane size cannot overflow when they are added. */
    for (int axis = 0; axis < before.rank; axis++)
        if (!check_shape(g, SHAPE(before.dims[axis])) || !check_shape(g, SHAPE(after.dims[axis])))
            return poison(g);
    fill = t_reshape(g, fill, SCALAR_SHAPE);

    Padding padding = {0};
    Shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        padding.before[axis] = before.dims[axis];
        shape.dims[axis] = dim_add(dim_add(before.dims[axis], shape.dims[axis]), after.dims[axis]);
    }
    if (!poisoned(g) && shape_equal(shape, x->shape))
        return x;
    if (shape_is_empty(x->shape))
        return t_broadcast(g, fill, shape);
    return build(
        g, (Node){T_PAD, x->type, shape, 2, (Value[]){x, fill}, .attributes.padding = &padding});
}

static Shape concat_shape(Graph *g, const Value *parts, int count, int axis)
{
    Shape shape = parts[0]->shape;
    for (int i = 1; i < count && check_same_type(g, parts[0], parts[i]); i++) {
        Shape part = parts[i]->shape;
        if (part.rank != shape.rank)
            t_fail(g, "the shapes %s and %s cannot be joined, as their ranks differ",
                   shape_string(g->arena, parts[0]->shape), shape_string(g->arena, part));
        for (int other = 0; other < shape.rank && !poisoned(g); other++)
            shape.dims[other] = other == axis
                                    ? dim_accumulate(shape.dims[axis], part.dims[axis])
                                    : t_require_equal(g, shape.dims[other], part.dims[other],
                                                      "the other extents of the joined tensors");
        check_shape(g, shape);
    }
    return shape;
}

static bool all_one_scalar(Values parts, Scalar *value)
{
    Scalar other;
    if (!t_as_scalar(parts.items[0], value))
        return false;
    for (int i = 1; i < parts.count; i++)
        if (!t_as_scalar(parts.items[i], &other) || other.integer != value->integer)
            return false;
    return true;
}

Value t_concat(Graph *g, const Value *parts, int count, int axis)
{
    if (count < 1)
        return t_fail(g, "there is nothing to join");
    if (!check_axis(g, parts[0], axis))
        return poison(g);
    Type type = parts[0]->type;
    Shape shape = concat_shape(g, parts, count, axis);
    Values kept = {0};
    for (int i = 0; i < count && !poisoned(g); i++) {
        Dim extent = parts[i]->shape.dims[axis];
        if (!dim_is(extent, 0))
            LIST_PUSH(g->arena, &kept, relabel(g, parts[i], shape_with(shape, axis, extent)));
    }

    Scalar uniform = scalar_of(type, 0);
    if (kept.count == 0 || all_one_scalar(kept, &uniform))
        return t_fill(g, type, uniform, shape);
    if (kept.count == 1 && !poisoned(g))
        return kept.items[0];
    return build(g, (Node){T_CONCAT, type, shape, kept.count, kept.items, .attributes.axis = axis});
}

static Value as_indices(Graph *g, Value indices)
{
    if (poisoned(g))
        return poison(g);
    if (!type_is_integer(indices->type))
        return t_fail(g, "indices must be integers, but are %s", type_name(indices->type));
    return indices->type == TYPE_I32 ? indices : t_cast(g, indices, TYPE_I64);
}

Value t_gather(Graph *g, Value x, Value indices, int axis)
{
    /* The 4-bit indices into a codebook are weights, which stay narrow. */
    if (indices->type != TYPE_U4)
        indices = as_indices(g, indices);
    if (!check_axis(g, x, axis))
        return poison(g);
    Shape shape = shape_join(shape_join(shape_part(x->shape, 0, axis), indices->shape),
                             shape_part(x->shape, axis + 1, x->shape.rank));

    const Dim *index = constant_count(indices->shape) == 1 ? t_as_dims(g, indices) : NULL;
    if (index)
        return t_reshape(g, t_pick(g, x, axis, *index), shape);
    /* A gather from a uniform tensor is a fill, unless that would drop the check of its indices. */
    Scalar uniform;
    if (t_as_scalar(x, &uniform) && t_behind_views(indices)->primitive != T_CHECK_INDEX)
        return t_fill(g, x->type, uniform, shape);
    return build(
        g, (Node){T_GATHER, x->type, shape, 2, (Value[]){x, indices}, .attributes.axis = axis});
}

bool t_is_lookup(Value v)
{
    if (v->primitive != T_GATHER)
        return false;
    Value table = v->operands[0], indices = v->operands[1];
    return table->primitive == T_CONSTANT && table->shape.rank == 1 &&
           type_bits(table->type) == 8 && indices->primitive == T_ELEMENTWISE &&
           indices->type == TYPE_I32;
}

static Dim check_one_index(Graph *g, Dim index, Dim extent)
{
    Dim lowest = dim_scale(extent, -1);
    if (dim_proves_less(index, lowest) || dim_proves_at_most(extent, index)) {
        t_fail(g, "the index %s is out of range for an axis of extent %s",
               dim_string(g->arena, index), dim_string(g->arena, extent));
        return dim(0);
    }
    t_require_at_most(g, lowest, index, "an index");
    t_require_at_most(g, index, dim_offset(extent, -1), "an index");
    return dim_madd(dim_test_less(index, dim(0)), extent, index);
}

/* Whether the indices are drawn from a constant, or an iota, that lies wholly inside the axis. */
static bool are_proved_inside(Value indices, Dim extent)
{
    Value source = t_behind_views(indices);
    if (source->primitive == T_IOTA)
        return dim_proves_at_most(source->shape.dims[0], extent);
    if (source->primitive != T_CONSTANT)
        return false;
    int64_t least_extent = dim_range(extent).min, count = constant_count(source->shape);
    for (int64_t i = 0; i < count; i++) {
        int64_t index = scalar_load(source->type, source->attributes.elements, i).integer;
        if (index < 0 || index >= least_extent)
            return false;
    }
    return true;
}

Value t_check_index(Graph *g, Value indices, Dim extent)
{
    indices = as_indices(g, indices);
    if (poisoned(g) || are_proved_inside(indices, extent))
        return indices;
    int64_t count = constant_count(indices->shape);
    const Dim *dims = count <= MAX_DIMS_ELEMENTS ? t_as_dims(g, indices) : NULL;
    if (!dims)
        return build(g, (Node){T_CHECK_INDEX, indices->type, indices->shape, 1, &indices,
                               .attributes.extent = extent});
    Dim checked[MAX_DIMS_ELEMENTS];
    for (int64_t i = 0; i < count; i++)
        checked[i] = check_one_index(g, dims[i], extent);
    return t_dims(g, indices->type, indices->shape, checked);
}
