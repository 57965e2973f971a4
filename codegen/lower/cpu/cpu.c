#include "codegen/lower/cpu/cpu.h"

#include "codegen/lower/access/window.h"
#include "ir/tensor/tensor.h"

static bool can_tune(Value anchor)
{
    if (has_empty_operand(anchor))
        return false;
    Type type = anchor->type;
    bool pools_bytes = anchor->primitive == T_POOL && type_is_integer(type) && type_bits(type) == 8;
    return type == TYPE_F32 || is_integer_product(anchor) || pools_bytes;
}

static void schedule_window(Kernel *k)
{
    const Window *window = k->anchor->attributes.window;
    bool slides = has_short_lines(window) ||
                  (dim_is_constant(window->size[window->rank - 1]) && !k->target->favours_size);
    (slides ? schedule_sliding : schedule_generic)(k);
}

static void schedule_conv(Kernel *k)
{
    int out_size = k->strip ? k->strip->winograd_out_size : winograd_out_size(k);
    if (conv_is_depthwise(k->anchor) || has_narrow_groups(k))
        schedule_window(k);
    else if (suits_dots(k))
        schedule_dots(k);
    else if (out_size)
        schedule_winograd(k, out_size);
    else
        schedule_gemm(k);
}

static void schedule_matmul(Kernel *k)
{
    const Grouping *grouping = &k->lowering->grouping;
    BlockProduct product;
    if (kernel_lanes(k) == 1 || k->target->favours_size ||
        !match_block_product(k->group->graph, k->target, k->anchor, &product)) {
        (suits_dots(k) ? schedule_dots : suits_gemv(k) ? schedule_gemv : schedule_gemm)(k);
        return;
    }
    /* Where another node has the lhs stored as floats, its integers may be gone by now. */
    if (product.activations && (grouping_place(grouping, product.activations) ||
                                grouping_place(grouping, k->anchor->operands[0])))
        product.activations = NULL;
    schedule_block_gemm(k, &product);
}

static void schedule_tuned(Kernel *k)
{
    Primitive primitive = k->anchor->primitive;
    if (primitive == T_MATMUL)
        schedule_matmul(k);
    else if (primitive == T_CONV)
        schedule_conv(k);
    else if (primitive == T_POOL)
        schedule_window(k);
    else if (primitive == T_SOFTMAX)
        schedule_softmax(k);
    else if (primitive == T_REDUCE && reduces_long_columns(k))
        schedule_columns(k);
    else
        schedule_generic(k);
}

static void schedule_untuned(Kernel *k)
{
    bool is_matmul = k->anchor->primitive == T_MATMUL && !has_empty_operand(k->anchor);
    (is_matmul && !k->target->favours_size ? schedule_unpacked_matmul : schedule_generic)(k);
}

void schedule_for_cpu(Kernel *k)
{
    Primitive primitive = k->anchor ? k->anchor->primitive : T_ELEMENTWISE;
    if (k->group->chain)
        schedule_chain(k);
    else if (k->group->turn && !k->strip)
        schedule_turn(k);
    else if (k->group->is_shift)
        schedule_shift(k);
    else if (!k->anchor)
        schedule_moves(k);
    else if (k->group->is_on_planes)
        schedule_planes(k);
    else if (primitive == T_ATTENTION)
        schedule_attention(k);
    else if (primitive == T_FOREST)
        schedule_forest(k);
    else if (primitive == T_SORT)
        schedule_sort(k);
    else if (primitive == T_SURVIVORS)
        schedule_survivors(k);
    else
        (can_tune(k->anchor) ? schedule_tuned : schedule_untuned)(k);
}
