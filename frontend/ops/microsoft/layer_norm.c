/* Layer normalization after a residual connection, and after BERT's embeddings. */
#include "frontend/ops/nn/normalization.h"
#include "frontend/ops/nn/quantize.h"

static Normalized normalize_last_axis(const OnnxNode *node, Value x, Value gamma, Value beta,
                                      bool is_centered)
{
    Shape row = SHAPE(shape_last(x->shape));
    if (!onnx_check_float(node, x, "the input") || !onnx_check_shape(node, gamma, row, "gamma") ||
        (beta && !onnx_check_shape(node, beta, row, "beta")))
        return (Normalized){0};
    LayerNorm norm = {gamma, beta, onnx_float(node, "epsilon", 1e-12F), is_centered,
                      x->shape.rank - 1};
    return normalize_layer(node, x, &norm);
}

static void normalize_sum(OnnxNode *node, Value beta, Value bias, bool is_centered)
{
    Graph *g = node->g;
    Value x = node->in[0];
    if (!onnx_check_rank(node, x, 2, 3, "the input") ||
        (bias && !onnx_check_shape(node, bias, SHAPE(shape_last(x->shape)), "the bias")))
        return;
    Value skip = t_broadcast(g, node->in[1], x->shape);
    Value sum = t_add(g, bias ? t_add(g, x, bias) : x, skip);
    Normalized result = normalize_last_axis(node, sum, node->in[2], beta, is_centered);
    node->out[0] = result.output;
    node->out[1] = result.mean;
    node->out[2] = result.inverse_deviation;
    node->out[3] = sum;
}

void lower_skip_layer_norm(Graph *g, OnnxNode *node)
{
    (void)g;
    normalize_sum(node, node->in[3], node->in[4], true);
}

void lower_skip_rms_norm(Graph *g, OnnxNode *node)
{
    (void)g;
    normalize_sum(node, NULL, node->in[3], false);
}

/* EmbedLayerNormalization and QEmbedLayerNormalization. */

enum { WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK };

/* Gives the floats for x, which is all or part of the table or parameter at `input`. */
typedef Value (*Decoder)(const OnnxNode *node, int input, Value x);

/* Without ids, token i takes row i. */
static Value rows_of_table(const OnnxNode *node, int input, Value ids, Decoder decode)
{
    Graph *g = node->g;
    Value table = node->in[input], words = node->in[WORDS];
    if (!onnx_check_rank(node, table, 2, 2, "an embedding table"))
        return table;
    Dim rows = table->shape.dims[0], tokens = node->in[WORD_IDS]->shape.dims[1];
    t_require_equal(g, table->shape.dims[1], shape_last(words->shape), "the widths of the tables");
    if (ids)
        return decode(node, input, t_gather(g, table, checked_from_front(g, ids, rows), 0));
    t_require_at_most(g, tokens, rows, "the number of tokens");
    return decode(node, input, t_slice_axis(g, table, 0, dim(0), tokens, 1));
}

/* The number of ones in each row of the mask, or zeros if there is none. */
static Value mask_lengths(const OnnxNode *node, Shape tokens)
{
    Graph *g = node->g;
    Value mask = node->in[MASK];
    if (!mask || !onnx_check_shape(node, mask, tokens, "the mask"))
        return zeros_of(g, TYPE_I32, SHAPE(tokens.dims[0]));
    Value ones = t_cast(g, t_binary(g, OP_EQUAL, mask, number_like(g, mask, 1)), TYPE_I32);
    return t_reshape(g, t_reduce(g, OP_ADD, ones, axis_range(1, 2)), SHAPE(tokens.dims[0]));
}

static void embed(OnnxNode *node, Value position_ids, Decoder decode)
{
    Graph *g = node->g;
    Value ids = node->in[WORD_IDS], segment_ids = node->in[SEGMENT_IDS];
    if (!node->in[WORDS] || !node->in[POSITIONS] || !node->in[GAMMA] || !node->in[BETA] ||
        !segment_ids != !node->in[SEGMENTS]) {
        t_fail(g, "it needs the tables of words and positions, gamma and beta, and both or neither "
                  "of segment_ids and their table");
        return;
    }
    if (!onnx_check_rank(node, ids, 2, 2, "input_ids") ||
        (segment_ids && !onnx_check_shape(node, segment_ids, ids->shape, "segment_ids")))
        return;
    Value sum = rows_of_table(node, WORDS, ids, decode);
    Shape shape = sum->shape;
    sum =
        t_add(g, sum, t_broadcast(g, rows_of_table(node, POSITIONS, position_ids, decode), shape));
    if (segment_ids)
        sum = t_add(g, sum,
                    t_broadcast(g, rows_of_table(node, SEGMENTS, segment_ids, decode), shape));
    Value gamma = decode(node, GAMMA, node->in[GAMMA]), beta = decode(node, BETA, node->in[BETA]);
    node->out[0] = normalize_last_axis(node, sum, gamma, beta, true).output;
    node->out[1] = mask_lengths(node, ids->shape);
    node->out[2] = sum;
}

static Value as_stored(const OnnxNode *node, int input, Value x)
{
    (void)node;
    (void)input;
    return x;
}

void lower_embed_layer_norm(Graph *g, OnnxNode *node)
{
    (void)g;
    /* It only tells ONNX Runtime's shape inference whether the second output is there. */
    onnx_ignore(node, "mask_index_type");
    embed(node, node->in[8], as_stored);
}

/* The five scales follow the mask, in the order of their tensors, and the zero points follow them.
 */
static Value from_integers(const OnnxNode *node, int input, Value x)
{
    enum { FIRST_SCALE = MASK + 1, FIRST_ZERO = FIRST_SCALE + 5 };
    Value scale = onnx_input_scalar(node, FIRST_SCALE + input - WORDS, "a scale");
    Value zero = onnx_input_scalar(node, FIRST_ZERO + input - WORDS, "a zero point");
    if (!scale || !zero)
        return t_fail(node->g, "input %d needs a scale and a zero point", input);
    return dequantized(node->g, x, (Steps){scale, zero});
}

void lower_quantized_embedding(Graph *g, OnnxNode *node)
{
    (void)g;
    embed(node, NULL, from_integers);
}
