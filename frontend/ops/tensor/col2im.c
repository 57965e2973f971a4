/* Col2Im, which adds overlapping blocks up into an image. */
#include "frontend/ops/nn/window.h"
#include "support/integers.h"

/*
 * Sums x over the axis `taps`, moving tap number i forward by i * step along `axis`. Each stretch
 * of the result has its own set of taps, so nothing is padded.
 */
static Value add_shifted(Graph *g, Value x, int taps, int axis, int64_t step)
{
    int64_t count = x->shape.dims[taps].constant;
    Dim length = x->shape.dims[axis], start = dim(0);
    Value *stretches = ARENA_ARRAY(g->arena, Value, 2 * count - 1);
    for (int64_t i = 0; i < 2 * count - 1; i++) {
        int64_t first = larger(i - count + 1, 0), last = smaller(i, count - 1);
        Dim end = last < count - 1 ? dim((i + 1) * step) : dim_offset(length, first * step);
        for (int64_t tap = first; tap <= last; tap++) {
            Value term =
                t_slice_axis(g, x, axis, dim_offset(start, -tap * step), dim_sub(end, start), 1);
            term = t_slice_axis(g, term, taps, dim(tap), dim(1), 1);
            stretches[i] = tap > first ? t_add(g, stretches[i], term) : term;
        }
        start = end;
    }
    return t_pick(g, t_concat(g, stretches, (int)(2 * count - 1), axis), taps, dim(0));
}

/* Whether few blocks overlap, and in a way that add_blocks can spell. */
static bool overlaps_simply(const Window *window)
{
    const int64_t most_overlap = 8;
    for (int i = 0; i < window->rank; i++) {
        if (!dim_is_constant(window->size[i]) || (window->stride[i] > 1 && window->dilation[i] > 1))
            return false;
        int64_t overlap = ceil_div(window->size[i].constant, window->stride[i]);
        if (overlap > most_overlap ||
            dim_range(window->output[i]).min < (overlap - 1) * window->dilation[i])
            return false;
    }
    return true;
}

/* From x[planes, taps..., blocks...] to [planes, padded...], one axis after another. */
static Value add_blocks(Graph *g, Value x, const Window *window, Shape padded)
{
    Value zero = number_like(g, x, 0);
    Shape none = shape_filled(x->shape.rank, dim(0));
    int rank = window->rank;
    for (int i = 0; i < rank; i++) {
        /* A block is a few strides long, and each of those lands on one of the image. */
        Dim stride = dim(window->stride[i]), overlap = dim_ceil_div(window->size[i], stride);
        Dim missing = dim_sub(dim_mul(overlap, stride), window->size[i]);
        x = t_pad(g, x, none, shape_with(none, i + 1, missing), zero);
        x = t_reshape(g, x, shape_insert(shape_with(x->shape, i + 1, stride), i + 1, overlap));
        x = add_shifted(g, x, i + 1, rank + i + 2, window->dilation[i]);
    }
    Permutation interleaved = {.rank = x->shape.rank};
    Shape covered = shape_part(x->shape, 0, rank + 1), rest = shape_part(none, 0, rank + 1);
    for (int i = 1; i <= rank; i++) {
        interleaved.axes[2 * i - 1] = rank + i;
        interleaved.axes[(ptrdiff_t)2 * i] = i;
        covered.dims[i] = dim_mul(x->shape.dims[i], x->shape.dims[rank + i]);
        rest.dims[i] = dim_max(dim_sub(padded.dims[i - 1], covered.dims[i]), dim(0));
    }
    x = t_reshape(g, t_transpose(g, x, interleaved), covered);
    return t_pad(g, x, shape_part(none, 0, rank + 1), rest, zero);
}

/* The same for any blocks. */
static Value scatter_blocks(Graph *g, Value x, const Window *window, Shape padded)
{
    int rank = window->rank;
    Shape terms = shape_remove(x->shape, 0);
    Value positions[MAX_SPATIAL_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        positions[axis] =
            t_add(g, scaled(g, positions_along(g, terms, axis), (double)window->dilation[axis]),
                  scaled(g, positions_along(g, terms, rank + axis), (double)window->stride[axis]));
    Dim planes = x->shape.dims[0];
    Value updates = t_move_axis(g, t_reshape(g, x, SHAPE(planes, shape_count(terms))), 0, 1);
    Value y = t_broadcast(g, number_like(g, x, 0), SHAPE(shape_count(padded), planes));
    y = t_scatter(g, x->type == TYPE_BOOL ? OP_OR : OP_ADD, y,
                  flattened(g, offsets_at(g, padded, positions, rank)), updates, NULL);
    return t_reshape(g, t_move_axis(g, y, 1, 0), shape_insert(padded, 0, planes));
}

/* Adds each element of each block to its place in the padded image, which is then cropped. */
void lower_col2im(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    Shape image = onnx_input_shape(node, 1, ANY_EXTENT, "image_shape");
    Shape block = onnx_input_shape(node, 2, (Range){1, DIM_LIMIT}, "block_shape");
    int rank = image.rank;
    if (rank < 1 || rank > MAX_SPATIAL_RANK)
        t_fail(g, "'image_shape' must have from 1 to %d elements", MAX_SPATIAL_RANK);
    if (!onnx_check_rank(node, x, 3, 3, "the input") ||
        !onnx_check_length(node, block.rank, rank, "block_shape"))
        return;
    Window window = {.rank = rank};
    int64_t pads[2 * MAX_SPATIAL_RANK];
    read_axis_list(node, "strides", rank, 1, window.stride);
    read_axis_list(node, "dilations", rank, 1, window.dilation);
    read_axis_list(node, "pads", 2 * rank, 0, pads);
    Shape padded = image, terms = shape_join(block, block);
    for (int axis = 0; axis < rank; axis++) {
        window.size[axis] = block.dims[axis];
        padded.dims[axis] = dim_offset(image.dims[axis], pads[axis] + pads[rank + axis]);
        Dim span = window_span(&window, axis);
        t_require_at_most(g, dim(1), block.dims[axis], "the size of a block");
        t_require_at_most(g, dim(0), image.dims[axis], "the size of the image");
        t_require_at_most(g, span, padded.dims[axis], "a block's extent in the padded image");
        terms.dims[rank + axis] = window.output[axis] =
            dim_offset(dim_div(dim_sub(padded.dims[axis], span), dim(window.stride[axis])), 1);
    }
    Dim channels = whole_quotient(g, x->shape.dims[1], shape_count(block),
                                  "the rows of the input and of whole blocks");
    Shape planes = SHAPE(x->shape.dims[0], channels);
    t_require_equal(g, x->shape.dims[2], shape_count(shape_part(terms, rank, 2 * rank)),
                    "the numbers of blocks in the input and in the image");
    if (onnx_failed(node))
        return;

    x = t_reshape(g, x, shape_insert(terms, 0, shape_count(planes)));
    bool adds = x->type != TYPE_BOOL && overlaps_simply(&window);
    Value y = (adds ? add_blocks : scatter_blocks)(g, x, &window, padded);
    for (int axis = 0; axis < rank; axis++)
        y = t_slice_axis(g, y, axis + 1, dim(pads[axis]), image.dims[axis], 1);
    node->out[0] = t_reshape(g, y, shape_join(planes, image));
}
