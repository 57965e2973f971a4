/*
 * The builder of loops. It makes the loop a body of its own, in which the operands that are known
 * are no longer inputs, so that weights can be folded and packed there as anywhere else.
 */
#include "ir/tensor_internal.h"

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

static bool varies(const Loop *loop, Dim a)
{
    return loop->iteration && dim_mentions(a, loop->iteration);
}

/* The checks of a body hold on every trip or on none, so they are made once, before the loop. */
static void hoist_checks(Graph *g, const Loop *loop, const Graph *body)
{
    for (int i = 0; i < body->effects.count; i++) {
        const Effect *effect = &body->effects.items[i];
        if (effect->kind == EFFECT_DEFINE || varies(loop, effect->left) ||
            varies(loop, effect->right))
            t_fail(g, "%s may change from one trip of a loop to the next, which is not supported",
                   effect->what);
        else if (effect->kind == EFFECT_EQUAL)
            t_require_equal(g, effect->left, effect->right, effect->what);
        else
            t_require_at_most(g, effect->left, effect->right, effect->what);
    }
}

/* Gives x the type and the very shape of the body's input. */
static Value fit_to_input(Graph *g, Value x, Value input, const char *what)
{
    if (!poisoned(g) && (x->type != input->type || x->shape.rank != input->shape.rank))
        t_fail(g, "a loop expects %s%s, but %s is %s%s", type_name(input->type),
               shape_string(g->arena, input->shape), what, type_name(x->type),
               shape_string(g->arena, x->shape));
    for (int axis = 0; axis < input->shape.rank && !poisoned(g); axis++)
        t_require_equal(g, x->shape.dims[axis], input->shape.dims[axis],
                        "the extents of a value on each trip of a loop");
    return relabel(g, x, input->shape);
}

/* Fills in `body`, and returns the operands that remain. */
static Values copy_body(Graph *g, const Loop *loop, const Value *operands, Graph *body,
                        Arena *scratch)
{
    const Graph *source = loop->body;
    Value *inner = ARENA_ARRAY(scratch, Value, source->node_count);
    Values kept = {0};
    for (int i = 0; i < source->inputs.count && !poisoned(g); i++) {
        Port port = source->inputs.items[i];
        Value operand = fit_to_input(g, operands[i], port.value, "its operand");
        if (i >= loop->carried_count && operand->is_known) {
            Value *outer = ARENA_ARRAY(scratch, Value, g->node_count);
            inner[port.value->id] = copy_value(body, g, operand, outer, scratch);
        } else {
            inner[port.value->id] = graph_add_input(body, port.name, operand->type, operand->shape);
            LIST_PUSH(scratch, &kept, operand);
        }
    }
    for (int i = 0; i < source->outputs.count && !poisoned(g); i++) {
        Port port = source->outputs.items[i];
        Value output = copy_value(body, source, port.value, inner, scratch);
        if (i < loop->carried_count)
            output = fit_to_input(body, output, body->inputs.items[i].value, "the next value");
        for (int axis = 0; axis < output->shape.rank; axis++)
            if (varies(loop, output->shape.dims[axis]))
                t_fail(g, "the results of a loop must have the same shape on every trip");
        graph_add_output(body, port.name, output);
    }
    return kept;
}

Value build_loop(Graph *g, const Loop *loop, const Value *operands)
{
    if (poisoned(g))
        return poison(g);
    ASSERT(loop->carried_count <= loop->body->inputs.count &&
           loop->carried_count <= loop->body->outputs.count);
    Arena *scratch = arena_create();
    Loop own = *loop;
    own.body = graph_create_like(g);
    hoist_checks(g, loop, loop->body);
    Values kept = copy_body(g, loop, operands, own.body, scratch);
    hoist_checks(g, loop, own.body);
    own.body->effects.count = 0;

    /* The node stands for all the results, so its own type and shape mean nothing. */
    Node node = {T_LOOP, TYPE_BOOL, SCALAR_SHAPE, kept.count, kept.items, .attributes.loop = &own};
    Value result = poisoned(g) ? poison(g) : graph_intern(g, &node);
    arena_destroy(scratch);
    return result;
}

Value build_result(Graph *g, Value loop, int number)
{
    if (poisoned(g))
        return poison(g);
    const Loop *attributes = loop->attributes.loop;
    Value output = attributes->body->outputs.items[number].value;
    bool is_carried = number < attributes->carried_count;
    if (is_carried && dim_is(attributes->trips, 0))
        return loop->operands[number];
    Shape shape = is_carried ? output->shape : shape_insert(output->shape, 0, attributes->trips);
    return build(g, (Node){T_RESULT, output->type, shape, 1, &loop, .attributes.number = number});
}

void t_loop(Graph *g, const Loop *loop, const Value *operands, Value *results)
{
    Value node = build_loop(g, loop, operands);
    for (int i = 0; i < loop->body->outputs.count; i++)
        results[i] = build_result(g, node, i);
}
