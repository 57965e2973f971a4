/*
 * Attention, QAttention, MultiHeadAttention and DecoderMaskedMultiHeadAttention. They differ in
 * where the heads come from, and share their masks and caches.
 */
#include "frontend/ops/microsoft/transformer.h"
#include "frontend/ops/nn/quantize.h"
#include "ir/tensor/sums.h"

#include <float.h>

/* Where an operator has each optional input. */
typedef struct Inputs {
    int bias, mask, attention_bias, past, past_length, beam_width, indirection;
} Inputs;

/* A slot of `node->in` that none of these operators fills. */
enum { ABSENT = NODE_SLOTS - 1 };

Value with_shape(const OnnxNode *node, Value v, Shape shape, const char *what)
{
    onnx_check_shape(node, v, shape, what);
    for (int axis = 0; axis < shape.rank; axis++)
        v = t_slice_axis(node->g, v, axis, dim(0), shape.dims[axis], 1);
    return v;
}

/* Masks. */

Value read_attention_bias(const OnnxNode *node, int input, Shape scores)
{
    Value bias = node->in[input];
    if (!bias || !onnx_check_rank(node, bias, 4, 4, "attention_bias"))
        return bias;
    Shape shape = shape_join(shape_part(bias->shape, 0, 2), shape_part(scores, 2, 4));
    return with_shape(node, bias, shape, "attention_bias");
}

/*
 * A vector starts with the end of each sequence's keys. If it has two entries a sequence, their
 * starts follow. The rest of one with 3 * batch + 2 entries only repeats the ends as offsets.
 */
static Value keys_within_bounds(Graph *g, Value mask, Shape scores)
{
    Dim batch = scores.dims[0], length = mask->shape.dims[0];
    Shape column = SHAPE(batch, dim(1), dim(1), dim(1));
    Value keys = positions_along(g, scores, 3);
    mask = t_cast(g, mask, TYPE_I64);
    Dim has_starts = dim(0);
    if (!dim_equal(length, batch)) {
        Dim with_starts = dim_scale(batch, 2), with_offsets = dim_offset(dim_scale(batch, 3), 2);
        has_starts = dim_test_equal(length, with_starts);
        Dim other = dim_select(dim_test_equal(length, with_offsets), with_offsets, batch);
        t_require_equal(g, length, dim_select(has_starts, with_starts, other),
                        "the length of the mask and the batch (or 2 * batch, or 3 * batch + 2)");
    }
    Value ends = t_reshape(g, t_slice_axis(g, mask, 0, dim(0), batch, 1), column);
    Value visible = t_binary(g, OP_LESS, keys, ends);
    if (dim_is(has_starts, 0))
        return visible;
    Value starts = t_slice_axis(g, mask, 0, dim_mul(has_starts, batch), batch, 1);
    starts = t_mul(g, t_reshape(g, starts, column), t_dim(g, has_starts));
    return t_binary(g, OP_AND, visible, t_binary(g, OP_LESS_EQUAL, starts, keys));
}

/* Megatron's mask, [batch, 1, positions, positions], covers the longest sequence. */
static Value crop_square_mask(const OnnxNode *node, Value mask, Shape scores, Dim past)
{
    Graph *g = node->g;
    Dim batch = scores.dims[0], side = mask->shape.dims[3], keys = scores.dims[3];
    mask = with_shape(node, mask, SHAPE(batch, dim(1), side, side), "the mask");
    t_require_at_most(g, keys, side, "the number of keys");
    t_require_at_most(g, dim_add(past, scores.dims[2]), side, "the number of queries");
    return t_slice_axis(g, t_slice_axis(g, mask, 2, past, scores.dims[2], 1), 3, dim(0), keys, 1);
}

/* Which keys the mask lets each query see; NULL if it hides none. */
static Value unmasked_keys(const OnnxNode *node, Value mask, Shape scores, Dim past)
{
    Graph *g = node->g;
    if (!mask || !onnx_check_rank(node, mask, 1, 4, "the mask"))
        return NULL;
    Dim batch = scores.dims[0], queries = scores.dims[2], keys = scores.dims[3];
    switch (mask->shape.rank) {
    case 1:
        return keys_within_bounds(g, mask, scores);
    case 2:
        /* One entry for all the keys moves every score alike. */
        if (dim_is(mask->shape.dims[1], 1) && !dim_is(keys, 1))
            return NULL;
        mask = with_shape(node, mask, SHAPE(batch, keys), "the mask");
        return is_above(g, t_reshape(g, mask, SHAPE(batch, dim(1), dim(1), keys)), 0);
    case 3:
        mask = with_shape(node, mask, SHAPE(batch, queries, keys), "the mask");
        return is_above(g, t_insert_axis(g, mask, 1), 0);
    default:
        return is_above(g, crop_square_mask(node, mask, scores, past), 0);
    }
}

/* The last query sees every key, also where the new keys outnumber the queries. */
static Value causal_keys(Graph *g, Shape scores, Dim past)
{
    Value queries = positions_along(g, scores, 2);
    Value last_seen = t_add(g, queries, t_dim(g, past));
    if (!dim_equal(dim_add(past, scores.dims[2]), scores.dims[3])) {
        Value is_last = t_binary(g, OP_EQUAL, queries, t_dim(g, dim_offset(scores.dims[2], -1)));
        last_seen = t_select(g, is_last, t_dim(g, scores.dims[3]), last_seen);
    }
    return t_binary(g, OP_LESS_EQUAL, positions_along(g, scores, 3), last_seen);
}

/* Every penalty is finite, so a query whose keys are all hidden still has weights that sum to 1. */
static Value score_bias(const OnnxNode *node, const Inputs *inputs, const Attention *a, Dim past)
{
    Graph *g = node->g;
    Shape scores = shape_of_scores(a);
    Value zero = number_like(g, a->query, 0), bias = NULL;
    Value penalty = number_like(g, zero, onnx_float(node, "mask_filter_value", -10000));
    Value unmasked = unmasked_keys(node, node->in[inputs->mask], scores, past);
    if (unmasked)
        bias = t_select(g, unmasked, zero, penalty);
    if (onnx_flag(node, "unidirectional", false))
        bias = t_select(g, causal_keys(g, scores, past), bias ? bias : zero,
                        number_like(g, zero, -FLT_MAX));
    Value given = read_attention_bias(node, inputs->attention_bias, scores);
    if (bias && given)
        return t_add(g, given, bias);
    return given ? given : bias;
}

/* Sets the output and the scores. The keys start with `past` tokens of earlier runs. */
static void attend_masked(OnnxNode *node, const Inputs *inputs, Attention a, Dim past)
{
    if (!check_attention(node, &a))
        return;
    Shape query = a.query->shape, keys = shape_with(query, 2, a.key->shape.dims[2]);
    a.key = with_shape(node, a.key, keys, "the key");
    a.value = with_shape(node, a.value, shape_with(keys, 3, a.value->shape.dims[3]), "the value");
    a.scale = read_nonzero_scale(node, a.query);
    a.bias = score_bias(node, inputs, &a, past);
    Attended result = attend(node, &a);
    node->out[0] = join_heads(node->g, result.output);
    node->out[3] = result.scores[SCORES_BIASED];
}

/* Caches. Their last two axes are time and depth. */

/* A cache grows, unless it is a *shared* buffer, of which an input says how much is in use. */
typedef struct Past {
    Dim length;
    bool is_shared;
} Past;

static Past read_past(const OnnxNode *node, const Inputs *inputs, int rank, bool is_shared)
{
    Value cache = node->in[inputs->past];
    if (!cache || !onnx_check_rank(node, cache, rank, rank, "the past"))
        return (Past){dim(0)};
    Dim room = cache->shape.dims[rank - 2];
    if (is_shared && !node->in[inputs->past_length])
        t_fail(node->g, "past_present_share_buffer needs the input past_sequence_length");
    if (!is_shared)
        return (Past){room};
    return (Past){
        onnx_input_dim(node, inputs->past_length, room, up_to(room), "past_sequence_length"), true};
}

/* Stores the cache with the new tokens in *present, and returns the part of it that is in use. */
static Value extend_cache(const OnnxNode *node, Value cache, Past past, Value added, Value *present)
{
    Graph *g = node->g;
    *present = added;
    if (!cache || onnx_failed(node))
        return added;
    int axis = added->shape.rank - 2;
    if (!past.is_shared)
        return *present = t_concat(g, (Value[]){cache, added}, 2, axis);
    Dim room = cache->shape.dims[axis], used = dim_add(past.length, added->shape.dims[axis]);
    t_require_at_most(g, used, room, "the number of tokens in the cache");
    Value parts[] = {t_slice_axis(g, cache, axis, dim(0), past.length, 1), added,
                     t_slice_axis(g, cache, axis, used, dim_sub(room, used), 1)};
    *present = t_concat(g, parts, 3, axis);
    *present = t_slice_axis(g, *present, axis, dim(0), room, 1);
    return t_slice_axis(g, *present, axis, dim(0), used, 1);
}

/* Projections. The columns of the query, the key and the value lie side by side. */

enum { QUERY, KEY, VALUE, PROJECTIONS };

typedef struct Columns {
    Dim first, count;
} Columns;

static Columns columns_of(const Dim *widths, int projection)
{
    Columns columns = {dim(0), widths[projection]};
    for (int i = 0; i < projection; i++)
        columns.first = dim_add(columns.first, widths[i]);
    return columns;
}

static Value take_columns(Graph *g, Value v, Columns columns)
{
    return t_slice_axis(g, v, v->shape.rank - 1, columns.first, columns.count, 1);
}

/* Adds its part of the bias to a projection, and splits its heads. */
static Value biased_heads(const OnnxNode *node, const Inputs *inputs, Value x, const Dim *widths,
                          int projection)
{
    Graph *g = node->g;
    Value bias = node->in[inputs->bias];
    Dim total = dim_add(dim_add(widths[QUERY], widths[KEY]), widths[VALUE]);
    if (bias && onnx_check_shape(node, bias, SHAPE(total), "the bias"))
        x = t_add(g, x, take_columns(g, bias, columns_of(widths, projection)));
    return split_heads(node, x, read_head_count(node, "num_heads"));
}

static void split_in_thirds(Graph *g, Dim total, Dim *widths)
{
    widths[QUERY] = widths[KEY] = widths[VALUE] =
        whole_quotient(g, total, dim(PROJECTIONS), "the packed width and three equal parts of it");
}

/* Attention and QAttention, which project their input themselves. */

static void read_widths(const OnnxNode *node, Dim total, Dim *widths)
{
    Dims sizes = dims_of_integers(node->g, onnx_ints(node, "qkv_hidden_sizes"));
    if (sizes.count == 0) {
        split_in_thirds(node->g, total, widths);
    } else if (onnx_check_length(node, sizes.count, PROJECTIONS, "qkv_hidden_sizes")) {
        require_partition(node->g, total, sizes);
        for (int i = 0; i < PROJECTIONS; i++)
            widths[i] = sizes.items[i];
    }
}

/* As in GPT-NeoX, pair i of the token at position p turns by p / 10000^(2 i / depth). */
static void rotate_by_position(const OnnxNode *node, Attention *a, Dim past)
{
    Graph *g = node->g;
    int64_t declared = onnx_int(node, "rotary_embedding_dim", 0);
    if (declared < 0 || declared > DIM_LIMIT)
        t_fail(g, "attribute 'rotary_embedding_dim' must be a depth or 0");
    if (!onnx_flag(node, "do_rotary", false) || onnx_failed(node))
        return;
    Dim depth = declared ? dim(declared) : a->query->shape.dims[3];
    Shape table = SHAPE(dim(1), a->query->shape.dims[2], dim_div(depth, dim(2)));
    Value positions = as_real(g, t_add(g, positions_along(g, table, 1), t_dim(g, past)));
    Value pairs = as_real(g, positions_along(g, table, 2));
    Value exponents = t_div(g, pairs, dim_like(g, pairs, table.dims[2]));
    Value periods = t_binary(g, OP_POW, number_like(g, pairs, 10000), exponents);
    Value angles = t_cast(g, t_div(g, positions, periods), a->query->type);
    Rotation rotation = {t_unary(g, OP_COS, angles), t_unary(g, OP_SIN, angles), depth};
    a->query = rotate_heads(node, a->query, &rotation);
    a->key = rotate_heads(node, a->key, &rotation);
}

/* The input times some columns of the weights. */
typedef Value (*Projector)(const OnnxNode *node, Columns columns);

/* Three products, not one: each then writes its own heads, and the scale folds into the query's. */
static void attend_to_self(OnnxNode *node, const Inputs *inputs, Projector project)
{
    Graph *g = node->g;
    if (!onnx_check_rank(node, node->in[0], 3, 3, "the input") ||
        !onnx_check_rank(node, node->in[1], 2, 2, "the weights"))
        return;
    Dim widths[PROJECTIONS] = {{0}};
    read_widths(node, node->in[1]->shape.dims[1], widths);
    Value heads[PROJECTIONS];
    for (int i = 0; i < PROJECTIONS; i++)
        heads[i] = biased_heads(node, inputs, project(node, columns_of(widths, i)), widths, i);

    Attention a = {heads[QUERY], heads[KEY], heads[VALUE]};
    Past past = read_past(node, inputs, 5, onnx_flag(node, "past_present_share_buffer", false));
    rotate_by_position(node, &a, past.length);
    /* The keys and the values share one cache, along a first axis of two. */
    if (node->in[inputs->past] || onnx_wants(node, 1)) {
        Value pair[] = {t_insert_axis(g, a.key, 0), t_insert_axis(g, a.value, 0)};
        Value both = extend_cache(node, node->in[inputs->past], past, t_concat(g, pair, 2, 0),
                                  &node->out[1]);
        a.key = t_pick(g, both, 0, dim(0));
        a.value = t_pick(g, both, 0, dim(1));
    }
    attend_masked(node, inputs, a, past.length);
}

static Value project_floats(const OnnxNode *node, Columns columns)
{
    return t_matmul(node->g, node->in[0], take_columns(node->g, node->in[1], columns));
}

void lower_projected_attention(Graph *g, OnnxNode *node)
{
    (void)g;
    static const Inputs inputs = {
        .bias = 2, .mask = 3, .past = 4, .attention_bias = 5, .past_length = 6};
    attend_to_self(node, &inputs, project_floats);
}

/* The weights' scale or zero point: one number, or one for each column. */
static Value per_column(const OnnxNode *node, Value v, Columns columns, const char *what)
{
    if (dim_is(shape_count(v->shape), 1))
        return v;
    onnx_check_shape(node, v, SHAPE(node->in[1]->shape.dims[1]), what);
    return take_columns(node->g, v, columns);
}

static Value project_integers(const OnnxNode *node, Columns columns)
{
    Graph *g = node->g;
    Value x = node->in[0], weights = node->in[1];
    Factor a = {x, {read_scale(node, 3), zero_or_default(node, 6, x->type)}};
    Factor b = {take_columns(g, weights, columns)};
    b.steps.scale = per_column(node, read_scale(node, 4), columns, "weight_scale");
    b.steps.zero =
        per_column(node, zero_or_default(node, 7, weights->type), columns, "weight_zero_point");
    IntegerProduct product = multiply_factors(node, a, b);
    Value y = t_mul(g, t_sum_as_real(g, product.sum, NULL), product.scale);
    return t_cast(g, y, node->in[2]->type);
}

void lower_quantized_attention(Graph *g, OnnxNode *node)
{
    (void)g;
    static const Inputs inputs = {
        .bias = 2, .mask = 5, .past = 8, .attention_bias = ABSENT, .past_length = ABSENT};
    attend_to_self(node, &inputs, project_integers);
}

/* MultiHeadAttention and DecoderMaskedMultiHeadAttention, which are given the projections. */

/* [batch, time, heads, count, depth] holds `count` projections. */
static void unpack_interleaved(const OnnxNode *node, Value packed, Value *parts, int count)
{
    Graph *g = node->g;
    const Dim *extents = packed->shape.dims;
    Dim heads = read_head_count(node, "num_heads");
    packed = with_shape(node, packed, SHAPE(extents[0], extents[1], heads, dim(count), extents[4]),
                        "a packed input");
    for (int i = 0; i < count; i++)
        parts[i] = t_reshape(g, t_pick(g, packed, 3, dim(i)),
                             SHAPE(extents[0], extents[1], dim_mul(heads, extents[4])));
}

/* Finds the three projections in the inputs, however they are packed. */
static bool unpack_projections(const OnnxNode *node, Value *parts)
{
    Graph *g = node->g;
    Value query = node->in[QUERY], key = node->in[KEY], value = node->in[VALUE];
    for (int i = 0; i < PROJECTIONS; i++)
        parts[i] = node->in[i];
    if (!key && !value && query->shape.rank == 5) {
        unpack_interleaved(node, query, parts, PROJECTIONS);
    } else if (!key && !value && query->shape.rank == 3) {
        Dim widths[PROJECTIONS];
        split_in_thirds(g, query->shape.dims[2], widths);
        for (int i = 0; i < PROJECTIONS; i++)
            parts[i] = take_columns(g, query, columns_of(widths, i));
    } else if (key && !value && key->shape.rank == 5) {
        unpack_interleaved(node, key, parts + KEY, 2);
    } else if (!key || !value) {
        t_fail(g, "it needs a key and a value, each on its own or packed into an earlier input");
    }
    return !onnx_failed(node);
}

/* Cross-attention may be given a key and a value that are split, and have their bias already. */
static bool read_projections(const OnnxNode *node, const Inputs *inputs, Attention *a)
{
    Value parts[PROJECTIONS];
    if (!unpack_projections(node, parts))
        return false;
    Dim widths[PROJECTIONS], heads = read_head_count(node, "num_heads");
    bool is_split = parts[KEY]->shape.rank == 4;
    for (int i = 0; i < PROJECTIONS; i++)
        widths[i] = dim_mul(shape_last(parts[i]->shape), is_split && i != QUERY ? heads : dim(1));
    for (int i = 0; i < (is_split ? KEY : PROJECTIONS); i++)
        parts[i] = biased_heads(node, inputs, parts[i], widths, i);
    *a = (Attention){parts[QUERY], parts[KEY], parts[VALUE]};
    return check_attention(node, a);
}

/*
 * A beam search does not reorder its caches. Instead the input cache_indirection says, for each
 * beam and past token, which beam of the same search holds that token. Only a step of one token
 * reads it. The result is that beam's place in the batch, as [batch, 1, keys].
 */
static Value beams_that_hold(const OnnxNode *node, const Inputs *inputs, Shape scores, Dim past)
{
    Graph *g = node->g;
    Value table = node->in[inputs->indirection];
    if (!onnx_check_rank(node, table, 3, 3, "cache_indirection"))
        return table;
    Dim batch = scores.dims[0], room = table->shape.dims[2];
    Value width = t_dim(g, table->shape.dims[1]);
    if (node->in[inputs->beam_width])
        width = t_cast(g, onnx_input_scalar(node, inputs->beam_width, "beam_width"), TYPE_I64);
    Shape tokens = SHAPE(batch, dim(1), scores.dims[3]);
    t_require_at_most(g, tokens.dims[2], room, "the number of tokens in cache_indirection");
    table = t_reshape(g, t_cast(g, table, TYPE_I64), SHAPE(batch, dim(1), room));
    table = t_slice_axis(g, table, 2, dim(0), tokens.dims[2], 1);

    Value own = positions_along(g, tokens, 0), first = t_mul(g, t_div(g, own, width), width);
    Dim redirected = dim_mul(past, dim_test_equal(scores.dims[2], dim(1)));
    Value is_past = t_binary(g, OP_LESS, positions_along(g, tokens, 2), t_dim(g, redirected));
    return checked_from_front(g, t_select(g, is_past, t_add(g, first, table), own), batch);
}

static Value gather_beams(Graph *g, Value x, Value beams)
{
    Shape rows = shape_part(x->shape, 0, 3);
    Value positions[] = {beams, positions_along(g, rows, 1), positions_along(g, rows, 2)};
    return gather_at(g, x, positions, 3);
}

static void attend_to_projections(OnnxNode *node, const Inputs *inputs, bool is_shared)
{
    Graph *g = node->g;
    Value past_key = node->in[inputs->past], past_value = node->in[inputs->past + 1];
    if (!past_key != !past_value)
        t_fail(g, "past_key and past_value must come together");
    if (past_value)
        onnx_check_rank(node, past_value, 4, 4, "past_value");
    Attention a;
    if (!read_projections(node, inputs, &a))
        return;
    Past past = read_past(node, inputs, 4, is_shared);
    a.key = extend_cache(node, past_key, past, a.key, &node->out[1]);
    a.value = extend_cache(node, past_value, past, a.value, &node->out[2]);
    if (node->in[inputs->indirection] && past.is_shared && !onnx_failed(node)) {
        Value beams = beams_that_hold(node, inputs, shape_of_scores(&a), past.length);
        Shape keys = shape_with(a.query->shape, 2, a.key->shape.dims[2]);
        if (!onnx_check_shape(node, a.key, keys, "the key") ||
            !onnx_check_shape(node, a.value, keys, "the value"))
            return;
        a.key = gather_beams(g, a.key, beams);
        a.value = gather_beams(g, a.value, beams);
    }
    attend_masked(node, inputs, a, past.length);
}

void lower_multi_head_attention(Graph *g, OnnxNode *node)
{
    (void)g;
    static const Inputs inputs = {.bias = 3,
                                  .mask = 4,
                                  .attention_bias = 5,
                                  .past = 6,
                                  .past_length = 8,
                                  .indirection = 9,
                                  .beam_width = ABSENT};
    attend_to_projections(node, &inputs, node->in[inputs.past_length] != NULL);
}

void lower_decoder_masked_attention(Graph *g, OnnxNode *node)
{
    (void)g;
    static const Inputs inputs = {.mask = 3,
                                  .attention_bias = 4,
                                  .past = 5,
                                  .past_length = 7,
                                  .beam_width = 8,
                                  .indirection = 9,
                                  .bias = 10};
    /* The scores are computed if the node names their output. */
    onnx_ignore(node, "output_qk");
    attend_to_projections(node, &inputs, onnx_flag(node, "past_present_share_buffer", false));
}
