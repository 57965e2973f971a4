#include "frontend/item.h"

#include "frontend/formulas.h"
#include "support/integers.h"

#include <string.h>

Item item_of(Arena *arena, ItemKind kind, const Value *parts, int count)
{
    Item item = {kind};
    for (int i = 0; i < count; i++)
        LIST_PUSH(arena, &item.parts, parts[i]);
    return item;
}

Item item_of_tensor(Graph *g, Value tensor)
{
    return item_of(g->arena, tensor ? ITEM_TENSOR : ITEM_NONE, &tensor, tensor != NULL);
}

Value item_as_tensor(Item item)
{
    return item.kind == ITEM_TENSOR && !item.is_present && !item.forms ? item.parts.items[0] : NULL;
}

bool item_is_sequence(Item item)
{
    return item.kind == ITEM_LIST || item.kind == ITEM_PACKED;
}

const char *item_noun(Item item)
{
    if (item.is_present || item.kind == ITEM_NONE)
        return "an optional";
    if (item.kind == ITEM_MAP || item.kind == ITEM_ZIPPED)
        return item.kind == ITEM_MAP ? "a map" : "the maps of a ZipMap";
    return item.kind == ITEM_TENSOR ? "a tensor" : "a sequence";
}

void item_flatten(Arena *arena, Item item, Values *values)
{
    for (int i = 0; i < item.parts.count; i++)
        LIST_PUSH(arena, values, item.parts.items[i]);
    if (item.is_present)
        LIST_PUSH(arena, values, item.is_present);
}

Item item_like(Arena *arena, Item form, const Value **cursor)
{
    Item item = form;
    item.parts = item_of(arena, form.kind, *cursor, form.parts.count).parts;
    *cursor += form.parts.count;
    if (form.is_present)
        item.is_present = *(*cursor)++;
    return item;
}

/* The highest rank among the elements of a sequence; 0 for an empty list. */
static int element_rank(Item sequence)
{
    if (sequence.kind == ITEM_PACKED)
        return (int)sequence.parts.items[PACKED_SHAPES]->shape.dims[1].constant;
    int rank = 0;
    for (int i = 0; i < sequence.parts.count; i++)
        rank = (int)larger(rank, sequence.parts.items[i]->shape.rank);
    return rank;
}

static bool has_mixed_ranks(Item sequence)
{
    for (int i = 0; sequence.kind == ITEM_LIST && i < sequence.parts.count; i++)
        if (sequence.parts.items[i]->shape.rank != sequence.parts.items[0]->shape.rank)
            return true;
    return sequence.has_mixed_ranks;
}

static bool same_labels(const Labels *a, const Labels *b)
{
    return a->type == b->type && a->count == b->count &&
           memcmp(a->items, b->items, (size_t)a->count * sizeof *a->items) == 0;
}

static bool parts_match(Item a, Item b)
{
    bool match = a.kind == b.kind && a.parts.count == b.parts.count;
    for (int i = 0; match && i < a.parts.count; i++)
        match = a.parts.items[i]->type == b.parts.items[i]->type &&
                a.parts.items[i]->shape.rank == b.parts.items[i]->shape.rank;
    if (match && a.kind == ITEM_PACKED)
        return element_rank(a) == element_rank(b) && a.has_mixed_ranks == b.has_mixed_ranks;
    return match && (a.kind != ITEM_ZIPPED || same_labels(a.labels, b.labels));
}

bool items_match(Item a, Item b)
{
    return parts_match(a, b) && !a.is_present == !b.is_present && a.extents == b.extents;
}

static Value shape_row(Graph *g, Value x, int width)
{
    Shape row = x->shape;
    while (row.rank < width)
        shape_push(&row, dim(NO_AXIS));
    return t_dims(g, TYPE_I64, SHAPE(dim(1), dim(width)), row.dims);
}

/* The same packed sequence, with room in its table for shapes of this rank too. */
static Item with_mixed_ranks(Graph *g, Item packed, int rank)
{
    Shape none = SHAPE(dim(0), dim(0));
    Shape after = shape_with(none, 1, dim(larger(rank - element_rank(packed), 0)));
    packed.parts = item_of(g->arena, ITEM_PACKED, packed.parts.items, 2).parts;
    packed.parts.items[PACKED_SHAPES] =
        t_pad(g, packed.parts.items[PACKED_SHAPES], none, after, t_dim(g, dim(NO_AXIS)));
    packed.has_mixed_ranks = true;
    packed.extents = NULL;
    return packed;
}

Item sequence_pack(Graph *g, Item sequence, Type type, int rank)
{
    if (sequence.kind == ITEM_PACKED)
        return sequence;
    rank = sequence.parts.count ? element_rank(sequence) : rank;
    Values elements = {0}, shapes = {0};
    LIST_PUSH(g->arena, &elements, zeros_of(g, type, SHAPE(dim(0))));
    LIST_PUSH(g->arena, &shapes, zeros_of(g, TYPE_I64, SHAPE(dim(0), dim(rank))));
    for (int i = 0; i < sequence.parts.count; i++) {
        LIST_PUSH(g->arena, &elements, flattened(g, sequence.parts.items[i]));
        LIST_PUSH(g->arena, &shapes, shape_row(g, sequence.parts.items[i], rank));
    }
    Value parts[] = {t_concat(g, elements.items, elements.count, 0), NULL};
    parts[PACKED_SHAPES] = t_concat(g, shapes.items, shapes.count, 0);
    Item packed = item_of(g->arena, ITEM_PACKED, parts, 2);
    packed.is_present = sequence.is_present;
    packed.has_mixed_ranks = has_mixed_ranks(sequence);
    return packed;
}

/* A placeholder for the contents of an empty optional. */
static Item blank_like(Graph *g, Item form)
{
    Item blank = form;
    blank.parts = (Values){0};
    blank.is_present = t_number(g, TYPE_BOOL, false);
    for (int i = 0; i < form.parts.count; i++) {
        Shape shape = form.parts.items[i]->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = dim_is_constant(shape.dims[axis]) ? shape.dims[axis] : dim(0);
        LIST_PUSH(g->arena, &blank.parts, zeros_of(g, form.parts.items[i]->type, shape));
    }
    return blank;
}

Item item_widen(Graph *g, Item item, Item other)
{
    if (item.kind == ITEM_NONE)
        return other.kind == ITEM_NONE ? item : blank_like(g, other);
    if (!item.is_present && (other.kind == ITEM_NONE || other.is_present))
        item.is_present = t_number(g, TYPE_BOOL, true);
    if (item.extents != other.extents)
        item.extents = NULL;
    if (!item_is_sequence(item) || !item_is_sequence(other) || parts_match(item, other))
        return item;
    Item sample = item.parts.count ? item : other;
    item = sequence_pack(g, item, sample.parts.items[0]->type, element_rank(sample));
    bool mixes = has_mixed_ranks(item) || has_mixed_ranks(other);
    return mixes ? with_mixed_ranks(g, item, element_rank(other)) : item;
}

Dim sequence_length(Item sequence)
{
    return sequence.kind == ITEM_LIST ? dim(sequence.parts.count)
                                      : sequence.parts.items[PACKED_SHAPES]->shape.dims[0];
}

static Dim packed_size(Graph *g, Item packed, Value size)
{
    return t_define(g, size, up_to(packed.parts.items[PACKED_ELEMENTS]->shape.dims[0]),
                    "the size of an element of a sequence");
}

Value sequence_elements_before(Graph *g, Item packed, Dim position)
{
    Value before = t_slice_axis(g, packed.parts.items[PACKED_SHAPES], 0, dim(0), position, 1);
    if (packed.has_mixed_ranks)
        before = t_unary(g, OP_ABS, before); /* NO_AXIS then counts as 1. */
    return t_reduce(g, OP_ADD, t_reduce(g, OP_MUL, before, axis_range(1, 2)), axis_range(0, 1));
}

/* The offset of an element in a packed sequence's data. */
static Dim packed_start(Graph *g, Item packed, Dim position)
{
    if (dim_equal(position, sequence_length(packed)))
        return packed.parts.items[PACKED_ELEMENTS]->shape.dims[0];
    return packed_size(g, packed, sequence_elements_before(g, packed, position));
}

Shape sequence_shape_at(Graph *g, Item packed, Dim position)
{
    Value row = t_pick(g, packed.parts.items[PACKED_SHAPES], 0, position);
    Shape shape = {0};
    if (packed.has_mixed_ranks)
        t_fail(g,
               "a sequence whose length or positions are known only at run time must hold tensors "
               "of one rank; if it is an input without a declared shape, give one with --shape");
    for (int axis = 0; axis < element_rank(packed) && !failed(g->diagnostic); axis++) {
        Value extent = t_pick(g, row, 0, dim(axis));
        int64_t fixed = packed.extents ? packed.extents->dims[axis].constant : NO_AXIS;
        if (fixed != NO_AXIS)
            t_define(g, extent, (Range){fixed, fixed}, "an extent of a tensor of the sequence");
        shape_push(&shape, fixed != NO_AXIS ? dim(fixed) : packed_size(g, packed, extent));
    }
    return shape;
}

static bool has_one_shape(Values list)
{
    for (int i = 1; i < list.count; i++)
        if (!shape_equal(list.items[i]->shape, list.items[0]->shape))
            return false;
    return true;
}

Value sequence_at(Graph *g, Item sequence, Dim position)
{
    Values parts = sequence.parts;
    if (failed(g->diagnostic) || !parts.count)
        return t_fail(g, "the sequence is empty");
    if (sequence.kind == ITEM_LIST && dim_is_constant(position))
        return parts.items[position.constant];
    if (sequence.kind == ITEM_LIST && has_one_shape(parts)) {
        Value *rows = ARENA_ARRAY(g->arena, Value, parts.count);
        for (int i = 0; i < parts.count; i++)
            rows[i] = t_insert_axis(g, parts.items[i], 0);
        return t_pick(g, t_concat(g, rows, parts.count, 0), 0, position);
    }
    sequence = sequence_pack(g, sequence, parts.items[0]->type, element_rank(sequence));
    if (failed(g->diagnostic))
        return sequence.parts.items[0];
    Shape shape = sequence_shape_at(g, sequence, position);
    Dim start = packed_start(g, sequence, position);
    Value elements = sequence.parts.items[PACKED_ELEMENTS];
    return t_reshape(g, t_slice_axis(g, elements, 0, start, shape_count(shape), 1), shape);
}

/* Along the first axis: x up to `begin`, then `middle` unless it is NULL, then x from `end`. */
static Value splice(Graph *g, Value x, Dim begin, Dim end, Value middle)
{
    Value head = t_slice_axis(g, x, 0, dim(0), begin, 1);
    Value tail = t_slice_axis(g, x, 0, end, dim_max(dim_sub(x->shape.dims[0], end), dim(0)), 1);
    return t_concat(g, (Value[]){head, middle ? middle : tail, tail}, middle ? 3 : 2, 0);
}

Item sequence_splice(Graph *g, Item sequence, Dim position, int removed, Value added)
{
    Values old = sequence.parts;
    if (!old.count)
        return item_of(g->arena, ITEM_LIST, &added, added != NULL);
    if (added && added->type != old.items[0]->type)
        t_fail(g, "the sequence holds %s, but the tensor is %s", type_name(old.items[0]->type),
               type_name(added->type));
    if (sequence.kind == ITEM_LIST && dim_is_constant(position) && !failed(g->diagnostic)) {
        Item list = item_of(g->arena, ITEM_LIST, old.items, (int)position.constant);
        if (added)
            LIST_PUSH(g->arena, &list.parts, added);
        for (int64_t i = position.constant + removed; i < old.count; i++)
            LIST_PUSH(g->arena, &list.parts, old.items[i]);
        return list;
    }
    sequence = sequence_pack(g, sequence, old.items[0]->type, 0);
    if (added && added->shape.rank != element_rank(sequence) && !failed(g->diagnostic))
        sequence = with_mixed_ranks(g, sequence, added->shape.rank);
    if (failed(g->diagnostic))
        return (Item){ITEM_LIST};
    Dim after = dim_offset(position, removed), begin = packed_start(g, sequence, position);
    Dim end = removed ? packed_start(g, sequence, after) : begin;
    Value parts[] = {splice(g, sequence.parts.items[PACKED_ELEMENTS], begin, end,
                            added ? flattened(g, added) : NULL),
                     NULL};
    parts[PACKED_SHAPES] = splice(g, sequence.parts.items[PACKED_SHAPES], position, after,
                                  added ? shape_row(g, added, element_rank(sequence)) : NULL);
    Item spliced = item_of(g->arena, ITEM_PACKED, parts, 2);
    spliced.has_mixed_ranks = sequence.has_mixed_ranks;
    spliced.extents = added ? NULL : sequence.extents;
    return failed(g->diagnostic) ? (Item){ITEM_LIST} : spliced;
}
