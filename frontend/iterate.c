/* What Loop, Scan and SequenceMap share. The body is first lowered with the exact forms and shapes
 * of the initial items. If it returns different ones, a loop of few trips and nodes is unrolled. In
 * any other loop, what changed becomes dynamic, and the body is lowered again until a fixed
 * point. */
#include "frontend/nest.h"

#include "support/integers.h"

enum { MAX_UNROLLED_TRIPS = 128 };

/* The extents of a carried value that change from trip to trip. */
typedef struct Changes {
    AxisSet axes;
    int64_t most[MAX_RANK]; /* A guess, which the next draft confirms or gives up */
} Changes;

/* One lowering of the body as a loop. */
typedef struct Draft {
    const Iteration *iteration;
    Nest *nest;
    Item *initial;
    Changes **changes; /* For each value of each item */
    Item *carried;
    Trip trip;
} Draft;

Dim define_truth(Graph *g, Value condition)
{
    Value truth = t_cast(g, t_cast(g, condition, TYPE_BOOL), TYPE_I64);
    return t_define(g, truth, (Range){0, 1}, "the condition");
}

static Values values_of(Arena *arena, Item item)
{
    Values values = {0};
    item_flatten(arena, item, &values);
    return values;
}

static Trip lower_trip(const Iteration *iteration, Scope *scope, Dim number, const Item *carried)
{
    Graph *g = scope->g;
    scope->trips =
        ARENA_COPY(g->arena, TripNumbers, (&(TripNumbers){number, iteration->scope->trips}), 1);
    int count = iteration->carried_count + iteration->stacked_count;
    Trip trip = {scope, number, carried, ARENA_ARRAY(g->arena, Item, count + 1)};
    iteration->lower_trip(iteration, &trip);
    for (int i = iteration->carried_count; i < count; i++)
        if (!item_as_tensor(trip.results[i]))
            t_fail(g, "only tensors can be stacked, but the body gives %s",
                   item_noun(trip.results[i]));
    return trip;
}

/* Fails if the loop's condition is not a compile-time constant after some trip. */
static void unroll(const Iteration *iteration, Item *results)
{
    Graph *g = iteration->scope->g;
    Scope scope = scope_inside(iteration->scope);
    Values *rows = ARENA_ARRAY(g->arena, Values, iteration->stacked_count + 1);
    const Item *carried = iteration->initial;
    Dim goes_on = dim(1);
    for (int64_t number = 0; number < iteration->trips.constant && dim_is(goes_on, 1); number++) {
        Trip trip = lower_trip(iteration, &scope, dim(number), carried);
        goes_on = trip.goes_on ? define_truth(g, trip.goes_on) : dim(1);
        if (!dim_is_constant(goes_on))
            t_fail(g, "the condition is not known");
        if (failed(g->diagnostic))
            return;
        carried = trip.results;
        for (int i = 0; i < iteration->stacked_count; i++)
            LIST_PUSH(g->arena, &rows[i],
                      t_insert_axis(g, carried[iteration->carried_count + i].parts.items[0], 0));
    }
    for (int i = 0; i < iteration->carried_count; i++)
        results[i] = carried[i];
    for (int i = 0; i < iteration->stacked_count; i++)
        results[iteration->carried_count + i] =
            item_of_tensor(g, t_concat(g, rows[i].items, rows[i].count, 0));
}

/* Rolls back to `attempt` and unrolls. If that fails too, the earlier failure is restored. */
static bool try_to_unroll(const Iteration *iteration, Attempt attempt, Item *results)
{
    Diagnostic *diagnostic = attempt.g->diagnostic, before = *diagnostic;
    attempt_undo(attempt);
    unroll(iteration, results);
    if (!failed(diagnostic))
        return true;
    attempt_undo(attempt);
    *diagnostic = before;
    return false;
}

static Item carry(Draft *draft, int number)
{
    Arena *arena = draft->nest->scope.g->arena;
    Values values = values_of(arena, draft->initial[number]);
    for (int i = 0; i < values.count; i++) {
        Shape shape = values.items[i]->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            if (draft->changes[number][i].axes >> axis & 1)
                shape.dims[axis] = nest_add_size(
                    draft->nest, arena_format(arena, "%d.%d", draft->nest->inputs.count, axis),
                    shape.dims[axis], draft->changes[number][i].most[axis]);
        values.items[i] = nest_carry(draft->nest, values.items[i], shape);
    }
    const Value *cursor = values.items;
    return values.count ? item_like(arena, draft->initial[number], &cursor)
                        : draft->initial[number];
}

static void set_initial(Draft *draft, int number, Item item)
{
    draft->initial[number] = item;
    draft->changes[number] =
        ARENA_ARRAY(draft->iteration->scope->g->arena, Changes, item.parts.count + 1);
}

/* Returns whether a carried extent can become the next one. An extent that only stretches or
 * shrinks keeps the bound that it has after the first trip. */
static bool settle_extent(Nest *nest, Changes *changes, int axis, Dim carried, Dim next)
{
    int64_t most = smaller(extent_range(next).max, DIM_LIMIT);
    if (changes->axes >> axis & 1) {
        nest_resize(nest, carried, next);
        bool fits = most <= changes->most[axis];
        changes->most[axis] = fits ? changes->most[axis] : DIM_LIMIT;
        return fits;
    }
    if (dim_equal(carried, next))
        return true;
    changes->axes |= 1U << axis;
    changes->most[axis] = larger(most, extent_range(carried).max);
    return false;
}

/* Returns whether the next item fits the carried one. If not, generalizes that for the next
 * draft. */
static bool settle(Draft *draft, int number)
{
    Graph *g = draft->iteration->scope->g, *body = draft->nest->scope.g;
    Item carried = draft->carried[number], *next = &draft->trip.results[number];
    Item wider = item_widen(g, draft->initial[number], *next);
    if (!items_match(wider, carried)) {
        set_initial(draft, number, wider);
        return false;
    }
    *next = item_widen(body, *next, carried);
    if (!items_match(*next, carried)) {
        t_fail(g, "carried value %d changes its type or rank from one trip to the next", number);
        return false;
    }
    bool fits = true;
    for (int i = 0; i < carried.parts.count && !draft->iteration->keeps_shapes; i++) {
        Shape from = carried.parts.items[i]->shape, to = next->parts.items[i]->shape;
        for (int axis = 0; axis < from.rank; axis++)
            fits &= settle_extent(draft->nest, &draft->changes[number][i], axis, from.dims[axis],
                                  to.dims[axis]);
    }
    return fits;
}

/* Returns whether the body returns the forms and shapes that it was given. */
static bool lower_draft(Draft *draft)
{
    const Iteration *iteration = draft->iteration;
    Graph *g = iteration->scope->g;
    Dim number = dim_index(g->symbols, "trip", iteration->trips);
    draft->nest = nest_open(iteration->scope);
    draft->nest->loop.iteration = dim_as_symbol(number);
    for (int i = 0; i < iteration->carried_count; i++)
        draft->carried[i] = carry(draft, i);
    draft->trip = lower_trip(iteration, &draft->nest->scope, number, draft->carried);
    bool fits = true;
    for (int i = 0; i < iteration->carried_count && !failed(g->diagnostic); i++)
        fits &= settle(draft, i);
    return fits && !failed(g->diagnostic);
}

static bool keeps_shape(const Nest *nest, Shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        if (!loop_keeps(&nest->loop, shape.dims[axis]))
            return false;
    return true;
}

/* A stacked output of unknown shape is carried as a flat tensor, which grows by one row per
 * trip. */
static Shape gather_rows(Nest *nest, Value row, Dim count, Values *outputs)
{
    Graph *g = nest->scope.outer->g, *body = nest->scope.g;
    int number = nest->inputs.count;
    Shape shape = row->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (loop_keeps(&nest->loop, shape.dims[axis]))
            continue;
        shape.dims[axis] = nest_add_size(nest, arena_format(g->arena, "%d.%d", number, axis),
                                         dim(0), dim_range(shape.dims[axis]).max);
        nest_resize(nest, shape.dims[axis], row->shape.dims[axis]);
    }
    shape = shape_insert(shape, 0, count);
    Dim total = nest_add_size(nest, arena_format(g->arena, "%d.all", number), dim(0),
                              dim_range(shape_count(shape)).max);
    Value none = zeros_of(g, row->type, SHAPE(dim(0)));
    Value earlier = nest_carry(nest, none, SHAPE(total));
    Value parts[] = {earlier, flattened(body, row)};
    LIST_PUSH(g->arena, outputs, t_concat(body, parts, 2, 0));
    nest_resize(nest, total, dim_add(total, shape_count(row->shape)));
    return shape;
}

static void close_draft(const Draft *draft, Item *results)
{
    const Iteration *iteration = draft->iteration;
    Graph *g = iteration->scope->g;
    Nest *nest = draft->nest;
    const Item *rows = draft->trip.results + iteration->carried_count;
    Dim trips = iteration->trips, count = dim(0);
    nest->scope.g->origin = g->origin;
    Dim goes_on = draft->trip.goes_on ? define_truth(nest->scope.g, draft->trip.goes_on) : dim(1);
    bool can_stack = dim_is(goes_on, 1);
    if (can_stack && draft->trip.goes_on && dim_is(trips, DIM_LIMIT))
        t_fail(g, "the loop would never end: its condition is always true, and it has no trip "
                  "count below 2^31 - 1");
    if (!can_stack) {
        Dim is_going = nest_add_size(nest, "going", dim(1), 1);
        nest_resize(nest, is_going, goes_on);
        trips = dim_mul(trips, is_going);
    }
    for (int i = 0; i < iteration->stacked_count; i++)
        can_stack &= keeps_shape(nest, rows[i].parts.items[0]->shape);
    if (!can_stack && iteration->stacked_count) {
        count = nest_add_size(nest, "trips", dim(0), dim_range(iteration->trips).max);
        nest_resize(nest, count, dim_offset(count, 1));
    }

    Values outputs = {0};
    Shape *shapes = ARENA_ARRAY(g->arena, Shape, iteration->stacked_count + 1);
    for (int i = 0; i < iteration->carried_count + (can_stack ? iteration->stacked_count : 0); i++)
        item_flatten(g->arena, draft->trip.results[i], &outputs);
    for (int i = 0; i < iteration->stacked_count && !can_stack; i++)
        shapes[i] = gather_rows(nest, rows[i].parts.items[0], count, &outputs);
    /* A Loop's trip count was clamped to DIM_LIMIT, so the run must not end by reaching that. */
    const char *what = "the number of trips";
    if (draft->trip.goes_on && dim_is(goes_on, 1))
        t_require_at_most(g, trips, dim(DIM_LIMIT - 1), what);
    const Value *cursor = nest_close(nest, trips, outputs);
    if (draft->trip.goes_on)
        t_require_at_most(g, trips, dim(DIM_LIMIT - 1), what);
    for (int i = 0; i < iteration->carried_count; i++)
        results[i] = item_like(g->arena, draft->carried[i], &cursor);
    for (int i = 0; i < iteration->stacked_count; i++)
        results[iteration->carried_count + i] =
            item_of_tensor(g, can_stack ? cursor[i] : t_reshape(g, cursor[i], shapes[i]));
}

void iterate(const Iteration *iteration, Item *results)
{
    Graph *g = iteration->scope->g;
    if (failed(g->diagnostic))
        return;
    int slots = iteration->carried_count + 1;
    Draft draft = {iteration, NULL, ARENA_ARRAY(g->arena, Item, slots),
                   ARENA_ARRAY(g->arena, Changes *, slots), ARENA_ARRAY(g->arena, Item, slots)};
    for (int i = 0; i < iteration->carried_count; i++)
        set_initial(&draft, i, iteration->initial[i]);

    Importer *importer = iteration->scope->importer;
    Attempt attempt = attempt_begin(g);
    int64_t nodes_before = importer->nodes_lowered;
    bool fits = lower_draft(&draft);
    int64_t trips = iteration->trips.constant;
    bool may_unroll = !fits && dim_is_constant(iteration->trips) && trips <= MAX_UNROLLED_TRIPS &&
                      (trips > 0 || !iteration->stacked_count);
    int64_t nodes = may_unroll ? larger(trips, 0) * (importer->nodes_lowered - nodes_before) : 0;
    bool is_cheap = can_spare_nodes(importer, nodes);
    if (may_unroll && is_cheap && try_to_unroll(iteration, attempt, results))
        return;
    while (!fits && !failed(g->diagnostic))
        fits = lower_draft(&draft);
    if (fits)
        close_draft(&draft, results);
    else if (may_unroll && !is_cheap && grant_nodes(importer, nodes))
        try_to_unroll(iteration, attempt, results);
}
