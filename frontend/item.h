/*
 * What a name in a model can stand for: a tensor, a sequence, a map, or an optional one of those.
 * Tensor IR has only tensors, so an item is a few of those.
 */
#pragma once

#include "ir/tensor/tensor.h"

typedef enum ItemKind {
    ITEM_NONE,   /* An absent input, or an optional that is known to be empty. No parts. */
    ITEM_TENSOR, /* One part. */
    ITEM_LIST,   /* A sequence whose length is known, with a part for each element. */
    ITEM_PACKED, /* Other sequences: the elements end to end, and shapes as i64 [length, rank]. */
    ITEM_MAP,    /* Its values and its keys, as two vectors. */
    ITEM_ZIPPED, /* The sequence of maps from a ZipMap: a matrix, with `labels` for its columns. */
} ItemKind;

enum { PACKED_ELEMENTS, PACKED_SHAPES };
enum { MAP_VALUES, MAP_KEYS };

typedef struct Forms Forms;

typedef struct Item {
    ItemKind kind;
    Values parts;
    Value is_present; /* A bool scalar, if this is an optional that may turn out to be empty. */
    const Labels *labels;
    const Forms *forms; /* If this is a tensor whose rank depends on the run; see ranks.h. */

    /* Of a packed sequence. With mixed ranks, a shorter shape is padded with NO_AXIS, and no tensor
     * can be taken out. */
    bool has_mixed_ranks;
    const Shape *extents; /* NULL, or those that all of its tensors have; NO_AXIS where they vary */
} Item;

Item item_of(Arena *arena, ItemKind kind, const Value *parts, int count);
Item item_of_tensor(Graph *g, Value tensor);
/* NULL for a sequence, an optional, or an open rank. */
Value item_as_tensor(Item item);
bool item_is_sequence(Item item);
/* "a sequence", say. */
const char *item_noun(Item item);

/* Appends the item's values, `is_present` among them. */
void item_flatten(Arena *arena, Item item, Values *values);
/* An item of the same form, from the values at `*cursor`, which moves past them. */
Item item_like(Arena *arena, Item form, const Value **cursor);
/* Whether they flatten to values of the same types and ranks. */
bool items_match(Item a, Item b);
/* Converts an item of g to the form that it can share with `other`, which may be of another
 * graph. */
Item item_widen(Graph *g, Item item, Item other);

/* Sequences. The caller vouches for each position. */

Dim sequence_length(Item sequence);
/* A list as a packed sequence. The type and the rank serve if it is empty. */
Item sequence_pack(Graph *g, Item sequence, Type type, int rank);
Value sequence_at(Graph *g, Item sequence, Dim position);
/* Without `removed` (0 or 1) elements at the position, and with `added` there unless it is NULL. */
Item sequence_splice(Graph *g, Item sequence, Dim position, int removed, Value added);
/* How many elements the tensors before the position hold, in a packed sequence. */
Value sequence_elements_before(Graph *g, Item packed, Dim position);
/* The extents of an element of a packed sequence. */
Shape sequence_shape_at(Graph *g, Item packed, Dim position);
