/*
 * GroupQueryAttention and SparseAttention. The sequences of a batch have lengths of their own. Each
 * fills its row of the caches from the front, and its new tokens go right after its old ones.
 */
#include "frontend/ops/microsoft/compose.h"
#include "frontend/ops/microsoft/transformer.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

/* One run of a decoder. */
typedef struct Step {
    Attention attention;
    Dim total;     /* At least the longest of `lengths`. */
    Value lengths; /* i64 [batch, 1, 1]: each sequence's tokens, the new ones included. */
} Step;

/* The key and the value are inputs of their own, or else more heads of the query. */
static bool read_heads(const OnnxNode *node, Attention *a)
{
    Graph *g = node->g;
    Dim heads = read_head_count(node, "num_heads"), shared = read_head_count(node, "kv_num_heads");
    if (!node->in[1] != !node->in[2] || !node->in[3] != !node->in[4])
        t_fail(g, "the key and the value must come together, and so must their pasts");
    if (node->in[1] && node->in[2]) {
        a->query = split_heads(node, node->in[0], heads);
        a->key = split_heads(node, node->in[1], shared);
        a->value = split_heads(node, node->in[2], shared);
    } else {
        Value all = split_heads(node, node->in[0], dim_madd(shared, dim(2), heads));
        a->query = t_slice_axis(g, all, 1, dim(0), heads, 1);
        a->key = t_slice_axis(g, all, 1, heads, shared, 1);
        a->value = t_slice_axis(g, all, 1, dim_add(heads, shared), shared, 1);
    }
    if (!check_attention(node, a))
        return false;
    Shape keys = shape_with(shape_with(a->query->shape, 1, shared), 2, a->key->shape.dims[2]);
    a->key = with_shape(node, a->key, keys, "the key");
    a->value = with_shape(node, a->value, keys, "the value");
    a->scale = read_nonzero_scale(node, a->query);
    return !onnx_failed(node);
}

/* `last` has the position of each sequence's last token. */
static bool read_step(const OnnxNode *node, Value last, int total_input, Step *step)
{
    Graph *g = node->g;
    if (!read_heads(node, &step->attention))
        return false;
    Shape query = step->attention.query->shape;
    step->total = onnx_input_dim(node, total_input, dim(0), ANY_EXTENT, "total_sequence_length");
    t_require_at_most(g, query.dims[2], step->total, "the number of new tokens");
    last = with_shape(node, flattened(g, last), SHAPE(query.dims[0]), "the sequences' lengths");
    Value lengths = plus(g, checked_from_front(g, last, step->total), 1);
    step->lengths = t_reshape(g, lengths, SHAPE(query.dims[0], dim(1), dim(1)));
    return !onnx_failed(node);
}

/* Where each sequence's last `count` tokens start. A shorter one is a prompt, padded at its end. */
static Value start_of_last(Graph *g, const Step *step, Dim count)
{
    return t_binary(g, OP_MAX, t_sub(g, step->lengths, t_dim(g, count)), t_dim(g, dim(0)));
}

/* [batch, 1, queries] */
static Value query_positions(Graph *g, const Step *step)
{
    Dim queries = step->attention.query->shape.dims[2];
    return t_add(g, start_of_last(g, step, queries), t_iota(g, queries));
}

/* Rotary embedding. */

/* [batch, queries]. In a first prompt, all count on from the first element of position_ids. */
static Value rotary_positions(const OnnxNode *node, const Step *step, Value ids)
{
    Graph *g = node->g;
    Shape query = step->attention.query->shape, shape = SHAPE(query.dims[0], query.dims[2]);
    if (!ids)
        return t_reshape(g, query_positions(g, step), shape);
    ids = with_shape(node, t_cast(g, ids, TYPE_I64), shape, "position_ids");
    Value all = flattened(g, ids);
    t_require_at_most(g, dim(1), shape_count(shape), "the number of position_ids");
    Value counted = t_add(g, t_pick(g, all, 0, dim(0)), t_iota(g, shape.dims[1]));
    Value is_first = t_binary(g, OP_EQUAL, t_dim(g, step->total), t_dim(g, shape.dims[1]));
    return t_select(g, is_first, counted, ids);
}

static void rotate_new_tokens(const OnnxNode *node, Step *step, int caches, Value ids)
{
    Graph *g = node->g;
    Attention *a = &step->attention;
    bool is_interleaved = onnx_flag(node, "rotary_interleaved", false);
    if (!onnx_flag(node, "do_rotary", false))
        return;
    Rotation rotation = rotation_from_caches(node, caches, rotary_positions(node, step, ids));
    rotation.is_interleaved = is_interleaved;
    Dim added = a->key->shape.dims[2];
    t_require_at_most(g, added, a->query->shape.dims[2], "the number of new keys");
    a->query = rotate_heads(node, a->query, &rotation);
    rotation.cosine = t_slice_axis(g, rotation.cosine, 1, dim(0), added, 1);
    rotation.sine = t_slice_axis(g, rotation.sine, 1, dim(0), added, 1);
    a->key = rotate_heads(node, a->key, &rotation);
}

/* The caches. */

/* How many old tokens every sequence has: the one size here that depends on the lengths. */
static Dim common_past(Graph *g, Value starts, Dim longest)
{
    if (dim_proves_at_most(longest, dim(0)))
        return dim(0);
    Value least = t_reduce(g, OP_MIN, starts, axis_range(0, 3));
    return t_define(g, t_binary(g, OP_MIN, least, t_dim(g, longest)), up_to(longest),
                    "the shortest past of the batch");
}

/*
 * Each row of the result is a sequence's old tokens, its new ones, and then zeros. The tokens that
 * all rows keep are the first part of a concat, so that a state leaves them where they are. Unless
 * the sequences differ in length or the cache has room to spare, the rest is just the new tokens.
 */
static Value extend_cache(const OnnxNode *node, const Step *step, Value past, Value added)
{
    Graph *g = node->g;
    if (onnx_failed(node) || (past && !onnx_check_rank(node, past, 4, 4, "the past")))
        return added;
    Dim count = added->shape.dims[2], room = past ? past->shape.dims[2] : dim(0);
    Dim longest = dim_sub(step->total, count), length = dim_max(step->total, room);
    t_require_at_most(g, count, step->total, "the number of new keys");
    t_require_at_most(g, step->total, dim_add(room, count), "total_sequence_length");
    if (!past)
        return added;
    if (!onnx_check_shape(node, past, shape_with(added->shape, 2, room), "the past"))
        return added;

    Value starts = start_of_last(g, step, count);
    Dim kept = common_past(g, starts, longest), others = dim_sub(longest, kept);
    Value sources[] = {t_slice_axis(g, past, 2, kept, others, 1), added,
                       zeros_of(g, added->type, shape_with(added->shape, 2, dim(1)))};
    Value source = t_concat(g, sources, 3, 2);
    if (onnx_failed(node))
        return added;

    Shape rows = shape_with(shape_part(added->shape, 0, 3), 2, dim_sub(length, kept));
    Value slots = positions_along(g, rows, 2);
    Value age = t_sub(g, t_add(g, slots, t_dim(g, kept)), starts);
    Value after_old = t_add(g, t_dim(g, others), t_binary(g, OP_MIN, age, t_dim(g, count)));
    Value positions[] = {positions_along(g, rows, 0), positions_along(g, rows, 1),
                         t_select(g, is_below(g, age, 0), slots, after_old)};
    Value parts[] = {t_slice_axis(g, past, 2, dim(0), kept, 1), gather_at(g, source, positions, 3)};
    return t_slice_axis(g, t_concat(g, parts, 2, 2), 2, dim(0), length, 1);
}

/* Sets the outputs present_key and present_value, and makes the step attend to them. */
static bool extend_caches(OnnxNode *node, Step *step)
{
    Attention *a = &step->attention;
    node->out[1] = extend_cache(node, step, node->in[3], a->key);
    node->out[2] = extend_cache(node, step, node->in[4], a->value);
    a->key = t_slice_axis(node->g, node->out[1], 2, dim(0), step->total, 1);
    a->value = t_slice_axis(node->g, node->out[2], 2, dim(0), step->total, 1);
    return !onnx_failed(node);
}

/* Masks. */

/* [batch, 1, 1, 1] */
static Value last_keys(Graph *g, const Step *step)
{
    return t_insert_axis(g, plus(g, step->lengths, -1), 3);
}

/* [batch, 1, queries, 1]. A query in the padding counts as its sequence's last token. */
static Value own_keys(Graph *g, const Step *step)
{
    return t_binary(g, OP_MIN, t_insert_axis(g, query_positions(g, step), 3), last_keys(g, step));
}

static Value hiding_others(Graph *g, Value visible, Value bias)
{
    return t_select(g, visible, bias, number_like(g, bias, -INFINITY));
}

/* GroupQueryAttention. */

/* The window counts the query's own token. */
static Value visible_keys(const OnnxNode *node, const Step *step)
{
    Graph *g = node->g;
    bool is_causal = onnx_flag(node, "causal", true);
    int64_t window = onnx_int(node, "local_window_size", -1);
    if (window != -1 && (window < 1 || !is_causal))
        t_fail(g,
               "attribute 'local_window_size' is %" PRId64
               ", but must be -1 or, with causal attention, positive",
               window);
    Value keys = t_iota(g, step->total), last = is_causal ? own_keys(g, step) : last_keys(g, step);
    Value visible = t_binary(g, OP_LESS_EQUAL, keys, last);
    if (window < 1)
        return visible;
    Value is_near = t_binary(g, OP_LESS, t_sub(g, last, keys), t_dim(g, dim(window)));
    return t_binary(g, OP_AND, visible, is_near);
}

/* A smooth softmax has a sink of 0, unless the input head_sink gives others. */
static Value read_sinks(const OnnxNode *node, Value query)
{
    Graph *g = node->g;
    Dim heads = query->shape.dims[1];
    bool is_smooth = onnx_int(node, "smooth_softmax", 0) == 1;
    if (!node->in[11])
        return is_smooth ? number_like(g, query, 0) : NULL;
    Value sinks = with_shape(node, node->in[11], SHAPE(heads), "head_sink");
    return t_reshape(g, sinks, SHAPE(heads, dim(1), dim(1)));
}

static void refuse_other_caches(const OnnxNode *node)
{
    static const char *const kinds[] = {"NONE", "PER_TENSOR", "PER_CHANNEL", NULL};
    bool is_quantized = onnx_choice(node, "k_quant_type", kinds) ||
                        onnx_choice(node, "v_quant_type", kinds) || node->in[12] || node->in[13];
    onnx_ignore(node, "kv_cache_bit_width");
    if (is_quantized)
        t_fail(node->g, "a quantized key-value cache is not supported; export the model with a "
                        "cache of floats");
    if (onnx_flag(node, "sliding_window_cache", false))
        t_fail(node->g, "sliding_window_cache is not supported; export the model with a cache of "
                        "the full length");
}

void lower_group_query_attention(Graph *g, OnnxNode *node)
{
    enum { NO_SCORES, BEFORE_SOFTMAX, AFTER_SOFTMAX };
    refuse_other_caches(node);
    if (node->in[14] || node->in[15] || node->in[16])
        t_fail(g, "the inputs q_norm_weight, k_norm_weight and query_seqlens are not supported; "
                  "export the model without them");
    Step step = {0};
    if (!node->in[5] || !node->in[6]) {
        t_fail(g, "it needs the inputs seqlens_k and total_sequence_length");
        return;
    }
    if (!read_step(node, node->in[5], 6, &step))
        return;
    rotate_new_tokens(node, &step, 7, node->in[9]);
    if (!extend_caches(node, &step))
        return;

    Attention *a = &step.attention;
    Value visible = visible_keys(node, &step), zero = number_like(g, a->query, 0);
    Value bias = read_attention_bias(node, 10, shape_of_scores(a));
    a->bias = hiding_others(g, visible, bias ? bias : zero);
    a->cap = onnx_float(node, "softcap", 0);
    a->sinks = read_sinks(node, a->query);
    Attended result = attend(node, a);
    node->out[0] = join_heads(g, result.output);

    int64_t shown = onnx_int(node, "qk_output", NO_SCORES);
    if (shown == BEFORE_SOFTMAX)
        node->out[3] = t_select(g, visible, result.scores[SCORES_BIASED], zero);
    else if (shown == AFTER_SOFTMAX)
        node->out[3] = result.scores[SCORES_SOFTMAX];
    else if (shown != NO_SCORES)
        t_fail(g, "attribute 'qk_output' is %" PRId64 ", but must be from 0 to 2", shown);
}

/* SparseAttention. */

/* An i32 tensor of `shape` that counts how often each element occurs in `positions`. */
static Value count_at(Graph *g, Shape shape, const Value *positions)
{
    Value offsets = flattened(g, offsets_at(g, shape, positions, shape.rank));
    Value ones = t_broadcast(g, t_number(g, TYPE_I32, 1), offsets->shape);
    Value zeros = zeros_of(g, TYPE_I32, SHAPE(shape_count(shape), dim(1)));
    return t_reshape(g, t_scatter(g, OP_ADD, zeros, offsets, ones, NULL), shape);
}

/*
 * Turns the layouts from compressed sparse rows into counts, [layouts, blocks + 1, blocks]. The
 * extra row takes the entries that pad the shorter lists of columns.
 */
static Value dense_layouts(const OnnxNode *node, Value offsets, Value columns, Dim blocks)
{
    Graph *g = node->g;
    Shape listed = columns->shape;
    Dim layouts = listed.dims[0], entries = listed.dims[1], bounds = dim_offset(entries, 1);
    Value layout = positions_along(g, listed, 0);
    Value ends = checked_from_front(g, t_slice_axis(g, offsets, 1, dim(1), blocks, 1), bounds);
    /* An entry's row is the number of rows that have ended by then. */
    Value ended = count_at(g, SHAPE(layouts, bounds), (Value[]){layout, ends});
    Value rows = t_slice_axis(g, t_cumulate(g, OP_ADD, ended, 1), 1, dim(0), entries, 1);
    rows = t_cast(g, rows, TYPE_I64);
    Value is_listed = t_binary(g, OP_LESS, rows, t_dim(g, blocks));
    columns = t_select(g, is_listed, columns, number_like(g, columns, 0));
    Value positions[] = {layout, rows, checked_from_front(g, columns, blocks)};
    return count_at(g, SHAPE(layouts, dim_offset(blocks, 1), blocks), positions);
}

/* The heads take the layouts in turn. */
static Value keys_in_listed_blocks(const OnnxNode *node, const Step *step)
{
    Graph *g = node->g;
    Value offsets = node->in[5], columns = node->in[6];
    int64_t size = read_count(node, "sparse_block_size");
    if (!onnx_check_rank(node, offsets, 2, 2, "block_row_indices") ||
        !onnx_check_rank(node, columns, 2, 2, "block_col_indices"))
        return offsets;
    Dim layouts = columns->shape.dims[0], blocks = dim_offset(offsets->shape.dims[1], -1);
    offsets =
        with_shape(node, offsets, shape_with(offsets->shape, 0, layouts), "block_row_indices");
    t_require_at_most(g, dim(1), layouts, "the number of layouts");
    t_require_at_most(g, step->total, dim_scale(blocks, size), "total_sequence_length");
    Value counts = dense_layouts(node, offsets, columns, blocks);
    if (onnx_failed(node))
        return counts;
    Shape scores = shape_of_scores(&step->attention);
    Value block = t_dim(g, dim(size));
    Value positions[] = {t_binary(g, OP_REM, positions_along(g, scores, 1), t_dim(g, layouts)),
                         t_div(g, own_keys(g, step), block),
                         t_div(g, positions_along(g, scores, 3), block)};
    return is_above(g, gather_at(g, counts, positions, 3), 0);
}

void lower_sparse_attention(Graph *g, OnnxNode *node)
{
    Step step = {0};
    if (!node->in[5] || !node->in[6] || !node->in[7] || !node->in[8]) {
        t_fail(g, "it needs the block indices and both inputs of lengths");
        return;
    }
    if (!read_step(node, plus(g, node->in[8], -1), 7, &step))
        return;
    rotate_new_tokens(node, &step, 9, NULL);
    if (!extend_caches(node, &step))
        return;
    Attention *a = &step.attention;
    Value zero = number_like(g, a->query, 0);
    /* Unlike the causal rule, a layout may hide every key of a query, whose weights stay finite. */
    Value bias =
        t_select(g, keys_in_listed_blocks(node, &step), zero, number_like(g, zero, -FLT_MAX));
    Value is_earlier = t_binary(g, OP_LESS_EQUAL, t_iota(g, step.total), own_keys(g, &step));
    a->bias = hiding_others(g, is_earlier, bias);
    node->out[0] = join_heads(g, attend(node, a).output);
}
