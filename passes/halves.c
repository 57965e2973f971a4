/*
 * Half precision is storage. Rebuilding the graph turns the held types into f32 (ir/type.h), after
 * which a half is only ever cast, moved or stored. The rules here put the moves on the narrow side
 * of the casts, where they touch fewer bytes.
 */
#include "passes/rewrite.h"

static bool is_widened_half(Value v)
{
    return is_op(v, OP_CAST) && v->type == TYPE_F32 && type_is_half(v->operands[0]->type);
}

/* gather(f32(x)) -> f32(gather(x)), so that only the chosen elements are widened. */
static Value widen_later(Graph *g, Value v)
{
    Value operands[] = {v->operands[0]->operands[0], v->operands[v->operand_count - 1]};
    return t_cast(g, t_rebuild(g, v, operands), TYPE_F32);
}

static Value narrowed(Graph *g, Value x, Type type)
{
    return t_cast(g, is_widened_half(x) ? x->operands[0] : x, type);
}

/*
 * f16(concat(f32(past), x)) -> concat(past, f16(x)). A key-value cache then has the form in which
 * a state is appended to in place.
 */
static Value narrow_earlier(Graph *g, Value v)
{
    Value x = v->operands[0];
    if (x->primitive != T_CONCAT || !is_widened_half(x->operands[0]))
        return narrowed(g, x, v->type);
    Value *parts = ARENA_ARRAY(g->arena, Value, x->operand_count);
    for (int i = 0; i < x->operand_count; i++)
        parts[i] = narrowed(g, x->operands[i], v->type);
    return t_rebuild(g, x, parts);
}

/*
 * Parts of a small table, such as a transformer's positions, are read from the widened constant.
 * That is stored as halves anyway, and a cast after them needs its own kernel if it is broadcast.
 * A large table would take long to widen when compiling.
 */
static bool is_small_table(Value x)
{
    const int64_t most_elements = 1 << 22;
    return x->is_known && shape_count(x->shape).constant <= most_elements;
}

static bool chooses_elements(Value v)
{
    /* A slice of a constant may lie behind other views. */
    if (v->is_known)
        return v->primitive == T_GATHER || primitive_class(v->primitive) == VIEW;
    return (v->primitive == T_GATHER || v->primitive == T_SLICE) && !is_small_table(v->operands[0]);
}

static Value move_cast(Rewriter *r, Value v)
{
    if (is_op(v, OP_CAST) && type_is_half(v->type))
        return narrow_earlier(r->g, v);
    return chooses_elements(v) && is_widened_half(v->operands[0]) ? widen_later(r->g, v) : v;
}

Graph *widen_halves(const Graph *g)
{
    return rewrite(g, move_cast);
}
