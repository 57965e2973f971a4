#include "passes/rewrite.h"

typedef struct Walk {
    Rewriter rewriter;
    const Graph *source;
    Rule rule;
    Arena *scratch;
    Value *rewritten; /* By id in the source. */
    int *source_uses; /* Likewise. */
    int next_effect;
} Walk;

int use_count(const Rewriter *r, Value v)
{
    const int *count = map_get(&r->uses, v);
    return count ? *count : 0;
}

bool is_single_use(const Rewriter *r, Value v)
{
    return use_count(r, v) <= 1;
}

static void add_uses(Walk *walk, Value v, int added)
{
    int *count = map_get(&walk->rewriter.uses, v);
    if (!count) {
        count = ARENA_NEW(walk->scratch, int);
        map_put(&walk->rewriter.uses, v, count);
    }
    *count += added;
}

static void count_source_uses(Walk *walk, Values order)
{
    const Graph *source = walk->source;
    for (int i = 0; i < order.count; i++)
        for (int j = 0; j < order.items[i]->operand_count; j++)
            walk->source_uses[order.items[i]->operands[j]->id]++;
    for (int i = 0; i < source->effects.count; i++)
        if (source->effects.items[i].value)
            walk->source_uses[source->effects.items[i].value->id]++;
    for (int i = 0; i < source->outputs.count; i++)
        walk->source_uses[source->outputs.items[i].value->id]++;
}

/* Copies effects up to a definition whose value is yet to come, so that all keep their order. */
static void copy_ready_effects(Walk *walk)
{
    Graph *g = walk->rewriter.g;
    for (; walk->next_effect < walk->source->effects.count; walk->next_effect++) {
        Effect effect = walk->source->effects.items[walk->next_effect];
        if (effect.value && !(effect.value = walk->rewritten[effect.value->id]))
            return;
        graph_add_effect(g, effect);
    }
}

/* An input that has just become integers stands for the floats that it replaces. */
static Value rebuild_input(Graph *g, Value old)
{
    const Port *port = &g->inputs.items[old->attributes.number];
    if (port->value->type == computed_type(old->type))
        return port->value;
    Value scale = t_number(g, TYPE_F32, port->quantization.scale);
    return t_dequantize(g, scale, port->value,
                        t_number(g, port->value->type, port->quantization.zero));
}

static Value rebuild(Walk *walk, Value old, const Value *operands)
{
    Graph *g = walk->rewriter.g;
    if (old->primitive == T_INPUT)
        return rebuild_input(g, old);
    Node like = *old;
    like.type = computed_type(old->type);
    if (old->primitive != T_LOOP)
        return t_rebuild(g, &like, operands);
    Loop loop = *old->attributes.loop;
    loop.body = rewrite_with(loop.body, walk->rule, walk->rewriter.context);
    if (!loop.body)
        return old;
    like.attributes.loop = &loop;
    return t_rebuild(g, &like, operands);
}

static bool rewrite_value(Walk *walk, Value old)
{
    Graph *g = walk->rewriter.g;
    Value *operands = ARENA_ARRAY(walk->scratch, Value, old->operand_count);
    for (int i = 0; i < old->operand_count; i++)
        operands[i] = walk->rewritten[old->operands[i]->id];
    g->origin = old->origin;
    Value v = rebuild(walk, old, operands);
    if (!failed(g->diagnostic))
        v = walk->rule(&walk->rewriter, v);
    if (failed(g->diagnostic)) {
        fail_context(g->diagnostic, "%s", origin_string(g->arena, old->origin));
        return false;
    }
    ASSERT(v->type == computed_type(old->type) && shape_equal(v->shape, old->shape));

    /* A node that folded to its operand adds its uses to that operand's, minus its own use of
     * it. */
    int uses = walk->source_uses[old->id];
    for (int i = 0; i < old->operand_count; i++)
        uses -= operands[i] == v;
    add_uses(walk, v, uses);
    walk->rewritten[old->id] = v;
    return true;
}

Graph *rewrite(const Graph *source, Rule rule)
{
    return rewrite_with(source, rule, NULL);
}

Graph *rewrite_with(const Graph *source, Rule rule, const void *context)
{
    Arena *scratch = arena_create();
    Graph *g = graph_create_like(source);
    g->states = source->states;
    g->assumptions = NULL;
    Walk walk = {{g, {.arena = scratch}, context}, source, rule, scratch};
    walk.rewritten = ARENA_ARRAY(g->arena, Value, source->node_count);
    g->source = source;
    g->rewritten = walk.rewritten;
    g->rewritten_count = source->node_count;
    walk.source_uses = ARENA_ARRAY(scratch, int, source->node_count);
    Values order = graph_order(source, scratch);
    count_source_uses(&walk, order);

    for (int i = 0; i < source->inputs.count; i++) {
        Port input = source->inputs.items[i];
        g->origin = input.value->origin;
        Type type = input.quantization.scale ? input.quantization.type : input.value->type;
        input.value = graph_add_input(g, input.name, computed_type(type), input.value->shape);
        g->inputs.items[i] = input;
    }
    copy_ready_effects(&walk);
    for (int i = 0; i < order.count && rewrite_value(&walk, order.items[i]); i++)
        copy_ready_effects(&walk);
    for (int i = 0; i < source->outputs.count; i++) {
        Port output = source->outputs.items[i];
        output.value = walk.rewritten[output.value->id];
        LIST_PUSH(g->arena, &g->outputs, output);
    }
    g->origin = NULL;
    arena_destroy(scratch);
    return failed(g->diagnostic) ? NULL : g;
}

void replace_output(Graph *g, int number, Value v)
{
    ((Value *)g->rewritten)[g->source->outputs.items[number].value->id] = v;
    g->outputs.items[number].value = v;
}

bool is_op(Value v, ScalarOp op)
{
    return v->primitive == T_ELEMENTWISE && v->attributes.op == op;
}

bool match_with_number(Value v, ScalarOp op, double number, Value *x)
{
    if (!is_op(v, op) || !t_is_number(v->operands[1], number))
        return false;
    *x = v->operands[0];
    return true;
}

bool match_number(Value v, double *number)
{
    Scalar scalar;
    if (!t_as_scalar(v, &scalar))
        return false;
    *number = scalar_as_double(v->type, scalar);
    return true;
}

bool is_wide_float(Type type)
{
    return type == TYPE_F32 || type == TYPE_F64;
}
