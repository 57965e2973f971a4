#include "ir/states.h"

#include "ir/tensor.h"

int graph_given_count(const Graph *g)
{
    return g->inputs.count - (g->states ? g->states->count : 0);
}

int graph_returned_count(const Graph *g)
{
    return g->outputs.count - (g->states ? g->states->count : 0);
}

bool graph_knows_at_once(Graph *g, Dim a)
{
    return loop_keeps(&(Loop){.body = g}, a);
}

/* Puts those at `chosen` last, in that order. */
static void move_last(Port *ports, int count, const int *chosen, int chosen_count, Arena *arena)
{
    const Port *old = ARENA_COPY(arena, Port, ports, count);
    bool *is_chosen = ARENA_ARRAY(arena, bool, count);
    for (int i = 0; i < chosen_count; i++) {
        is_chosen[chosen[i]] = true;
        ports[count - chosen_count + i] = old[chosen[i]];
    }
    for (int i = 0, next = 0; i < count; i++)
        if (!is_chosen[i])
            ports[next++] = old[i];
}

static bool is_given(const Graph *g, const Atom *symbol)
{
    for (int i = 0; i < graph_given_count(g); i++) {
        Shape shape = g->inputs.items[i].value->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            if (dim_mentions(shape.dims[axis], symbol))
                return true;
    }
    return false;
}

static const LoopSize *find_size(const States *states, const Atom *symbol)
{
    for (int i = 0; i < states->sizes.count; i++)
        if (states->sizes.items[i].symbol == symbol)
            return &states->sizes.items[i];
    return NULL;
}

static bool is_remembered(const States *states, Dim extent)
{
    for (int i = 0; i < states->sizes.count; i++)
        if (dim_equal(states->sizes.items[i].first, extent))
            return true;
    return false;
}

/* For a check on which the states' memory rests, from the moment that a run begins. */
static void make_latest_check_first(Graph *g)
{
    Effect check = g->effects.items[g->effects.count - 1];
    for (int i = g->effects.count - 1; i > 0; i--)
        g->effects.items[i] = g->effects.items[i - 1];
    g->effects.items[0] = check;
}

/* Remembers the extent from run to run, and checks that it stays the same. */
static void require_steady(Graph *g, States *states, Dim extent, const char *axis)
{
    if (dim_is_constant(extent) || is_remembered(states, extent))
        return;
    Dim earlier = dim_symbol(g->symbols, "earlier", (Range){0, dim_range(extent).max});
    LIST_PUSH(g->arena, &states->sizes, (LoopSize){dim_as_symbol(earlier), extent, extent});
    Effect check = {EFFECT_EQUAL, extent, dim_select(states->has_run, earlier, extent), NULL,
                    arena_format(g->arena, "%s must stay the same until a reset", axis)};
    LIST_PUSH(g->arena, &g->effects, check);
    make_latest_check_first(g);
}

/* Makes the extent a size that starts at 0, and becomes `next` after each run. */
static void let_change(Graph *g, States *states, Dim extent, Dim next, const char *axis)
{
    const Atom *symbol = dim_as_symbol(extent);
    if (!symbol || symbol->range.min > 0) {
        t_fail(g, "%s starts empty, so its range must start at 0 and have no step", axis);
        return;
    }
    int effects = g->effects.count;
    if (symbol->range.max < DIM_LIMIT)
        t_require_at_most(g, next, dim(symbol->range.max), axis);
    if (g->effects.count > effects && graph_knows_at_once(g, next))
        make_latest_check_first(g);
    const LoopSize *shared = find_size(states, symbol);
    if (shared)
        t_require_equal(g, shared->next, next, "the next extents of states that share a dimension");
    else
        LIST_PUSH(g->arena, &states->sizes, (LoopSize){symbol, dim(0), next});
}

static void fit_state(Graph *g, States *states, Port input, Port *output)
{
    Value x = input.value, y = output->value;
    if (x->type != y->type || x->shape.rank != y->shape.rank) {
        t_fail(g, "the output '%s' is %s%s, but the input '%s' is %s%s; the two must be alike",
               output->name, type_name(y->type), shape_string(g->arena, y->shape), input.name,
               type_name(x->type), shape_string(g->arena, x->shape));
        return;
    }
    Slice whole = {0};
    Shape shape = y->shape;
    for (int i = 0; i < shape.rank; i++) {
        const char *axis = arena_format(g->arena, "axis %d of the state '%s'", i, input.name);
        Dim extent = x->shape.dims[i];
        whole.steps[i] = 1;
        if (extent.sum && !is_given(g, extent.sum->terms[0].factors[0])) {
            let_change(g, states, extent, shape.dims[i], axis);
            continue;
        }
        t_require_equal(g, extent, shape.dims[i],
                        arena_format(g->arena, "%s and that of its next value", axis));
        require_steady(g, states, extent, axis);
        shape.dims[i] = extent;
    }
    output->value = t_slice(g, y, &whole, shape);
}

bool graph_keep_states(Graph *g, const State *pairs, int count)
{
    States *states = ARENA_NEW(g->arena, States);
    *states = (States){count, dim_symbol(g->symbols, "has run", (Range){0, 1})};
    LIST_PUSH(g->arena, &states->sizes, (LoopSize){dim_as_symbol(states->has_run), dim(0), dim(1)});
    g->states = states;
    g->origin = NULL;

    int *inputs = ARENA_ARRAY(g->arena, int, count), *outputs = ARENA_ARRAY(g->arena, int, count);
    for (int i = 0; i < count; i++) {
        inputs[i] = pairs[i].input;
        outputs[i] = pairs[i].output;
    }
    move_last(g->inputs.items, g->inputs.count, inputs, count, g->arena);
    move_last(g->outputs.items, g->outputs.count, outputs, count, g->arena);
    /* No input is ever built again, so its place among the interned nodes may go stale. */
    for (int i = 0; i < g->inputs.count; i++)
        ((Node *)g->inputs.items[i].value)->attributes.number = i;

    for (int i = 0; i < count && !failed(g->diagnostic); i++)
        fit_state(g, states, g->inputs.items[graph_given_count(g) + i],
                  &g->outputs.items[graph_returned_count(g) + i]);
    return !failed(g->diagnostic);
}
