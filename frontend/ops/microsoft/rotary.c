/* RotaryEmbedding and MRotaryEmbedding, whose caches have a row for each position. */
#include "frontend/ops/microsoft/transformer.h"

Rotation rotation_from_caches(const OnnxNode *node, int input, Value positions)
{
    Graph *g = node->g;
    Value tables[2];
    for (int i = 0; i < 2; i++) {
        Value cache = node->in[input + i];
        if (!cache)
            cache = t_fail(g, "do_rotary needs the inputs cos_cache and sin_cache");
        onnx_check_rank(node, cache, 2, 2, "a cache");
        tables[i] = t_gather(g, cache, checked_from_front(g, positions, cache->shape.dims[0]), 0);
    }
    return (Rotation){tables[0], tables[1], dim_scale(shape_last(tables[0]->shape), 2)};
}

/* The [batch, time] of an input whose heads are packed or split. */
static Shape tokens_of(Value x)
{
    return SHAPE(x->shape.dims[0], x->shape.dims[x->shape.rank - 2]);
}

/* Without rotary_embedding_dim whole heads turn, and so the caches give a packed head's depth. */
static Value rotate_input(const OnnxNode *node, Rotation rotation)
{
    Graph *g = node->g;
    Value x = node->in[0];
    bool is_packed = x->shape.rank == 3;
    int64_t declared = onnx_int(node, "rotary_embedding_dim", 0);
    /* Packing the sequences of a batch changes only what position_ids hold. */
    onnx_ignore(node, "is_packed_batching");
    onnx_ignore(node, "num_heads");
    if (is_packed) {
        Dim heads = declared ? read_head_count(node, "num_heads")
                             : dim_div(x->shape.dims[2], rotation.depth);
        x = split_heads(node, x, heads);
    }
    rotation.depth = declared ? dim(declared) : shape_last(x->shape);
    rotation.is_interleaved = onnx_flag(node, "interleaved", false);
    Value y = rotate_heads(node, x, &rotation);
    return is_packed ? join_heads(g, y) : y;
}

/* A single position is that of the first token of every sequence. */
void lower_cached_rotary(Graph *g, OnnxNode *node)
{
    /* ONNX Runtime defines this attribute, but its kernels do not apply it. */
    onnx_ignore(node, "scale");
    if (!onnx_check_rank(node, node->in[0], 3, 4, "the input"))
        return;
    Shape tokens = tokens_of(node->in[0]);
    Value positions;
    if (node->in[1]->shape.rank < 2) {
        Value first = t_cast(g, onnx_input_scalar(node, 1, "position_ids"), TYPE_I64);
        positions = t_add(g, first, positions_along(g, tokens, 1));
    } else {
        positions = with_shape(node, node->in[1], tokens, "position_ids");
    }
    node->out[0] = rotate_input(node, rotation_from_caches(node, 2, positions));
}

enum { TIME, HEIGHT, WIDTH, STREAMS };

/* Whether each pair takes its position from this stream: in one run, or every third pair. */
static Value pairs_of_stream(const OnnxNode *node, Dim pairs, const Dim *sections, int stream)
{
    Graph *g = node->g;
    int64_t layout = onnx_int(node, "mrope_layout", 0);
    Value pair = t_iota(g, pairs);
    if (layout == 0) {
        Dim first = stream == HEIGHT ? sections[TIME] : dim_add(sections[TIME], sections[HEIGHT]);
        Value end = t_dim(g, dim_add(first, sections[stream]));
        return t_binary(g, OP_AND, t_binary(g, OP_LESS_EQUAL, t_dim(g, first), pair),
                        t_binary(g, OP_LESS, pair, end));
    }
    if (layout != 1)
        return t_fail(g, "attribute 'mrope_layout' must be 0 or 1");
    Value turn = t_binary(g, OP_REM, pair, t_dim(g, dim(STREAMS)));
    Value end = t_dim(g, dim_scale(sections[stream], STREAMS));
    return t_binary(g, OP_AND, t_binary(g, OP_EQUAL, turn, t_dim(g, dim(stream))),
                    t_binary(g, OP_LESS, pair, end));
}

/* A token has a position in time, height and width, and each pair turns by one of the three. */
void lower_multimodal_rotary(Graph *g, OnnxNode *node)
{
    Dims sections = dims_of_integers(g, onnx_ints(node, "mrope_section"));
    if (!onnx_check_length(node, sections.count, STREAMS, "mrope_section") ||
        !onnx_check_rank(node, node->in[0], 3, 4, "the input"))
        return;
    Shape streams = shape_insert(tokens_of(node->in[0]), 0, dim(STREAMS));
    Value ids = with_shape(node, node->in[1], streams, "position_ids");
    Rotation rotation = rotation_from_caches(node, 2, t_pick(g, ids, 0, dim(TIME)));
    Dim pairs = shape_last(rotation.cosine->shape);
    require_partition(g, pairs, sections);
    for (int stream = HEIGHT; stream < STREAMS; stream++) {
        Rotation other = rotation_from_caches(node, 2, t_pick(g, ids, 0, dim(stream)));
        Value is_other = pairs_of_stream(node, pairs, sections.items, stream);
        rotation.cosine = t_select(g, is_other, other.cosine, rotation.cosine);
        rotation.sine = t_select(g, is_other, other.sine, rotation.sine);
    }
    double scale = onnx_float(node, "scale", 1);
    rotation.cosine = scaled(g, rotation.cosine, scale);
    rotation.sine = scaled(g, rotation.sine, scale);
    node->out[0] = rotate_input(node, rotation);
}
