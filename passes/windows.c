/* Gives some convolutions and pools a window that is cheaper to compute. */
#include "ir/evaluate/evaluate.h"
#include "passes/rewrite.h"
#include "support/integers.h"

#include <math.h>

/* One axis of the window. Along the others, each output reads its own position. */
static Window along_axis(const Window *window, int axis, Shape input)
{
    Window own = *window;
    for (int i = 0; i < own.rank; i++) {
        if (i == axis)
            continue;
        own.size[i] = dim(1);
        own.stride[i] = own.dilation[i] = 1;
        own.before[i] = dim(0);
        own.output[i] = input.dims[i + 1];
    }
    return own;
}

/* The maximum of a large square is that of the maxima of its rows: 2n terms in place of n^2. */
static Value separate_pool(Graph *g, Value pool)
{
    const int64_t least_size = 5;
    const Window *window = pool->attributes.window;
    if (pool->attributes.op != OP_MAX || !type_is_float(pool->type) || window->rank < 2)
        return pool;
    for (int i = 0; i < window->rank; i++)
        if (dim_range(window->size[i]).min < least_size * window->stride[i])
            return pool;
    Value x = pool->operands[0];
    for (int axis = window->rank - 1; axis >= 0; axis--) {
        Window own = along_axis(window, axis, x->shape);
        x = t_pool(g, OP_MAX, x, &own);
    }
    return x;
}

/* Drops the outer taps that read only padding, as a wide dilation has on a small image. */
static Value trim_conv(Graph *g, Value conv)
{
    Value x = conv->operands[0], filter = conv->operands[1];
    Window window = *conv->attributes.window;
    if (!type_is_float(conv->type) || !filter->is_known)
        return conv;
    for (int i = 0; i < window.rank; i++) {
        Dim before = window.before[i], extent = x->shape.dims[i + 1];
        if (!dim_is_constant(before) || !dim_is_constant(extent) ||
            !dim_is_constant(window.output[i]))
            continue;
        int64_t dilation = window.dilation[i];
        int64_t reach = (window.output[i].constant - 1) * window.stride[i];
        int64_t first = ceil_div(larger(before.constant - reach, 0), dilation);
        int64_t end = smaller(ceil_div(larger(extent.constant + before.constant, 0), dilation),
                              window.size[i].constant);
        if (first >= end)
            continue;
        filter = t_slice_axis(g, filter, i, dim(first), dim(end - first), 1);
        window.size[i] = dim(end - first);
        window.before[i] = dim_offset(before, -first * dilation);
        window.dilation[i] = end - first > 1 ? dilation : 1;
    }
    /* 0 times a weight that is not finite is NaN. */
    if (filter == conv->operands[1] || !isfinite(evaluate_largest(g, conv->operands[1])))
        return conv;
    return t_conv(g, x, filter, &window, conv->attributes.number);
}

/* A filter that covers its whole image is a 1x1 filter, for which a GEMM's rows span the batch. */
static Value flatten_conv(Graph *g, Value conv)
{
    Value x = conv->operands[0], filter = conv->operands[1];
    Window window = *conv->attributes.window;
    if (conv->attributes.number != 1 || !type_is_float(conv->type))
        return conv;
    for (int i = 0; i < window.rank; i++) {
        if (!dim_equal(window.size[i], x->shape.dims[i + 1]) || !dim_is(window.before[i], 0) ||
            window.dilation[i] != 1 || !dim_is(window.output[i], 1))
            return conv;
        window.size[i] = dim(1);
    }
    Dim depth = shape_count(shape_remove(x->shape, 0));
    Shape ones = shape_filled(window.rank, dim(1));
    x = t_reshape(g, x, shape_with(conv->shape, window.rank + 1, depth));
    filter = t_reshape(g, filter, shape_join(ones, SHAPE(depth, shape_last(filter->shape))));
    return t_conv(g, x, filter, &window, 1);
}

static Value simplify_window(Rewriter *r, Value v)
{
    if (v->is_known)
        return v;
    /* A filter that several convolutions share stays whole, so that it is stored once. */
    if (v->primitive == T_CONV && is_single_use(r, v->operands[1]))
        v = trim_conv(r->g, v);
    return v->primitive == T_POOL   ? separate_pool(r->g, v)
           : v->primitive == T_CONV ? flatten_conv(r->g, v)
                                    : v;
}

Graph *simplify_windows(const Graph *g)
{
    return rewrite(g, simplify_window);
}
