/* Rotary position embedding. */
#include "frontend/ops/nn/attention.h"

/* [batch, 1, time, pairs] */
static Value for_all_heads(const OnnxNode *node, Value table, Dim pairs)
{
    t_require_equal(node->g, shape_last(table->shape), pairs,
                    "the width of a cache and half the rotated depth");
    return t_insert_axis(node->g, table, 1);
}

static Value interleave(Graph *g, const Value *halves)
{
    Shape shape = halves[0]->shape;
    Value columns[] = {t_insert_axis(g, halves[0], 4), t_insert_axis(g, halves[1], 4)};
    return t_reshape(g, t_concat(g, columns, 2, 4),
                     shape_with(shape, 3, dim_scale(shape.dims[3], 2)));
}

/* Each pair (a, b) becomes (a cos - b sin, a sin + b cos). */
Value rotate_heads(const OnnxNode *node, Value x, const Rotation *rotation)
{
    Graph *g = node->g;
    if (!onnx_check_rank(node, x, 4, 4, "the input"))
        return x;
    Dim depth = x->shape.dims[3], rotated = rotation->depth;
    t_require_at_most(g, dim(0), rotated, "the rotated depth");
    t_require_at_most(g, rotated, depth, "the rotated depth");
    Dim half = whole_quotient(g, rotated, dim(2), "the rotated depth and that of its whole pairs");
    Value cosine = for_all_heads(node, rotation->cosine, half);
    Value sine = for_all_heads(node, rotation->sine, half);

    bool is_interleaved = rotation->is_interleaved;
    int step = is_interleaved ? 2 : 1;
    Value a = t_slice_axis(g, x, 3, dim(0), half, step);
    Value b = t_slice_axis(g, x, 3, is_interleaved ? dim(1) : half, half, step);
    Value turned[2];
    turned[0] = t_mul(g, a, cosine); /* Apart, to order the checks that each table may add. */
    turned[0] = t_sub(g, turned[0], t_mul(g, b, sine));
    turned[1] = t_add(g, t_mul(g, a, sine), t_mul(g, b, cosine));
    Value joined = is_interleaved ? interleave(g, turned) : t_concat(g, turned, 2, 3);
    Value parts[] = {t_reshape(g, joined, shape_with(x->shape, 3, rotated)),
                     t_slice_axis(g, x, 3, rotated, dim_sub(depth, rotated), 1)};
    return t_concat(g, parts, 2, 3);
}

/* [batch, time, pairs] */
static Value read_table(const OnnxNode *node, int input)
{
    Graph *g = node->g;
    Value table = node->in[input], ids = node->in[3];
    if (!onnx_check_rank(node, table, ids ? 2 : 3, ids ? 2 : 3, "a cache") || !ids)
        return table;
    return t_gather(g, table, t_check_index(g, ids, table->shape.dims[0]), 0);
}

void lower_rotary_embedding(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    bool is_packed = x->shape.rank == 3;
    if (is_packed)
        x = split_heads(node, x, read_head_count(node, "num_heads"));
    int64_t declared = onnx_int(node, "rotary_embedding_dim", 0);
    Rotation rotation = {.depth = declared ? dim(declared) : shape_last(x->shape),
                         .is_interleaved = onnx_flag(node, "interleaved", false)};
    rotation.cosine = read_table(node, 1);
    rotation.sine = read_table(node, 2);
    Value y = rotate_heads(node, x, &rotation);
    node->out[0] = is_packed ? join_heads(g, y) : y;
}
