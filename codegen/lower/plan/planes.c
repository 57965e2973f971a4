#include "codegen/lower/plan/planes.h"

#include "ir/tensor/tensor.h"

/* Whether v transposes an image so that its last spatial axis is next to last, from the last. */
static bool puts_channels_last(Value v)
{
    int last = v->shape.rank - 1;
    return v->primitive == T_TRANSPOSE && v->attributes.permutation.axes[last - 1] == last;
}

bool puts_channels_first(Value v)
{
    int last = v->shape.rank - 1;
    return v->primitive == T_TRANSPOSE && v->attributes.permutation.axes[last] == last - 1;
}

/* The number of taps, or 0 if that is open or the window is too wide to stage. */
static int64_t count_taps(const Window *window)
{
    const int64_t most_elements = 1 << 12, most_stride = 16;
    int64_t taps = 1, span = 1;
    for (int i = 0; i < window->rank; i++) {
        if (!dim_is_constant(window->size[i]) || window->size[i].constant > most_elements ||
            window->dilation[i] > most_elements || window->stride[i] > most_stride)
            return 0;
        taps *= window->size[i].constant;
        span *= (window->size[i].constant - 1) * window->dilation[i] + 1;
        if (span > most_elements)
            return 0;
    }
    return taps;
}

/* A GEMM makes up for its transposes once each result takes enough terms, and Winograd sooner. */
static bool conv_suits_planes(const Target *target, Value conv, int64_t taps)
{
    const int64_t few_terms = 128, few_inputs = 8, many_terms = 1024;
    Shape filter = conv->operands[1]->shape;
    Dim inputs = filter.dims[filter.rank - 2], outputs = shape_last(filter);
    if (!dim_is_constant(inputs) || !dim_is_constant(outputs) || inputs.constant > many_terms)
        return false;
    if (outputs.constant / conv->attributes.number < target->lanes)
        return inputs.constant * taps <= many_terms;
    return inputs.constant * taps <= few_terms && (inputs.constant < few_inputs || taps < 9);
}

bool suits_planes(const Target *target, Value anchor)
{
    const int64_t few_taps = 9;
    const Window *window = anchor->attributes.window;
    if (!window || !window->rank || anchor->type != TYPE_F32 || target->is_gpu ||
        target->favours_size || anchor->is_known)
        return false;
    Value x = anchor->operands[0];
    int64_t taps = count_taps(window), channels = dim_typical(shape_last(x->shape));
    if (!taps || x->is_known || shape_is_empty(x->shape) ||
        !(dim_is(shape_last(x->shape), 1) || puts_channels_last(x)) ||
        4 * dim_typical(window->output[window->rank - 1]) < (int64_t)3 * target->lanes)
        return false;
    /* Along the channels, a run of windows shares its loads, which are also aligned. */
    bool slides = anchor->primitive == T_POOL || anchor->attributes.number == channels;
    if (slides && channels >= target->lanes && taps > few_taps && window->rank > 1)
        return false;
    return anchor->primitive == T_POOL || conv_suits_planes(target, anchor, taps);
}

/* How many anchors that suit planes v follows from, or many if another could be fused there. */
static int count_sources(const Target *target, Value v, int depth)
{
    const int many = 2;
    if (v->is_known || puts_channels_last(v))
        return 0;
    if (v->primitive != T_ELEMENTWISE || !depth)
        return suits_planes(target, v) ? 1 : many;
    int count = 0;
    for (int i = 0; i < v->operand_count; i++) {
        int own = shape_equal(v->operands[i]->shape, v->shape)
                      ? count_sources(target, v->operands[i], depth - 1)
                      : 0;
        count = own > count ? own : count;
    }
    return count;
}

bool leads_from_planes(const Target *target, Value transpose)
{
    const int most_depth = 6;
    return puts_channels_first(transpose) && transpose->shape.rank >= 3 &&
           count_sources(target, transpose->operands[0], most_depth) == 1;
}
