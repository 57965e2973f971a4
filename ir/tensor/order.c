/* The builders of the primitives whose data decide where elements go. */
#include "ir/tensor/internal.h"

Value t_scatter(Graph *g, ScalarOp op, Value x, Value indices, Value updates, Value order)
{
    if (!check_same_type(g, x, updates) || !check_accepts(g, op, x->type))
        return poison(g);
    ASSERT(x->shape.rank == 2 && indices->shape.rank == 1 && type_is_integer(indices->type));
    if (shape_is_empty(indices->shape))
        return x;
    updates = t_reshape(g, updates, shape_with(x->shape, 0, indices->shape.dims[0]));
    Value operands[] = {x, indices, updates, order};
    return build(
        g, (Node){T_SCATTER, x->type, x->shape, order ? 4 : 3, operands, .attributes.op = op});
}

Value t_sort_keys(Graph *g, Value keys, Dim count)
{
    if (poisoned(g))
        return poison(g);
    ASSERT((keys->type == TYPE_I32 || keys->type == TYPE_I64) && keys->shape.rank == 2);
    return build(g, (Node){T_SORT, TYPE_I32, shape_with(keys->shape, 1, count), 1, &keys});
}

static void assert_boxes(Value alive, Value boxes, Value threshold)
{
    ASSERT(alive->type == TYPE_BOOL && boxes->type == TYPE_F32 && threshold->type == TYPE_F32);
    ASSERT(alive->shape.rank == 2 &&
           shape_equal(boxes->shape, shape_insert(alive->shape, 0, dim(BOX_FIELDS))));
}

Value t_survivors(Graph *g, Value alive, Value boxes, Value threshold, Value most)
{
    if (poisoned(g))
        return poison(g);
    assert_boxes(alive, boxes, threshold);
    return build(g, (Node){T_SURVIVORS, TYPE_BOOL, alive->shape, 4,
                           (Value[]){alive, boxes, threshold, most}});
}

Value t_merge(Graph *g, Value x, Value level, Dim limit)
{
    if (poisoned(g))
        return poison(g);
    ASSERT(x->type == TYPE_I64 && x->shape.rank == 2 && level->shape.rank == 0);
    return build(
        g, (Node){T_MERGE, x->type, x->shape, 2, (Value[]){x, level}, .attributes.extent = limit});
}

Value t_compact(Graph *g, Value mask, Value starts, Dim count)
{
    if (poisoned(g))
        return poison(g);
    ASSERT(mask->type == TYPE_BOOL && mask->shape.rank == 1 && starts->shape.rank == 1);
    return build(g, (Node){T_COMPACT, TYPE_I64, SHAPE(count), 2, (Value[]){mask, starts}});
}

Value t_suppress(Graph *g, Value alive, Value boxes, Value threshold, Dim block)
{
    if (poisoned(g))
        return poison(g);
    assert_boxes(alive, boxes, threshold);
    return build(g, (Node){T_SUPPRESS, TYPE_BOOL, alive->shape, 3,
                           (Value[]){alive, boxes, threshold}, .attributes.extent = block});
}
