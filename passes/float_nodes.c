/* Which of a quantized model's nodes are left in floats, for `inspect`. */
#include "ir/tensor/blocks.h"
#include "passes/passes.h"
#include "passes/quantized.h"

static const char *why_float(Graph *g, const Target *target, Value v)
{
    BlockProduct product;
    if (target->lacks_fpu && is_op(v, OP_QUANTIZE) && !v->is_known)
        return "it quantizes floats, which this CPU computes in software";
    if (v->is_known || !type_is_float(v->type) ||
        (match_block_product(g, target, v, &product) && product.activations))
        return NULL;
    if (v->primitive == T_MATMUL || v->primitive == T_CONV)
        return why_float_product(g, v);
    if (v->primitive == T_SOFTMAX || v->primitive == T_NORMALIZE || v->primitive == T_ATTENTION)
        return "it has no exact form in integers";
    if (v->primitive == T_LOOP || v->primitive == T_RESULT)
        return "its state is carried in floats";
    return NULL;
}

FloatNodes find_float_nodes(Graph *g, const Target *target, Arena *arena)
{
    FloatNodes nodes = {0};
    Table seen = {.arena = g->arena};
    bool is_quantized = false;
    Values order = graph_order(g, g->arena);
    for (int i = 0; i < order.count; i++) {
        Value v = order.items[i];
        is_quantized |= is_op(v, OP_DEQUANTIZE) || is_op(v, OP_QUANTIZE) || is_integer_product(v);
        const char *reason = why_float(g, target, v);
        if (reason && v->origin && !map_get(&seen, v->origin)) {
            map_put(&seen, v->origin, v);
            LIST_PUSH(arena, &nodes, (FloatNode){origin_string(arena, v->origin), reason});
        }
    }
    return is_quantized ? nodes : (FloatNodes){0};
}
