/* The operators that take a map, and ZipMap, which gives a sequence of them. */
#include "frontend/importer.h"
#include "frontend/ops/ml/lookup.h"
#include "frontend/ops/ml/scores.h"
#include "ir/tensor/sort.h"

/* Only the hosts make dictionaries. The model gives the matrix, and its port has the labels. */
void lower_zip_map(Graph *g, OnnxNode *node)
{
    if (!check_tensor_input(node, 0))
        return;
    Value x = node->in[0], keys = class_labels(node, "classlabels_int64s");
    if (!onnx_check_rank(node, x, 1, 2, "the input") || !onnx_check_float(node, x, "the input"))
        return;
    x = t_with_rank(g, x, 2);
    Dim count = keys->shape.dims[0];
    t_require_equal(g, x->shape.dims[1], count, "the numbers of columns and of labels");
    x = t_slice_axis(g, t_cast(g, x, TYPE_F32), 1, dim(0), count, 1);

    Arena *lasting = g->diagnostic->arena;
    int64_t *items = ARENA_ARRAY(lasting, int64_t, count.constant);
    for (int64_t i = 0; i < count.constant; i++)
        items[i] = scalar_load(keys->type, keys->attributes.elements, i).integer;
    Item zipped = item_of(g->arena, ITEM_ZIPPED, &x, 1);
    zipped.labels =
        ARENA_COPY(lasting, Labels, (&(Labels){keys->type, (int)count.constant, items}), 1);
    node->source->out[0] = zipped;
}

/* The parts of the first input; NULL after a failure. */
static const Value *input_map(const OnnxNode *node)
{
    Item item = node->source->in[0];
    if (item.kind != ITEM_MAP || item.is_present)
        t_fail(node->g, "its input must be a map, but is %s", item_noun(item));
    return onnx_failed(node) ? NULL : item.parts.items;
}

/* A vector of `count` elements: the values at their positions, and `fill` elsewhere. A value whose
 * position is `count` is dropped. */
static Value spread(Graph *g, Value values, Value positions, Dim count, Value fill)
{
    Value blank = t_broadcast(g, fill, SHAPE(dim_offset(count, 1), dim(1)));
    Value filled = t_scatter(g, OP_SELECT, blank, t_cast(g, positions, TYPE_I64), values, NULL);
    return t_slice_axis(g, flattened(g, filled), 0, dim(0), count, 1);
}

void lower_dict_vectorizer(Graph *g, OnnxNode *node)
{
    Value vocabulary = onnx_string_vector(node, "string_vocabulary");
    Integers integers = onnx_ints(node, "int64_vocabulary");
    if (!vocabulary || integers.count)
        vocabulary = vector_of_integers(g, integers);
    const Value *map = input_map(node);
    if (!map)
        return;
    Value positions = key_positions(g, vocabulary, map[MAP_KEYS]);
    Value row = spread(g, map[MAP_VALUES], positions, vocabulary->shape.dims[0],
                       number_like(g, map[MAP_VALUES], 0));
    /* A word that the vocabulary repeats has been put only in its last column. */
    row = t_gather(g, row, key_positions(g, vocabulary, vocabulary), 0);
    node->out[0] = t_insert_axis(g, row, 0);
}

void lower_cast_map(Graph *g, OnnxNode *node)
{
    enum { DENSE, SPARSE };
    static const char *const forms[] = {"DENSE", "SPARSE", NULL};
    static const char *const names[] = {"TO_FLOAT", "TO_STRING", "TO_INT64", NULL};
    static const Type types[] = {TYPE_F32, TYPE_STRING, TYPE_I64};
    Type type = types[onnx_choice(node, "cast_to", names)];
    int form = onnx_choice(node, "map_form", forms);
    int64_t count = onnx_int(node, "max_map", 1);
    if (form == SPARSE && (count < 1 || count >= DIM_LIMIT))
        t_fail(g, "the attribute 'max_map' must be a positive size");
    const Value *map = input_map(node);
    if (!map)
        return;
    Value values = t_cast(g, map[MAP_VALUES], type), keys = t_cast(g, map[MAP_KEYS], TYPE_I64);
    if (onnx_failed(node))
        return;
    if (form == DENSE) {
        Value order = t_sort(g, t_insert_axis(g, keys, 0), keys->shape.dims[0], false);
        node->out[0] = t_gather(g, values, order, 0);
        return;
    }
    /* As in ONNX Runtime, a key past the end is dropped, and this text fills gaps among strings. */
    Value fill = type == TYPE_STRING ? onnx_string_constant(node, "0.f") : t_number(g, type, 0);
    Value positions = t_binary(g, OP_MIN, keys, t_dim(g, dim(count)));
    positions = checked_from_front(g, positions, dim(count + 1));
    node->out[0] = t_insert_axis(g, spread(g, values, positions, dim(count), fill), 0);
}
