#include "frontend/nest.h"

#include "support/integers.h"

Nest *nest_open(const Scope *outer)
{
    Arena *arena = outer->importer->arena;
    Nest *nest = ARENA_NEW(arena, Nest);
    nest->scope = scope_inside(outer);
    nest->scope.g = nest->loop.body = graph_create_like(outer->g);
    nest->scope.nest = nest;
    nest->captured.arena = arena;
    return nest;
}

Value scope_capture(const Scope *scope, Value v)
{
    Nest *nest = scope->nest;
    if (!nest)
        return v;
    Graph *outer = scope->outer->g;
    Value inner = map_get(&nest->captured, v);
    if (!inner)
        inner = t_transplant(scope->g, outer, v);
    if (!inner) {
        inner = graph_add_input(scope->g, "", v->type, v->shape);
        LIST_PUSH(outer->arena, &nest->operands, v);
        Value sample = t_transplant(scope->g, outer, specialize(scope->outer, v));
        if (sample)
            map_put(&scope->importer->specialized, inner, sample);
    }
    map_put(&nest->captured, v, inner);
    return inner;
}

Item scope_capture_item(const Scope *scope, Item item)
{
    Values values = {0};
    item_flatten(scope->g->arena, item, &values);
    for (int i = 0; i < values.count; i++)
        values.items[i] = scope_capture(scope, values.items[i]);
    const Value *cursor = values.items;
    return values.count ? item_like(scope->g->arena, item, &cursor) : item;
}

static void require_in_bounds(Graph *g, const Atom *size, Dim value)
{
    if (size->range.max < DIM_LIMIT)
        t_require_at_most(g, value, dim(size->range.max),
                          arena_format(g->arena, "the size '%s'", size->name));
}

Dim nest_add_size(Nest *nest, const char *label, Dim first, int64_t most)
{
    Graph *g = nest->scope.outer->g;
    Dim size = t_size_symbol(g, label, (Range){0, larger(smaller(most, DIM_LIMIT), 1)});
    LIST_PUSH(g->arena, &nest->loop.sizes, (LoopSize){dim_as_symbol(size), first, size});
    return size;
}

void nest_resize(Nest *nest, Dim size, Dim next)
{
    for (int i = 0; i < nest->loop.sizes.count; i++)
        if (nest->loop.sizes.items[i].symbol == dim_as_symbol(size))
            nest->loop.sizes.items[i].next = next;
}

Value nest_carry(Nest *nest, Value initial, Shape shape)
{
    Graph *body = nest->scope.g;
    Value input = graph_add_input(body, "", initial->type, shape);
    LIST_PUSH(body->arena, &nest->operands, NULL);
    LIST_PUSH(body->arena, &nest->inputs, input);
    LIST_PUSH(body->arena, &nest->initial, initial);
    return input;
}

const Value *nest_close(Nest *nest, Dim trips, Values outputs)
{
    Graph *g = nest->scope.outer->g, *body = nest->scope.g;
    body->origin = g->origin;
    for (int i = 0; i < nest->loop.sizes.count; i++) {
        const LoopSize *size = &nest->loop.sizes.items[i];
        require_in_bounds(g, size->symbol, size->first);
        require_in_bounds(body, size->symbol, size->next);
    }

    /* A loop wants its carried inputs first. */
    Values inputs = nest->inputs, operands = nest->initial;
    nest->loop.carried_count = inputs.count;
    for (int i = 0; i < nest->operands.count; i++) {
        if (nest->operands.items[i]) {
            LIST_PUSH(g->arena, &inputs, body->inputs.items[i].value);
            LIST_PUSH(g->arena, &operands, nest->operands.items[i]);
        }
    }
    for (int i = 0; i < inputs.count; i++)
        body->inputs.items[i].value = inputs.items[i];
    for (int i = 0; i < outputs.count; i++)
        graph_add_output(body, "", outputs.items[i]);
    nest->loop.trips = trips;
    Value *results = ARENA_ARRAY(g->arena, Value, outputs.count + 1);
    t_loop(g, &nest->loop, operands.items, results);
    return results;
}

Attempt attempt_begin(Graph *g)
{
    return (Attempt){g, g->effects.count};
}

const char *attempt_undo(Attempt attempt)
{
    attempt.g->effects.count = attempt.effect_count;
    return forget_failure(attempt.g->diagnostic);
}
