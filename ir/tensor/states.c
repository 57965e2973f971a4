#include "ir/tensor/states.h"

#include "ir/tensor/first_sizes.h"
#include "ir/tensor/tensor.h"

bool graph_output_is_state(const Graph *g, int output)
{
    for (int i = 0; g->states && i < g->states->pairs.count; i++)
        if (g->states->pairs.items[i].output == output)
            return true;
    return false;
}

static int session_state_count(const Graph *g)
{
    return g->states && g->states->owner == OWNER_SESSION ? g->states->pairs.count : 0;
}

int graph_given_count(const Graph *g)
{
    return g->inputs.count - session_state_count(g);
}

int graph_returned_count(const Graph *g)
{
    return g->outputs.count - session_state_count(g);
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

typedef struct Fitter {
    Graph *g;
    States *states;
    FirstSizes first_sizes;
    LIST(Dim) steady; /* The extents that are checked to stay the same */
} Fitter;

static const LoopSize *find_size(const States *states, const Atom *symbol)
{
    for (int i = 0; i < states->sizes.count; i++)
        if (states->sizes.items[i].symbol == symbol)
            return &states->sizes.items[i];
    return NULL;
}

/* Moves the latest check to the front: the states' memory relies on it from the start of a run. */
static void make_latest_check_first(Graph *g)
{
    Effect check = g->effects.items[g->effects.count - 1];
    for (int i = g->effects.count - 1; i > 0; i--)
        g->effects.items[i] = g->effects.items[i - 1];
    g->effects.items[0] = check;
}

/* Remembers the extent from run to run, and checks that it stays the same. */
static void require_steady(Fitter *fitter, Dim extent, const char *axis)
{
    Graph *g = fitter->g;
    if (dim_is_constant(extent))
        return;
    for (int i = 0; i < fitter->steady.count; i++)
        if (dim_equal(fitter->steady.items[i], extent))
            return;
    LIST_PUSH(g->arena, &fitter->steady, extent);
    Dim earlier = dim_symbol(g->symbols, "earlier", (Range){0, dim_range(extent).max});
    LIST_PUSH(g->arena, &fitter->states->sizes, (LoopSize){dim_as_symbol(earlier), extent, extent});
    Effect check = {EFFECT_EQUAL,
                    extent,
                    earlier,
                    NULL,
                    arena_format(g->arena, "%s must stay the same until a reset", axis),
                    .is_explained = true};
    LIST_PUSH(g->arena, &g->effects, check);
    make_latest_check_first(g);
}

/* Makes the extent a size that becomes `next` after each run. */
static void let_change(Fitter *fitter, const FirstSize *first, Dim next, const char *axis)
{
    Graph *g = fitter->g;
    const Atom *symbol = first->symbol;
    if (symbol->range.min > 0)
        t_require_at_most(g, dim(symbol->range.min), next, axis);
    int effects = g->effects.count;
    if (symbol->range.max < DIM_LIMIT)
        t_require_at_most(g, next, dim(symbol->range.max), axis);
    if (g->effects.count > effects && graph_knows_at_once(g, next))
        make_latest_check_first(g);
    const LoopSize *shared = find_size(fitter->states, symbol);
    if (shared)
        t_require_equal(g, shared->next, next, "the next extents of states that share a dimension");
    else
        LIST_PUSH(g->arena, &fitter->states->sizes, (LoopSize){symbol, first->size, next});
    /* The model's own check would fail such a run too, but would not say why. */
    if (first_size_is_steady(first))
        require_steady(fitter, first->size, axis);
}

static bool check_start(Graph *g, const FirstSize *first, Port input, int axis)
{
    Dim extent = input.value->shape.dims[axis];
    if (first->stays_empty)
        t_fail(g,
               "nothing in the model gives axis %d of the state '%s' a size, so it would always be "
               "empty; give it one with --dim %s:%d=SIZE",
               axis, input.name, input.name, axis);
    else if (dim_range(first->size).min < first->symbol->range.min)
        t_fail(g, "axis %d of the state '%s' starts empty, so its range must start at 0", axis,
               input.name);
    else if (!dim_as_symbol(extent))
        t_fail(g, "the range of axis %d of the state '%s' must have no step", axis, input.name);
    return !failed(g->diagnostic);
}

static void fit_state(Fitter *fitter, Port input, Port *output)
{
    Graph *g = fitter->g;
    Value x = input.value, y = output->value;
    if (output->open_rank && x->shape.rank <= output->open_rank->shape.rank) {
        t_require(g, dim_test_equal(port_rank(output), dim(x->shape.rank)),
                  "a state keeps its rank");
        y = t_reshape(g, y, shape_part(port_shape(output), 0, x->shape.rank));
        output->open_rank = NULL;
    }
    if (x->type != y->type || x->shape.rank != y->shape.rank) {
        t_fail(g, "the output '%s' is %s%s, but the input '%s' is %s%s; the two must be alike",
               output->name, type_name(y->type), shape_string(g->arena, y->shape), input.name,
               type_name(x->type), shape_string(g->arena, x->shape));
        return;
    }
    Slice whole = slice_of_all();
    Shape shape = y->shape;
    for (int i = 0; i < shape.rank; i++) {
        const char *axis = arena_format(g->arena, "axis %d of the state '%s'", i, input.name);
        Dim extent = x->shape.dims[i];
        const FirstSize *first = first_size_of(fitter->first_sizes, extent);
        if (first) {
            if (check_start(g, first, input, i))
                let_change(fitter, first, shape.dims[i], axis);
            continue;
        }
        t_require_equal(g, extent, shape.dims[i],
                        arena_format(g->arena, "%s and that of its next value", axis));
        require_steady(fitter, extent, axis);
        shape.dims[i] = extent;
    }
    output->value = t_slice(g, y, &whole, shape);
}

/* Also renumbers the pairs. */
static void move_ports_last(Graph *g, State *pairs, int count)
{
    int *inputs = ARENA_ARRAY(g->arena, int, count), *outputs = ARENA_ARRAY(g->arena, int, count);
    for (int i = 0; i < count; i++) {
        inputs[i] = pairs[i].input;
        outputs[i] = pairs[i].output;
        pairs[i] = (State){g->outputs.count - count + i, g->inputs.count - count + i};
    }
    move_last(g->inputs.items, g->inputs.count, inputs, count, g->arena);
    move_last(g->outputs.items, g->outputs.count, outputs, count, g->arena);
    /* No input is ever built again, so its place among the interned nodes may go stale. */
    for (int i = 0; i < g->inputs.count; i++)
        ((Node *)g->inputs.items[i].value)->attributes.number = i;
}

static bool fit_session_states(Graph *g, States *states)
{
    State *pairs = states->pairs.items;
    int count = states->pairs.count;
    states->has_run = dim_symbol(g->symbols, "has run", (Range){0, 1});
    LIST_PUSH(g->arena, &states->sizes, (LoopSize){dim_as_symbol(states->has_run), dim(0), dim(1)});
    g->origin = NULL;
    Fitter fitter = {g, states, find_first_sizes(g, pairs, count)};
    move_ports_last(g, pairs, count);
    for (int i = 0; i < count && !failed(g->diagnostic); i++)
        fit_state(&fitter, g->inputs.items[pairs[i].input], &g->outputs.items[pairs[i].output]);
    return !failed(g->diagnostic);
}

bool graph_keep_states(Graph *g, const State *pairs, int count, StateOwner owner)
{
    States *states = ARENA_NEW(g->arena, States);
    *states = (States){owner, {ARENA_COPY(g->arena, State, pairs, count), count, count}};
    g->states = states;
    return owner == OWNER_CALLER || fit_session_states(g, states);
}
