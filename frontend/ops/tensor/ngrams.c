/* TfIdfVectorizer. Each length of n-gram has a sorted table, searched by bisection. */
#include "frontend/node.h"
#include "ir/tensor/repeat.h"

#include <stdlib.h>

/* Each length and each skip adds to the graph. */
enum { MAX_LENGTH = 16, MAX_SKIP = 64 };

typedef struct Gram {
    const int64_t *tokens;
    int length;
    int64_t column; /* Of the output */
} Gram;

static int by_tokens(const void *left, const void *right)
{
    const Gram *a = left, *b = right;
    for (int i = 0; i < a->length; i++)
        if (a->tokens[i] != b->tokens[i])
            return a->tokens[i] < b->tokens[i] ? -1 : 1;
    return (a->column > b->column) - (a->column < b->column);
}

/* [length + 1, count]: the n-grams in order, with their columns as the last row. */
static Value sorted_table(Graph *g, Gram *grams, int count, int length)
{
    qsort(grams, (size_t)count, sizeof *grams, by_tokens);
    int64_t *table = ARENA_ARRAY(g->arena, int64_t, (int64_t)count *(length + 1));
    for (int i = 0; i < count; i++)
        for (int j = 0; j <= length; j++)
            table[(int64_t)j * count + i] = j < length ? grams[i].tokens[j] : grams[i].column;
    return t_constant(g, TYPE_I64, SHAPE(dim(length + 1), dim(count)), table);
}

/* Whether the table's n-grams at `at` are equal to the sought ones (EQUAL), or at most them. */
static Value compare(Graph *g, ScalarOp op, Value table, Value at, Value sought)
{
    Value holds = t_number(g, TYPE_BOOL, 1);
    for (int64_t i = sought->shape.dims[0].constant - 1; i >= 0; i--) {
        Value own = t_gather(g, t_pick(g, table, 0, dim(i)), at, 0),
              token = t_pick(g, sought, 0, dim(i));
        holds = t_binary(g, OP_AND, holds, t_binary(g, OP_EQUAL, own, token));
        if (op == OP_LESS_EQUAL)
            holds = t_binary(g, OP_OR, holds, t_binary(g, OP_LESS, own, token));
    }
    return holds;
}

/* The column of each n-gram in sought[length, rows, n], or `missing`. */
static Value look_up(Graph *g, Value table, Value sought, Dim missing)
{
    Dim count = table->shape.dims[1];
    Repeat halvings = repeat_begin(g, doublings_to_reach(count));
    Graph *body = halvings.body;
    Value at =
        repeat_carry(&halvings, t_broadcast(g, t_dim(g, dim(0)), shape_remove(sought->shape, 0)));
    Value own_table = repeat_use(&halvings, table), own_sought = repeat_use(&halvings, sought);
    Dim level = dim_offset(dim_sub(halvings.trips, halvings.trip), -1);
    Value next =
        t_add(body, at, t_binary(body, OP_SHIFT_LEFT, t_dim(body, dim(1)), t_dim(body, level)));
    next = t_binary(body, OP_MIN, next, t_dim(body, dim_offset(count, -1)));
    at = t_select(body, compare(body, OP_LESS_EQUAL, own_table, next, own_sought), next, at);
    repeat_end(&halvings, &at, 1);
    Value columns = t_gather(g, t_pick(g, table, 0, sought->shape.dims[0]), at, 0);
    return t_select(g, compare(g, OP_EQUAL, table, at, sought), columns, t_dim(g, missing));
}

/* [length, rows, n]: the n-grams of each row, at every skip. */
static Value grams_in(Graph *g, Value rows, int length, int64_t most_skipped)
{
    Value spaced[MAX_SKIP + 1], tokens[MAX_LENGTH];
    int spacings = length > 1 ? (int)most_skipped + 1 : 1;
    for (int i = 0; i < length; i++) {
        for (int64_t step = 1; step <= spacings; step++) {
            Dim count = dim_max(dim_offset(rows->shape.dims[1], -step * (length - 1)), dim(0));
            spaced[step - 1] = t_slice_axis(g, rows, 1, dim(step * i), count, 1);
        }
        tokens[i] = t_insert_axis(g, t_concat(g, spaced, spacings, 1), 0);
    }
    return t_concat(g, tokens, length, 0);
}

/* Adds each n-gram to counts[rows * (columns + 1), 1], whose last column takes the unknown ones. */
static Value count_grams(const OnnxNode *node, Value rows, Value table, Dim columns, Value counts)
{
    Graph *g = node->g;
    Value sought = grams_in(g, rows, (int)table->shape.dims[0].constant - 1,
                            onnx_int(node, "max_skip_count", 0));
    if (onnx_failed(node))
        return counts;
    Shape shape = shape_remove(sought->shape, 0), list = SHAPE(shape_count(shape));
    Value starts = t_mul(g, positions_along(g, shape, 0), t_dim(g, dim_offset(columns, 1)));
    Value offsets = t_reshape(g, t_add(g, starts, look_up(g, table, sought, columns)), list);
    return t_scatter(g, OP_ADD, counts, offsets, t_broadcast(g, number_like(g, counts, 1), list),
                     NULL);
}

/* The tokens of all the n-grams. A string is its index. */
static Integers read_pool(const OnnxNode *node, Type type)
{
    const char *name = type == TYPE_STRING ? "pool_strings" : "pool_int64s";
    if (!onnx_require(node, name) || type != TYPE_STRING)
        return onnx_ints(node, name);
    Value strings = onnx_string_vector(node, name);
    int count = onnx_failed(node) ? 0 : (int)strings->shape.dims[0].constant;
    int64_t *indices = ARENA_ARRAY(node->g->arena, int64_t, count);
    for (int i = 0; i < count; i++)
        indices[i] = scalar_load(TYPE_STRING, strings->attributes.elements, i).integer;
    return (Integers){count, indices};
}

static Value count_all(const OnnxNode *node, Value rows, Integers pool, Dim columns)
{
    Graph *g = node->g;
    Integers starts = onnx_ints(node, "ngram_counts");
    Integers indexes = onnx_ints(node, "ngram_indexes");
    Shape shape = SHAPE(rows->shape.dims[0], dim_offset(columns, 1));
    Value counts = t_broadcast(g, t_number(g, TYPE_I32, 0), SHAPE(shape_count(shape), dim(1)));
    Gram *grams = ARENA_ARRAY(g->arena, Gram, indexes.count);
    for (int length = 1, used = 0; length <= starts.count && !onnx_failed(node); length++) {
        int64_t begin = starts.items[length - 1],
                end = length < starts.count ? starts.items[length] : pool.count;
        if (begin < 0 || end < begin || end > pool.count ||
            (end - begin) / length > indexes.count - used)
            return t_fail(g, "attributes 'ngram_counts' and 'ngram_indexes' do not fit the pool");
        int count = (int)(end - begin) / length;
        for (int i = 0; i < count; i++)
            grams[i] =
                (Gram){pool.items + begin + (int64_t)i * length, length, indexes.items[used++]};
        if (count && length >= onnx_int(node, "min_gram_length", 1) &&
            length <= onnx_int(node, "max_gram_length", 1))
            counts =
                count_grams(node, rows, sorted_table(g, grams, count, length), columns, counts);
    }
    return t_slice_axis(g, t_reshape(g, counts, shape), 1, dim(0), columns, 1);
}

void lower_tf_idf_vectorizer(Graph *g, OnnxNode *node)
{
    enum { TF, IDF, TFIDF };
    static const char *const modes[] = {"TF", "IDF", "TFIDF", NULL};
    Value x = node->in[0];
    Integers indexes = onnx_ints(node, "ngram_indexes");
    Reals weights = onnx_floats(node, "weights");
    int64_t skip = onnx_int(node, "max_skip_count", 0), columns = 0;
    if (skip < 0 || skip > MAX_SKIP || onnx_int(node, "max_gram_length", 1) > MAX_LENGTH)
        t_fail(g, "an n-gram may have at most %d tokens, with 0 to %d skipped between them",
               MAX_LENGTH, MAX_SKIP);
    for (int i = 0; i < indexes.count; i++) {
        if (indexes.items[i] < 0 || indexes.items[i] >= DIM_LIMIT)
            t_fail(g, "attribute 'ngram_indexes' holds a number that is no column");
        else if (indexes.items[i] >= columns)
            columns = indexes.items[i] + 1;
    }
    Integers pool = read_pool(node, x->type);
    if (!onnx_check_rank(node, x, 1, 2, "the input"))
        return;
    int mode = onnx_choice(node, "mode", modes);
    Value tokens = t_cast(g, x->type == TYPE_STRING ? t_bitcast(g, x, TYPE_I32) : x, TYPE_I64);
    Value y = t_cast(g, count_all(node, t_with_rank(g, tokens, 2), pool, dim(columns)), TYPE_F32);
    if (mode == IDF)
        y = t_binary(g, OP_MIN, y, number_like(g, y, 1));
    if (mode != TF && weights.count &&
        onnx_check_length(node, weights.count, indexes.count, "weights")) {
        Shape list = SHAPE(dim(indexes.count));
        Value each = t_cast(g, t_constant(g, TYPE_F64, list, weights.items), TYPE_F32);
        Value ones = t_broadcast(g, number_like(g, y, 1), SHAPE(dim(columns), dim(1)));
        Value by_column =
            t_scatter(g, OP_SELECT, ones, t_constant(g, TYPE_I64, list, indexes.items), each, NULL);
        y = t_mul(g, y, t_reshape(g, by_column, SHAPE(dim(columns))));
    }
    node->out[0] = t_reshape(g, y, shape_with(x->shape, x->shape.rank - 1, dim(columns)));
}
