/* Operators that sort, or that keep some elements and drop the others. */
#include "frontend/node.h"
#include "ir/tensor/repeat.h"
#include "ir/tensor/sort.h"

void lower_top_k(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    int last = x->shape.rank - 1, axis = onnx_axis(node, "axis", -1, x->shape.rank);
    if (onnx_failed(node) || (!node->in[1] && !onnx_require(node, "k")))
        return;
    Dim length = x->shape.dims[axis], count = dim(onnx_int(node, "k", 0));
    if (node->in[1]) {
        Dims counts = onnx_input_dims(node, 1, up_to(length), "K");
        if (!onnx_check_length(node, counts.count, 1, "K"))
            return;
        count = counts.items[0];
    }
    t_require_at_most(g, dim(0), count, "K");
    t_require_at_most(g, count, length, "K");
    Shape outer = shape_remove(x->shape, axis), shape = shape_insert(outer, last, count);
    Value rows = t_reshape(g, t_move_axis(g, x, axis, last), SHAPE(shape_count(outer), length));
    Value order = t_sort(g, rows, count, onnx_flag(node, "largest", true));
    node->out[0] =
        t_move_axis(g, t_reshape(g, t_gather_in_rows(g, rows, order), shape), last, axis);
    node->out[1] = t_move_axis(g, t_reshape(g, t_cast(g, order, TYPE_I64), shape), last, axis);
}

/* The position along one axis of the elements at these row-major offsets. */
static Value position_of(Graph *g, Value offsets, Shape shape, int axis)
{
    Value steps = t_div(g, offsets, t_dim(g, shape_count(shape_part(shape, axis + 1, shape.rank))));
    return axis ? t_binary(g, OP_REM, steps, t_dim(g, shape.dims[axis])) : steps;
}

void lower_non_zero(Graph *g, OnnxNode *node)
{
    Value x = node->in[0], rows[MAX_RANK];
    Value offsets = t_true_positions(g, flattened(g, t_cast(g, x, TYPE_BOOL)),
                                     "the number of nonzero elements");
    for (int axis = 0; axis < x->shape.rank; axis++)
        rows[axis] = t_insert_axis(g, position_of(g, offsets, x->shape, axis), 0);
    node->out[0] = x->shape.rank ? t_concat(g, rows, x->shape.rank, 0)
                                 : zeros_of(g, TYPE_I64, shape_insert(offsets->shape, 0, dim(0)));
}

/* Without an axis, these operators work on the flattened input. */
static int optional_axis(const OnnxNode *node, Value *x)
{
    if (!onnx_has(node, "axis"))
        *x = flattened(node->g, *x);
    return onnx_axis(node, "axis", 0, (*x)->shape.rank);
}

void lower_compress(Graph *g, OnnxNode *node)
{
    Value x = node->in[0], condition = t_cast(g, node->in[1], TYPE_BOOL);
    int axis = optional_axis(node, &x);
    if (!onnx_check_rank(node, condition, 1, 1, "the condition"))
        return;
    Dim length = dim_min(condition->shape.dims[0], x->shape.dims[axis]);
    condition = t_slice_axis(g, condition, 0, dim(0), length, 1);
    node->out[0] =
        t_gather(g, x, t_true_positions(g, condition, "the number of selected slices"), axis);
}

static Value sorted_order(Graph *g, Value vector)
{
    return flattened(g, t_sort(g, t_insert_axis(g, vector, 0), shape_count(vector->shape), false));
}

/* The lexicographic order of a matrix's rows: a stable sort by each column, from the last. */
static Value order_of_rows(Graph *g, Value rows)
{
    Dim width = rows->shape.dims[1];
    if (dim_is(width, 1))
        return sorted_order(g, flattened(g, rows));
    Repeat columns = repeat_begin(g, width);
    Graph *body = columns.body;
    Value order = repeat_carry(&columns, t_cast(g, t_iota(g, rows->shape.dims[0]), TYPE_I32));
    Value keys =
        t_pick(body, repeat_use(&columns, rows), 1, dim_offset(dim_sub(width, columns.trip), -1));
    order = t_gather(body, order, sorted_order(body, t_gather(body, keys, order, 0)), 0);
    repeat_end(&columns, &order, 1);
    return order;
}

/* Whether each row differs from the one before. As in numpy, a NaN equals a NaN. */
static Value begins_group(Graph *g, Value sorted)
{
    Value numbers = t_iota(g, sorted->shape.dims[0]), zero = t_dim(g, dim(0));
    Value earlier = t_binary(g, OP_MAX, t_sub(g, numbers, t_dim(g, dim(1))), zero);
    Value previous = t_gather(g, sorted, earlier, 0);
    Value differs = t_unary(g, OP_NOT, t_binary(g, OP_EQUAL, sorted, previous));
    if (type_is_float(sorted->type)) {
        Value has_number = t_binary(g, OP_OR, t_binary(g, OP_EQUAL, sorted, sorted),
                                    t_binary(g, OP_EQUAL, previous, previous));
        differs = t_binary(g, OP_AND, differs, has_number);
    }
    Value any = flattened(g, t_reduce(g, OP_MAX, differs, axis_range(1, 2)));
    return t_binary(g, OP_OR, any, t_binary(g, OP_EQUAL, numbers, zero));
}

/* y[order[i]] = values[i], where `order` is a permutation. */
static Value unsorted(Graph *g, Value values, Value order)
{
    Value zeros =
        t_broadcast(g, number_like(g, values, 0), SHAPE(shape_count(order->shape), dim(1)));
    return flattened(g, t_scatter(g, OP_SELECT, zeros, order, values, NULL));
}

void lower_unique(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    int axis = optional_axis(node, &x);
    if (onnx_failed(node))
        return;
    Dim length = x->shape.dims[axis];
    Value rows = t_reshape(g, t_move_axis(g, x, axis, 0),
                           SHAPE(length, shape_count(shape_remove(x->shape, axis))));
    if (onnx_failed(node))
        return;
    Value order = order_of_rows(g, rows), begins = begins_group(g, t_gather(g, rows, order, 0));
    Value starts = t_true_positions(g, begins, "the number of unique elements");
    Dim count = shape_count(starts->shape);

    Value bounds =
        t_concat(g, (Value[]){starts, t_dims(g, TYPE_I64, SHAPE(dim(1)), &length)}, 2, 0);
    Value sizes = t_sub(g, t_slice_axis(g, bounds, 0, dim(1), count, 1), starts);
    Value firsts = t_gather(g, order, starts, 0);
    Value groups = flattened(g, t_running_count(g, t_insert_axis(g, begins, 0)));
    groups = unsorted(g, t_sub(g, groups, number_like(g, groups, 1)), order);
    if (!onnx_flag(node, "sorted", true)) {
        Value as_met = sorted_order(g, firsts);
        firsts = t_gather(g, firsts, as_met, 0);
        sizes = t_gather(g, sizes, as_met, 0);
        groups = t_gather(g, unsorted(g, t_iota(g, count), as_met), groups, 0);
    }
    node->out[0] = t_gather(g, x, firsts, axis);
    node->out[1] = t_cast(g, firsts, TYPE_I64);
    node->out[2] = t_cast(g, groups, TYPE_I64);
    node->out[3] = sizes;
}

/* [rows, n, 4] in either of ONNX's forms, to the fields that t_survivors takes. */
static Value box_fields(Graph *g, Value boxes, bool is_centered)
{
    Value fields[BOX_FIELDS], sides[2];
    for (int axis = 0; axis < 2; axis++) {
        Value a = t_pick(g, boxes, 2, dim(axis)), b = t_pick(g, boxes, 2, dim(axis + 2));
        Value low = is_centered ? t_sub(g, a, scaled(g, b, 0.5)) : t_binary(g, OP_MIN, a, b);
        Value high = is_centered ? t_add(g, a, scaled(g, b, 0.5)) : t_binary(g, OP_MAX, a, b);
        fields[BOX_LOW + axis] = t_insert_axis(g, low, 0);
        fields[BOX_HIGH + axis] = t_insert_axis(g, high, 0);
        sides[axis] = t_sub(g, high, low);
    }
    fields[BOX_AREA] = t_insert_axis(g, t_mul(g, sides[0], sides[1]), 0);
    return t_concat(g, fields, BOX_FIELDS, 0);
}

/* An empty input counts as absent. */
static Value optional_scalar(const OnnxNode *node, int input, Type type, const char *what)
{
    Value v = node->in[input];
    if (!v || dim_is(shape_count(v->shape), 0))
        return NULL;
    return t_cast(node->g, onnx_input_scalar(node, input, what), type);
}

/* Sorts the boxes that pass the score's threshold in any row, and says which pass in each. */
static Value rank_candidates(const OnnxNode *node, Value scores, Value *passes)
{
    Graph *g = node->g;
    Dim length = scores->shape.dims[1];
    Value least = optional_scalar(node, 4, TYPE_F32, "score_threshold");
    if (!least) {
        *passes = t_broadcast(g, t_number(g, TYPE_BOOL, 1), scores->shape);
        return t_sort(g, scores, length, true);
    }
    Value is_above_least = t_binary(g, OP_LESS, least, scores);
    Value counts = t_reduce(g, OP_ADD, t_cast(g, is_above_least, TYPE_I32), axis_range(1, 2));
    Value most = t_binary(g, OP_MAX, t_reduce(g, OP_MAX, counts, axis_range(0, 1)),
                          number_like(g, counts, 0));
    Dim count =
        t_define(g, most, (Range){0, dim_range(length).max}, "the number of candidate boxes");
    *passes = t_binary(g, OP_LESS, t_cast(g, t_iota(g, count), TYPE_I32), counts);
    return t_sort(g, t_select(g, is_above_least, scores, least), count, true);
}

void lower_non_max_suppression(Graph *g, OnnxNode *node)
{
    Value boxes = t_cast(g, node->in[0], TYPE_F32), scores = t_cast(g, node->in[1], TYPE_F32);
    if (!onnx_check_rank(node, scores, 3, 3, "the scores") ||
        !onnx_check_shape(node, boxes, SHAPE(scores->shape.dims[0], scores->shape.dims[2], dim(4)),
                          "the boxes"))
        return;
    Dim batch = scores->shape.dims[0], classes = scores->shape.dims[1],
        length = scores->shape.dims[2];
    Value most = optional_scalar(node, 2, TYPE_I64, "max_output_boxes_per_class");
    Value threshold = optional_scalar(node, 3, TYPE_F32, "iou_threshold"), alive;
    scores = t_reshape(g, scores, SHAPE(dim_mul(batch, classes), length));
    if (onnx_failed(node))
        return;
    Value order = rank_candidates(node, scores, &alive);
    if (onnx_failed(node))
        return;

    Dim count = order->shape.dims[1];
    boxes = t_gather_in_rows(g, t_reshape(g, boxes, SHAPE(batch, length, dim(4))),
                             t_reshape(g, order, SHAPE(batch, dim_mul(classes, count))));
    boxes = t_reshape(g, boxes, shape_insert(order->shape, 2, dim(4)));
    boxes = box_fields(g, boxes, onnx_flag(node, "center_point_box", false));
    most = most ? t_binary(g, OP_MIN, most, t_dim(g, dim(DIM_LIMIT))) : t_dim(g, dim(0));
    most = t_cast(g, t_binary(g, OP_MAX, most, t_dim(g, dim(0))), TYPE_I32);
    alive = t_survivors(g, alive, boxes, threshold ? threshold : t_number(g, TYPE_F32, 0), most);

    Value kept = t_true_positions(g, flattened(g, alive), "the number of selected boxes");
    kept = t_insert_axis(g, kept, 1);
    Shape space = SHAPE(batch, classes, count);
    Value columns[] = {position_of(g, kept, space, 0), position_of(g, kept, space, 1),
                       t_cast(g, t_gather(g, flattened(g, order), kept, 0), TYPE_I64)};
    node->out[0] = t_concat(g, columns, COUNT_OF(columns), 1);
}
