/* Sequences and optionals. */
#include "frontend/nest.h"

enum { MAX_LIST_LENGTH = 4096 };

static Item input_sequence(const OnnxNode *node, int input)
{
    Item item = node->source->in[input];
    if (!item_is_sequence(item))
        t_fail(node->g, "input %d must be a sequence, but is %s", input, item_noun(item));
    return onnx_failed(node) ? (Item){ITEM_LIST} : item;
}

/* A position in a sequence, from -length to `last`. An absent one is `last`. */
static Dim input_position(const OnnxNode *node, int input, Dim length, Dim last)
{
    Graph *g = node->g;
    Dim position = last;
    if (check_tensor_input(node, input) && node->in[input]) {
        position = t_define(g, onnx_input_specialized(node, input), ANY_OFFSET, "the position");
        position = dim_madd(dim_test_less(position, dim(0)), length, position);
    }
    t_require_at_most(g, dim(0), position, "the position in the sequence");
    t_require_at_most(g, position, last, "the position in the sequence");
    return dim_max(dim_min(position, last), dim(0));
}

void lower_sequence_construct(Graph *g, OnnxNode *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i]->type != node->in[0]->type)
            t_fail(g, "the tensors of a sequence must have one type");
    node->source->out[0] = item_of(g->arena, ITEM_LIST, node->in, node->input_count);
}

void lower_sequence_length(Graph *g, OnnxNode *node)
{
    node->out[0] = t_dim(g, sequence_length(input_sequence(node, 0)));
}

void lower_sequence_at(Graph *g, OnnxNode *node)
{
    Item sequence = input_sequence(node, 0);
    Dim length = sequence_length(sequence);
    node->out[0] =
        sequence_at(g, sequence, input_position(node, 1, length, dim_offset(length, -1)));
}

void lower_sequence_insert(Graph *g, OnnxNode *node)
{
    Item sequence = input_sequence(node, 0);
    Dim length = sequence_length(sequence);
    if (!check_tensor_input(node, 1) || !check_tensor_input(node, 2))
        return;
    Dim position = node->in[2] ? input_position(node, 2, length, length) : length;
    node->source->out[0] = sequence_splice(g, sequence, position, 0, node->in[1]);
}

void lower_sequence_erase(Graph *g, OnnxNode *node)
{
    Item sequence = input_sequence(node, 0);
    Dim length = sequence_length(sequence);
    Dim position = input_position(node, 1, length, dim_offset(length, -1));
    node->source->out[0] = sequence_splice(g, sequence, position, 1, NULL);
}

/* Chunks of one size, and a smaller one for what is left, where their number is not known. */
static Item pack_chunks(Graph *g, Value x, int axis, Dim size, bool keeps_axis)
{
    Dim length = x->shape.dims[axis], whole = dim_div(length, size), rest = dim_mod(length, size);
    Value chunks = t_slice_axis(g, x, axis, dim(0), dim_mul(whole, size), 1);
    chunks = t_reshape(g, chunks, shape_insert(shape_with(x->shape, axis, size), axis, whole));
    Value pieces[] = {t_move_axis(g, chunks, axis, 0), NULL}, rows[2];
    pieces[1] = t_slice_axis(g, x, axis, dim_mul(whole, size), rest, 1);
    Dim sizes[] = {size, rest}, counts[] = {whole, dim_min(rest, dim(1))};
    for (int i = 0; i < 2; i++) {
        Shape shape =
            keeps_axis ? shape_with(x->shape, axis, sizes[i]) : shape_remove(x->shape, axis);
        pieces[i] = flattened(g, pieces[i]);
        rows[i] = t_broadcast(g, t_dims(g, TYPE_I64, SHAPE(dim(1), dim(shape.rank)), shape.dims),
                              SHAPE(counts[i], dim(shape.rank)));
    }
    Value parts[] = {t_concat(g, pieces, 2, 0), NULL};
    parts[PACKED_SHAPES] = t_concat(g, rows, 2, 0);
    return item_of(g->arena, ITEM_PACKED, parts, 2);
}

static Item split_into(Graph *g, Value x, int axis, Dims sizes, bool keeps_axis)
{
    Item list = {ITEM_LIST};
    Dim start = dim(0);
    for (int i = 0; i < sizes.count && !failed(g->diagnostic); i++) {
        LIST_PUSH(g->arena, &list.parts,
                  keeps_axis ? t_slice_axis(g, x, axis, start, sizes.items[i], 1)
                             : t_pick(g, x, axis, start));
        start = dim_add(start, sizes.items[i]);
    }
    return list;
}

/* `count` parts of one size. Their table repeats one row, so each part's shape is known. */
static Item pack_equal_parts(Graph *g, Value x, int axis, Dim count, Dim size)
{
    Shape shape = shape_with(x->shape, axis, size);
    t_require_equal(g, x->shape.dims[axis], dim_mul(count, size),
                    "the extent of the axis and the total of its parts");
    Value parts[] = {t_move_axis(g, t_reshape(g, x, shape_insert(shape, axis, count)), axis, 0),
                     NULL};
    parts[PACKED_ELEMENTS] = flattened(g, parts[0]);
    parts[PACKED_SHAPES] =
        t_broadcast(g, t_dims(g, TYPE_I64, SHAPE(dim(1), dim(shape.rank)), shape.dims),
                    SHAPE(count, dim(shape.rank)));
    return item_of(g->arena, ITEM_PACKED, parts, 2);
}

/*
 * Parts of any sizes, where their number is not known. Part p begins at starts[p] along the axis,
 * and its elements lie together, after all those of the earlier parts. So the rows of x, one for
 * each position before the axis and along it, are scattered to their places.
 */
static Item pack_parts(Graph *g, Value x, int axis, Value sizes)
{
    Dim count = sizes->shape.dims[0], length = x->shape.dims[axis];
    Dim outer = shape_count(shape_part(x->shape, 0, axis));
    Scalar uniform;
    if (t_as_scalar(sizes, &uniform) && uniform.integer >= 0 && uniform.integer < DIM_LIMIT)
        return pack_equal_parts(g, x, axis, count, dim(uniform.integer));
    Value is_misfit =
        t_binary(g, OP_OR, is_below(g, sizes, 0), t_binary(g, OP_LESS, t_dim(g, length), sizes));
    t_define(g, t_reduce(g, OP_ADD, t_cast(g, is_misfit, TYPE_I64), 1), (Range){0, 0},
             "the number of entries of 'split' that are negative or too large");
    Dim total = t_define(g, t_reduce(g, OP_ADD, sizes, 1), up_to(length), "the total of 'split'");
    t_require_equal(g, length, total, "the extent of the axis and the total of its parts");

    Value parts[] = {flattened(g, x), NULL};
    if (!dim_is(outer, 1)) {
        Value ends = t_cumulate(g, OP_ADD, sizes, 0), along = t_iota(g, length);
        /* The part of each position is the number of parts that end at or before it. */
        Value marks =
            t_scatter(g, OP_ADD, zeros_of(g, TYPE_I64, SHAPE(dim_offset(length, 1), dim(1))), ends,
                      t_broadcast(g, t_dim(g, dim(1)), SHAPE(count, dim(1))), NULL);
        Value part =
            t_slice_axis(g, t_cumulate(g, OP_ADD, flattened(g, marks), 0), 0, dim(0), length, 1);
        Value size = t_gather(g, sizes, part, 0),
              start = t_sub(g, t_gather(g, ends, part, 0), size);
        Value places = t_add(g, t_mul(g, start, t_dim(g, dim_offset(outer, -1))), along);
        places = t_add(g, places, t_mul(g, positions_along(g, SHAPE(outer, length), 0), size));
        Shape rows = SHAPE(dim_mul(outer, length),
                           shape_count(shape_part(x->shape, axis + 1, x->shape.rank)));
        parts[0] = flattened(g, t_scatter(g, OP_SELECT, zeros_of(g, x->type, rows),
                                          flattened(g, places), t_reshape(g, x, rows), NULL));
    }
    Value whole = t_dims(g, TYPE_I64, SHAPE(dim(1), dim(x->shape.rank)), x->shape.dims);
    Value is_axis = t_binary(g, OP_EQUAL, t_iota(g, dim(x->shape.rank)), t_dim(g, dim(axis)));
    parts[PACKED_SHAPES] = t_select(g, is_axis, t_insert_axis(g, sizes, 1), whole);
    return item_of(g->arena, ITEM_PACKED, parts, 2);
}

void lower_split_to_sequence(Graph *g, OnnxNode *node)
{
    Value x = node->in[0], split = node->in[1];
    int axis = onnx_axis(node, "axis", 0, x->shape.rank);
    bool keeps_axis = split || onnx_flag(node, "keepdims", true);
    Dim size = dim(1);
    Dims sizes = {0};
    if (split && split->shape.rank == 1 && !onnx_failed(node) && !onnx_input_is_known(node, 1) &&
        constant_count(split->shape) > MAX_DIMS_ELEMENTS) {
        node->source->out[0] = pack_parts(g, x, axis, t_cast(g, split, TYPE_I64));
        return;
    }
    if (split && split->shape.rank > 0)
        sizes = onnx_input_dims(node, 1, ANY_EXTENT, "split");
    else if (split)
        size = t_define(g, onnx_input_specialized(node, 1), (Range){1, DIM_LIMIT}, "'split'");
    if (onnx_failed(node))
        return;
    Dim length = x->shape.dims[axis], count = dim_ceil_div(length, size);
    if (sizes.items) {
        require_partition(g, length, sizes);
    } else if (dim_is_constant(count) && count.constant <= MAX_LIST_LENGTH) {
        Dim *even = ARENA_ARRAY(g->arena, Dim, count.constant + 1);
        for (int i = 0; i < count.constant; i++)
            even[i] = dim_min(size, dim_sub(length, dim_scale(size, i)));
        sizes = (Dims){(int)count.constant, even};
    }
    node->source->out[0] = sizes.items ? split_into(g, x, axis, sizes, keeps_axis)
                                       : pack_chunks(g, x, axis, size, keeps_axis);
}

static Value concat_list(Graph *g, const OnnxNode *node, Values list, bool is_new)
{
    if (!list.count)
        return t_fail(g, "the sequence is empty");
    int axis = onnx_axis(node, "axis", 0, list.items[0]->shape.rank + is_new);
    Value *parts = ARENA_COPY(g->arena, Value, list.items, list.count);
    for (int i = 0; is_new && i < list.count; i++)
        parts[i] = t_insert_axis(g, parts[i], axis);
    return t_concat(g, parts, list.count, axis);
}

/* The elements' shapes must agree on every axis from `first` on. */
static void require_alike(Graph *g, Value shapes, int first)
{
    shapes = t_slice_axis(g, shapes, 1, dim(first), dim_offset(shapes->shape.dims[1], -first), 1);
    Value is_alike = t_binary(g, OP_EQUAL, shapes, t_pick(g, shapes, 0, dim(0)));
    Value unlike = t_cast(g, t_unary(g, OP_NOT, is_alike), TYPE_I64);
    t_define(g, t_reduce(g, OP_ADD, unlike, axis_range(0, 2)), (Range){0, 0},
             "the number of extents that differ from those of the first element");
}

typedef struct Joining {
    Item sequence;
    int axis;
} Joining;

static void join_element(const Iteration *iteration, Trip *trip)
{
    const Joining *joining = iteration->context;
    Graph *g = trip->scope->g;
    Value parts[] = {trip->carried[0].parts.items[0], NULL};
    parts[1] = sequence_at(g, scope_capture_item(trip->scope, joining->sequence), trip->number);
    trip->results[0] = item_of_tensor(g, t_concat(g, parts, 2, joining->axis));
}

static Value concat_packed(Graph *g, const OnnxNode *node, Item sequence, bool is_new)
{
    Value elements = sequence.parts.items[PACKED_ELEMENTS],
          shapes = sequence.parts.items[PACKED_SHAPES];
    Dim length = sequence_length(sequence);
    t_require_at_most(g, dim(1), length, "the length of the sequence");
    int axis = onnx_axis(node, "axis", 0, (int)shapes->shape.dims[1].constant + is_new);
    Shape shape = sequence_shape_at(g, sequence, dim(0));
    if (onnx_failed(node))
        return elements;
    if (is_new || axis == 0)
        require_alike(g, shapes, !is_new);
    if (is_new)
        return t_move_axis(g, t_reshape(g, elements, shape_insert(shape, 0, length)), 0, axis);
    if (axis == 0) {
        Value total = t_reduce(g, OP_ADD, t_pick(g, shapes, 1, dim(0)), axis_range(0, 1));
        Range range = {0, dim_range(dim_min(elements->shape.dims[0], dim(DIM_LIMIT))).max};
        return t_reshape(g, elements,
                         shape_with(shape, 0, t_define(g, total, range, "the length")));
    }
    Item none = item_of_tensor(g, zeros_of(g, elements->type, shape_with(shape, axis, dim(0))));
    Item joined = none;
    Joining joining = {sequence, axis};
    Iteration iteration = {.scope = node->source->scope,
                           .trips = length,
                           .initial = &none,
                           .carried_count = 1,
                           .lower_trip = join_element,
                           .context = &joining};
    iterate(&iteration, &joined);
    return joined.parts.items[0];
}

void lower_concat_from_sequence(Graph *g, OnnxNode *node)
{
    Item sequence = input_sequence(node, 0);
    bool is_new = onnx_flag(node, "new_axis", false);
    if (onnx_require(node, "axis"))
        node->out[0] = sequence.kind == ITEM_LIST ? concat_list(g, node, sequence.parts, is_new)
                                                  : concat_packed(g, node, sequence, is_new);
}

static void map_elements(const Iteration *iteration, Trip *trip)
{
    const OnnxNode *node = iteration->context;
    Graph *g = trip->scope->g;
    Item *in = ARENA_ARRAY(g->arena, Item, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        in[i] = scope_capture_item(trip->scope, node->source->in[i]);
        if (item_is_sequence(in[i]))
            in[i] = item_of_tensor(g, sequence_at(g, in[i], trip->number));
    }
    lower_subgraph(node, "body", trip->scope, (Items){in, node->input_count},
                   (Items){trip->results, node->output_count});
    for (int i = 0; i < node->output_count && !onnx_failed(node); i++) {
        Value element = item_as_tensor(trip->results[i]);
        if (!element)
            t_fail(g, "the body must give tensors, but gives %s", item_noun(trip->results[i]));
        else
            trip->results[i] =
                sequence_splice(g, trip->carried[i], sequence_length(trip->carried[i]), 0, element);
    }
}

void lower_sequence_map(Graph *g, OnnxNode *node)
{
    Dim length = sequence_length(input_sequence(node, 0));
    for (int i = 1; i < node->input_count; i++)
        if (item_is_sequence(node->source->in[i]))
            length = t_require_equal(g, length, sequence_length(node->source->in[i]),
                                     "the lengths of the sequences");
    Item *empty = ARENA_ARRAY(g->arena, Item, node->output_count + 1);
    for (int i = 0; i < node->output_count; i++)
        empty[i].kind = ITEM_LIST;
    Iteration iteration = {.scope = node->source->scope,
                           .trips = length,
                           .initial = empty,
                           .carried_count = node->output_count,
                           .lower_trip = map_elements,
                           .context = node};
    iterate(&iteration, node->source->out);
}

/* An optional that is known to hold something is that thing, so Optional is Identity too. */
void lower_pass_on(Graph *g, OnnxNode *node)
{
    (void)g;
    node->source->out[0] = node->source->in[0];
}

void lower_optional_has_element(Graph *g, OnnxNode *node)
{
    Item item = node->source->in[0];
    node->out[0] =
        item.is_present ? item.is_present : t_number(g, TYPE_BOOL, item.kind != ITEM_NONE);
}

void lower_optional_get_element(Graph *g, OnnxNode *node)
{
    Item item = node->source->in[0];
    if (item.kind == ITEM_NONE)
        t_fail(g, "the optional is empty");
    if (item.is_present)
        t_require_at_most(g, dim(1), define_truth(g, item.is_present),
                          "the number of elements in the optional");
    item.is_present = NULL;
    node->source->out[0] = item;
}
