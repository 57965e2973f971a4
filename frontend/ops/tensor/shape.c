/* Operators that read a shape, or give the same elements another. */
#include "frontend/ranks.h"

#include <inttypes.h>

static int clamped_axis(int64_t axis, int rank)
{
    if (axis < 0)
        return axis < -rank ? 0 : (int)(axis + rank);
    return axis > rank ? rank : (int)axis;
}

void lower_shape(Graph *g, OnnxNode *node)
{
    const Shape *shape = &node->in[0]->shape;
    int start = clamped_axis(onnx_int(node, "start", 0), shape->rank);
    int end = clamped_axis(onnx_int(node, "end", shape->rank), shape->rank);
    int count = end > start ? end - start : 0;
    node->out[0] = t_dims(g, TYPE_I64, SHAPE(dim(count)), shape->dims + start);
}

void lower_size(Graph *g, OnnxNode *node)
{
    node->out[0] = t_dim(g, shape_count(node->in[0]->shape));
}

/* What -1 stands for. Equal extents cancel first, which is right even where they are 0. */
static Dim inferred_extent(Shape from, Shape others)
{
    for (int i = others.rank - 1; i >= 0; i--) {
        for (int j = 0; j < from.rank; j++) {
            if (dim_equal(others.dims[i], from.dims[j])) {
                others = shape_remove(others, i);
                from = shape_remove(from, j);
                break;
            }
        }
    }
    return dim_div(shape_count(from), shape_count(others));
}

/* An entry that is read from a tensor as the model runs may turn out to be 0 or -1. */
static bool is_read_at_run_time(Dim entry)
{
    return dim_as_symbol(entry) && dim_range(entry).min == -1;
}

/* Whether an entry that follows from other sizes, such as `batch`, may be a 0 that copies another.
 */
static bool may_copy(Graph *g, Dim entry, Dim copied)
{
    return !t_knows_at_most(g, dim(1), entry) && !t_knows_equal(g, entry, copied) &&
           !dim_is(dim_mod(copied, entry), 0) && !dim_broadcast_includes(copied, entry);
}

static Dim copy_if_zero(Graph *g, Dim entry, Shape from, int axis)
{
    if (dim_is(entry, 0) && axis >= from.rank)
        t_fail(g, "shape[%d] is 0, but the input has no axis %d to copy", axis, axis);
    if (axis >= from.rank || dim_is_constant(entry))
        return dim_is(entry, 0) && axis < from.rank ? from.dims[axis] : entry;
    Dim copied = from.dims[axis];
    if (is_read_at_run_time(entry))
        return dim_select(dim_test_equal(entry, dim(0)), copied, entry);
    if (!may_copy(g, entry, copied))
        return entry;
    if (!t_assumes(g, AMPLE_EXTENTS))
        return dim_alias("size", dim_madd(dim_test_less(entry, dim(1)), copied, entry));
    t_require_at_most(g, dim_min(copied, dim(1)), entry, "an extent of the new shape");
    return entry;
}

void lower_reshape(Graph *g, OnnxNode *node)
{
    Shape from = node->in[0]->shape;
    Shape entries = onnx_input_shape(node, 1, (Range){-1, DIM_LIMIT}, "shape");
    Shape to = entries, others = entries; /* In `others`, -1 counts as 1. */
    int unknown_count = 0;
    for (int axis = 0; axis < entries.rank; axis++) {
        Dim entry = entries.dims[axis];
        if (!onnx_flag(node, "allowzero", false))
            to.dims[axis] = copy_if_zero(g, entry, from, axis);
        others.dims[axis] = to.dims[axis];
        unknown_count += dim_is(entry, -1);
        if (dim_is(entry, -1) || is_read_at_run_time(entry))
            others.dims[axis] = dim_max(to.dims[axis], dim_test_less(entry, dim(0)));
        else
            t_require_at_most(g, dim(0), to.dims[axis], "an extent of the new shape");
    }
    if (unknown_count > 1)
        t_fail(g, "the shape %s has more than one -1", shape_string(g->arena, entries));

    Dim inferred = inferred_extent(from, others);
    for (int axis = 0; axis < entries.rank; axis++) {
        Dim entry = entries.dims[axis];
        if (dim_is(entry, -1))
            to.dims[axis] = inferred;
        else if (is_read_at_run_time(entry))
            to.dims[axis] = dim_max(to.dims[axis], dim_mul(dim_test_less(entry, dim(0)), inferred));
    }
    node->out[0] = t_reshape(g, node->in[0], to);
}

void lower_flatten(Graph *g, OnnxNode *node)
{
    Shape shape = node->in[0]->shape;
    int64_t given = onnx_int(node, "axis", 1);
    int axis = given == shape.rank ? shape.rank : onnx_resolve_axis(node, given, shape.rank);
    Dim rows = shape_count(shape_part(shape, 0, axis));
    Dim columns = shape_count(shape_part(shape, axis, shape.rank));
    node->out[0] = t_reshape(g, node->in[0], SHAPE(rows, columns));
}

/* The shapes that are left of `shape` without those of its first `count` extents that are 1. */
static const Forms *squeezed_forms(Graph *g, Shape shape, int count)
{
    if (!count)
        return forms_of_shape(g->arena, shape);
    Dim extent = shape.dims[count - 1];
    Dim is_one = t_knows_at_most(g, dim(2), extent) ? dim(0)
                 : t_knows_equal(g, extent, dim(1)) ? dim(1)
                                                    : dim_test_equal(extent, dim(1));
    const Forms *sides[2] = {0};
    for (int side = 0; side < 2; side++)
        if (!dim_is(is_one, !side))
            sides[side] =
                squeezed_forms(g, side ? shape_remove(shape, count - 1) : shape, count - 1);
    return dim_is_constant(is_one) ? sides[is_one.constant]
                                   : forms_either(g->arena, is_one, 0, sides[0], sides[1]);
}

void lower_squeeze(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    Axes axes = onnx_resolve_axes(node, onnx_input_or_ints(node, 1, "axes"), x->shape.rank);
    int open_count = 0;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        Dim extent = x->shape.dims[axis];
        open_count += !dim_is_constant(dim_test_equal(extent, dim(1)));
        if (axes.set >> axis & 1)
            t_require_equal(g, extent, dim(1), "the extent of a squeezed axis and 1");
    }
    if (axes.count)
        node->out[0] = without_axes(g, x, axes.set);
    else if (open_count > MAX_RANK_CONDITIONS)
        t_fail(g,
               "it has no axes, and %d open extents that may be 1, where the limit is %d; give it "
               "its axes, or fix some with --dim",
               open_count, MAX_RANK_CONDITIONS);
    else
        node->source->out[0] =
            item_of_forms(node->source->scope, x, squeezed_forms(g, x->shape, x->shape.rank));
}

void lower_unsqueeze(Graph *g, OnnxNode *node)
{
    Shape shape = node->in[0]->shape;
    if (!node->in[1])
        onnx_require(node, "axes");
    Integers list = onnx_input_or_ints(node, 1, "axes");
    Axes axes = onnx_resolve_axes(node, list, shape.rank + list.count);
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (axes.set >> axis & 1)
            shape = shape_insert(shape, axis, dim(1));
    node->out[0] = t_reshape(g, node->in[0], shape);
}

void lower_transpose(Graph *g, OnnxNode *node)
{
    int rank = node->in[0]->shape.rank;
    Axes axes = onnx_axes_or_all(node, onnx_ints(node, "perm"), rank);
    if (!onnx_check_length(node, axes.count, rank, "perm"))
        return;
    Permutation permutation = {rank};
    for (int axis = 0; axis < rank; axis++)
        permutation.axes[axis] = axes.is_given ? axes.items[axis] : rank - 1 - axis;
    node->out[0] = t_transpose(g, node->in[0], permutation);
}

/* Expand broadcasts both ways: an extent of 1 yields to the other, even if it is 1 only in some
 * runs. */
static Dim expanded_extent(Graph *g, Dim extent, Dim wanted)
{
    if (dim_equal(extent, wanted))
        return extent;
    t_require_at_most(g, dim(0), wanted, "an extent of the new shape");
    if (dim_is(extent, 1))
        return wanted;
    if (t_may_stretch(g, extent, wanted) && !dim_is(wanted, 1) &&
        (dim_proves_at_most(extent, dim(1)) || !t_assumes(g, EQUAL_EXTENTS)))
        return t_broadcast_shapes(g, SHAPE(extent), SHAPE(wanted)).dims[0];
    t_require_broadcast(g, extent, wanted);
    if (t_may_stretch(g, extent, wanted))
        t_require_equal(g, extent, dim_select(dim_test_equal(wanted, dim(1)), extent, wanted),
                        "an extent of the input and that of the new shape");
    return dim_is_constant(wanted) && wanted.constant > 1 ? wanted : extent;
}

/* To give a batch one timestep, say, is what Expand is for. So it is part of the usual graph. */
static bool is_spread_over_batch(Graph *g, Dim extent, Dim wanted)
{
    return !dim_is_constant(extent) && dim_is_small_symbol(wanted) &&
           t_may_stretch(g, extent, wanted) && t_assumes(g, EQUAL_EXTENTS);
}

void lower_expand(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    Shape shape = onnx_input_shape(node, 1, ANY_EXTENT, "shape");
    if (shape.rank < x->shape.rank)
        shape = shape_join(shape_filled(x->shape.rank - shape.rank, dim(1)), shape);
    x = t_with_rank(g, x, shape.rank);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (is_spread_over_batch(g, x->shape.dims[axis], shape.dims[axis]))
            x = t_stretch(g, x, axis, shape.dims[axis]);
        shape.dims[axis] = expanded_extent(g, x->shape.dims[axis], shape.dims[axis]);
    }
    node->out[0] = t_broadcast(g, x, shape);
}

void lower_tile(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    Shape repeats = onnx_input_shape(node, 1, ANY_EXTENT, "repeats");
    onnx_check_length(node, repeats.rank, x->shape.rank, "repeats");
    for (int axis = 0; axis < repeats.rank && !onnx_failed(node); axis++) {
        Shape shape = x->shape;
        Dim times = repeats.dims[axis];
        if (dim_is(times, 1))
            continue;
        t_require_at_most(g, dim(0), times, "a number of repeats");
        x = t_broadcast(g, t_insert_axis(g, x, axis), shape_insert(shape, axis, times));
        x = t_reshape(g, x, shape_with(shape, axis, dim_mul(times, shape.dims[axis])));
    }
    node->out[0] = x;
}

/* Before opset 6, Tile repeats one axis, and its operands have the type of the data. */
void lower_tile_one_axis(Graph *g, OnnxNode *node)
{
    int rank = node->in[0]->shape.rank;
    node->in[2] = t_cast(g, node->in[2], TYPE_I64);
    Integers axes = onnx_input_ints(node, 2, "axis");
    if (!onnx_check_length(node, axes.count, 1, "axis"))
        return;
    Value axis = t_dim(g, dim(onnx_resolve_axis(node, axes.items[0], rank)));
    Value times = t_cast(g, onnx_input_scalar(node, 1, "tiles"), TYPE_I64);
    node->in[1] =
        t_select(g, t_binary(g, OP_EQUAL, t_iota(g, dim(rank)), axis), times, t_dim(g, dim(1)));
    lower_tile(g, node);
}

void lower_reshape_by_attribute(Graph *g, OnnxNode *node)
{
    if (!onnx_require(node, "shape"))
        return;
    Integers entries = onnx_ints(node, "shape");
    node->in[1] = t_constant(g, TYPE_I64, SHAPE(dim(entries.count)), entries.items);
    lower_reshape(g, node);
}

/*
 * DepthToSpace and SpaceToDepth go through [batch, channel, row, block row, column, block column].
 */
typedef struct Blocks {
    Dim size;
    Permutation to_depth; /* Brings a block's two axes next to the channel. */
} Blocks;

static bool read_blocks(const OnnxNode *node, Blocks *blocks)
{
    static const char *const modes[] = {"DCR", "CRD", NULL};
    onnx_require(node, "blocksize");
    int64_t size = onnx_int(node, "blocksize", 1);
    if (size < 1 || size > DIM_LIMIT)
        t_fail(node->g, "the blocksize %" PRId64 " is out of range", size);
    blocks->size = dim(size);
    blocks->to_depth = onnx_choice(node, "mode", modes) ? PERMUTATION(0, 1, 3, 5, 2, 4)
                                                        : PERMUTATION(0, 3, 5, 1, 2, 4);
    return onnx_check_rank(node, node->in[0], 4, 4, "the input");
}

static Dim whole_blocks(Graph *g, Dim extent, Dim size)
{
    return whole_quotient(g, extent, size, "an extent and the part that fills blocks");
}

void lower_depth_to_space(Graph *g, OnnxNode *node)
{
    Blocks blocks;
    if (!read_blocks(node, &blocks))
        return;
    const Dim *in = node->in[0]->shape.dims;
    Dim size = blocks.size, channels = whole_blocks(g, in[1], dim_mul(size, size));
    Shape split = SHAPE(in[0], channels, in[2], size, in[3], size);
    Value x = t_reshape(g, node->in[0], shape_permute(split, blocks.to_depth));
    x = t_transpose(g, x, permutation_invert(blocks.to_depth));
    node->out[0] =
        t_reshape(g, x, SHAPE(in[0], channels, dim_mul(in[2], size), dim_mul(in[3], size)));
}

void lower_space_to_depth(Graph *g, OnnxNode *node)
{
    Blocks blocks;
    if (!read_blocks(node, &blocks))
        return;
    const Dim *in = node->in[0]->shape.dims;
    Dim size = blocks.size, rows = whole_blocks(g, in[2], size);
    Dim columns = whole_blocks(g, in[3], size);
    Value x = t_reshape(g, node->in[0], SHAPE(in[0], in[1], rows, size, columns, size));
    x = t_transpose(g, x, blocks.to_depth);
    node->out[0] =
        t_reshape(g, x, SHAPE(in[0], dim_mul(in[1], dim_mul(size, size)), rows, columns));
}
