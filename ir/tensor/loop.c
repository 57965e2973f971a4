/* The builder of loops. It copies the body, moving the known operands into it as constants, so that
 * weights can be folded and packed there as anywhere else. */
#include "ir/tensor/internal.h"

/* Rebuilds `root`, a value of `from`, in `to`. `copies` is indexed by id, and holds the inputs. */
static Value copy_value(Graph *to, const Graph *from, Value root, Value *copies, Arena *scratch)
{
    Values order = graph_order_from(from, &root, 1, scratch);
    for (int i = 0; i < order.count; i++) {
        Value v = order.items[i];
        if (copies[v->id])
            continue;
        Value *operands = ARENA_ARRAY(scratch, Value, v->operand_count);
        for (int j = 0; j < v->operand_count; j++)
            operands[j] = copies[v->operands[j]->id];
        to->origin = v->origin;
        copies[v->id] = t_rebuild(to, v, operands);
    }
    return copies[root->id];
}

Value t_transplant(Graph *g, const Graph *from, Value v)
{
    Value source = v->primitive == T_BROADCAST && !shape_is_constant(v->shape) ? v->operands[0] : v;
    if (!source->is_known && source->primitive != T_DIMS)
        return NULL;
    const Origin *origin = g->origin;
    Arena *scratch = arena_create();
    v = copy_value(g, from, v, ARENA_ARRAY(scratch, Value, from->node_count), scratch);
    arena_destroy(scratch);
    g->origin = origin;
    return v;
}

static bool body_defines(const Graph *body, Dim a)
{
    for (int i = 0; i < body->effects.count; i++) {
        const Effect *effect = &body->effects.items[i];
        if (effect->kind == EFFECT_DEFINE && dim_mentions(a, dim_as_symbol(effect->left)))
            return true;
        if (effect->value && effect->kind == EFFECT_LOOP &&
            !loop_keeps(effect->value->attributes.loop, a))
            return true;
    }
    return false;
}

bool loop_keeps(const Loop *loop, Dim a)
{
    for (int i = 0; i < loop->sizes.count; i++)
        if (dim_mentions(a, loop->sizes.items[i].symbol))
            return false;
    return !(loop->iteration && dim_mentions(a, loop->iteration)) && !body_defines(loop->body, a);
}

Shape loop_resize(const Loop *loop, Shape carried, bool is_next)
{
    Shape shape = carried;
    for (int axis = 0; axis < carried.rank; axis++)
        for (int i = 0; i < loop->sizes.count; i++)
            if (dim_as_symbol(carried.dims[axis]) == loop->sizes.items[i].symbol)
                shape.dims[axis] = is_next ? loop->sizes.items[i].next : loop->sizes.items[i].first;
    return shape;
}

static bool needs_sizes_each_trip(const Graph *g, const Loop *loop)
{
    const Graph *body = loop->body;
    /* The checks of a branch that is not taken must not be made. */
    bool needs = loop->sizes.count || (body->effects.count && dim_range(loop->trips).max <= 1);
    for (int i = 0; i < body->effects.count; i++) {
        const Effect *effect = &body->effects.items[i];
        needs |=
            effect->value || !loop_keeps(loop, effect->left) || !loop_keeps(loop, effect->right);
    }
    Arena *scratch = arena_create();
    Values order = graph_order(body, scratch);
    for (int i = 0; i < order.count && !needs; i++)
        for (int axis = 0; axis < order.items[i]->shape.rank; axis++)
            needs |= !loop_keeps(loop, order.items[i]->shape.dims[axis]);
    arena_destroy(scratch);
    /* Nor must those of a loop that makes no trip, but that is rare. */
    return needs || (body->effects.count && !t_knows_at_most(g, dim(1), loop->trips) &&
                     !t_assumes(g, AMPLE_EXTENTS));
}

/* Requires x to have this type and shape, and gives it exactly these formulas as extents. */
static Value fit(Graph *g, Value x, Type type, Shape shape, const char *what)
{
    if (!poisoned(g) && (x->type != type || x->shape.rank != shape.rank))
        t_fail(g, "a loop expects %s%s, but %s is %s%s", type_name(type),
               shape_string(g->arena, shape), what, type_name(x->type),
               shape_string(g->arena, x->shape));
    for (int axis = 0; axis < shape.rank && !poisoned(g); axis++)
        t_require_equal(g, x->shape.dims[axis], shape.dims[axis],
                        "the extents of a value on each trip of a loop");
    return relabel(g, x, shape);
}

/* Adds the body's inputs, leaving out those that it never reads, and returns their operands. */
static Values copy_inputs(Graph *g, const Loop *loop, const Value *operands, Graph *body,
                          Value *copies, Arena *scratch)
{
    const Graph *source = loop->body;
    bool *is_read = ARENA_ARRAY(scratch, bool, source->node_count);
    Values order = graph_order(source, scratch), kept = {0};
    for (int i = 0; i < order.count; i++)
        is_read[order.items[i]->id] = true;
    for (int i = 0; i < source->inputs.count && !poisoned(g); i++) {
        Value input = source->inputs.items[i].value;
        bool is_carried = i < loop->carried_count;
        if (!is_carried && !is_read[input->id])
            continue;
        Value operand =
            fit(g, operands[i], input->type, loop_resize(loop, input->shape, false), "its operand");
        copies[input->id] = is_carried ? NULL : t_transplant(body, g, operand);
        if (copies[input->id])
            continue;
        copies[input->id] =
            graph_add_input(body, source->inputs.items[i].name, input->type, input->shape);
        LIST_PUSH(scratch, &kept, operand);
    }
    return kept;
}

static void copy_effects_and_outputs(const Loop *loop, Graph *body, Value *copies, Arena *scratch)
{
    const Graph *source = loop->body;
    for (int i = 0; i < source->effects.count; i++) {
        Effect effect = source->effects.items[i];
        if (effect.value)
            effect.value = copy_value(body, source, effect.value, copies, scratch);
        graph_add_effect(body, effect);
    }
    for (int i = 0; i < source->outputs.count && !poisoned(body); i++) {
        Port port = source->outputs.items[i];
        Value output = copy_value(body, source, port.value, copies, scratch);
        if (i < loop->carried_count) {
            Value input = body->inputs.items[i].value;
            output = fit(body, output, input->type, loop_resize(loop, input->shape, true),
                         "the next value");
        }
        graph_add_output(body, port.name, output);
    }
}

/* `decides` is set for a new loop, whose is_effect is yet to be decided, and not for a pass's
 * copy. */
static Value make_loop(Graph *g, const Loop *loop, const Value *operands, bool decides)
{
    if (poisoned(g))
        return poison(g);
    ASSERT(loop->carried_count <= loop->body->inputs.count &&
           loop->carried_count <= loop->body->outputs.count);
    Arena *scratch = arena_create();
    Loop own = *loop;
    own.body = graph_create_like(g);
    Value *copies = ARENA_ARRAY(scratch, Value, loop->body->node_count);
    Values kept = copy_inputs(g, loop, operands, own.body, copies, scratch);
    if (!poisoned(g))
        copy_effects_and_outputs(loop, own.body, copies, scratch);
    if (decides && !poisoned(g))
        own.is_effect = needs_sizes_each_trip(g, &own);
    if (!own.is_effect) {
        /* Its checks are the same on each trip, so they are made once, before it. */
        for (int i = 0; i < own.body->effects.count; i++)
            add_check(g, own.body->effects.items[i]);
        own.body->effects.count = 0;
    }

    /* The node stands for all the results, so its own type and shape mean nothing. */
    Node node = {T_LOOP, TYPE_BOOL, SCALAR_SHAPE, kept.count, kept.items, .attributes.loop = &own};
    Value result = poisoned(g) ? poison(g) : graph_intern(g, &node);
    arena_destroy(scratch);
    return result;
}

Value build_loop(Graph *g, const Loop *loop, const Value *operands)
{
    return make_loop(g, loop, operands, false);
}

Value build_result(Graph *g, Value loop, int number)
{
    if (poisoned(g))
        return poison(g);
    const Loop *attributes = loop->attributes.loop;
    Value output = attributes->body->outputs.items[number].value;
    bool is_carried = number < attributes->carried_count;
    if (is_carried && dim_is(attributes->trips, 0) && !attributes->is_effect)
        return loop->operands[number];
    Shape shape = is_carried ? attributes->body->inputs.items[number].value->shape
                             : shape_insert(output->shape, 0, attributes->trips);
    return build(g, (Node){T_RESULT, output->type, shape, 1, &loop, .attributes.number = number});
}

void t_loop(Graph *g, const Loop *loop, const Value *operands, Value *results)
{
    Value node = make_loop(g, loop, operands, true);
    if (!poisoned(g) && node->attributes.loop->is_effect)
        LIST_PUSH(g->arena, &g->effects,
                  (Effect){EFFECT_LOOP, .value = node, .what = "", .origin = g->origin});
    for (int i = 0; i < loop->body->outputs.count; i++)
        results[i] = build_result(g, node, i);
}
