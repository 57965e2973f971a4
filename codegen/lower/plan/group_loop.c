/* The steps of a loop, and where its carried and stacked values lie. */
#include "codegen/lower/plan/grouper.h"

#include "ir/tensor/repeat.h"
#include "support/integers.h"

/*
 * The order of the copies that end a trip. All next values are completed before any carried one is
 * overwritten. Resized values go last, since they may grow over anything that the body has stored.
 * The two moves happen only on a trip on which an appended value outgrows its room.
 */
enum { COMPLETE, CARRY, MOVE_OUT, MOVE_IN, RESIZE, ENDINGS };

typedef struct LoopPlan {
    Graph *g;
    Value node;
    const Loop *loop;
    Value *results; /* NULL for one that is not used. */
    int head, last; /* The phases of the body. */
    Plan ends[ENDINGS];
    Carriage *carriage;
    Dim moves; /* 1 on such a trip, and otherwise 0 */
} LoopPlan;

static bool is_resized(const Loop *loop, int number)
{
    if (number >= loop->carried_count)
        return false;
    Shape shape = loop->body->inputs.items[number].value->shape;
    return !shape_equal(loop_resize(loop, shape, true), shape) ||
           !shape_equal(loop_resize(loop, shape, false), shape);
}

bool result_is_resized(Value result)
{
    return is_resized(result->operands[0]->attributes.loop, result->attributes.number);
}

/* Planning visits a loop's results before the loop, so they are recorded here for it. */
Value *results_of(Grouping *grouping, const Loop *loop)
{
    Value *results = map_get(&grouping->plans, loop);
    if (!results) {
        results = ARENA_ARRAY(grouping->arena, Value, loop->body->outputs.count + 1);
        map_put(&grouping->plans, loop, results);
    }
    return results;
}

void plan_result(Grouping *grouping, Value result)
{
    results_of(grouping, result->operands[0]->attributes.loop)[result->attributes.number] = result;
    ensure_place(grouping, result);
    share_value(grouping, result->operands[0], 0);
}

static Storage *place_carried(Grouping *grouping, const LoopPlan *plan, int number, int phase)
{
    Value current = plan->loop->body->inputs.items[number].value;
    if (plan->results[number])
        set_place(grouping, current, *grouping_place(grouping, plan->results[number]));
    Storage *storage = ensure_place(grouping, current)->storage;
    storage->phase = phase;
    return storage;
}

/* Whether the body needs `v` for anything but `user`, or as its output number `own`. */
static bool is_needed_besides(Grouping *grouping, const Graph *body, Value v, Value user, int own)
{
    Values waiting = {0};
    Table seen = {.arena = grouping->arena};
    for (int i = 0; i < body->outputs.count; i++)
        if (i != own)
            LIST_PUSH(grouping->arena, &waiting, body->outputs.items[i].value);
    for (int i = 0; i < body->effects.count; i++)
        if (body->effects.items[i].value)
            LIST_PUSH(grouping->arena, &waiting, body->effects.items[i].value);
    while (waiting.count) {
        Value next = waiting.items[--waiting.count];
        if (next == user || map_get(&seen, next))
            continue;
        map_put(&seen, next, next);
        for (int i = 0; i < next->operand_count; i++)
            LIST_PUSH(grouping->arena, &waiting, next->operands[i]);
    }
    return map_get(&seen, v) != NULL;
}

static Value behind_reshape(Value v)
{
    return v->primitive == T_RESHAPE ? v->operands[0] : v;
}

/* A scatter into a carried value writes only its updates, if nothing else needs the old value. */
static bool scatter_in_place(Grouping *grouping, Graph *body, int number, Place place)
{
    Value current = body->inputs.items[number].value;
    Value scatter = behind_reshape(body->outputs.items[number].value);
    if (scatter->primitive != T_SCATTER || grouping->target->is_gpu ||
        behind_reshape(scatter->operands[0]) != current || grouping_place(grouping, scatter) ||
        is_needed_besides(grouping, body, current, scatter, -1))
        return false;
    /* They may follow from the old value, which is about to change. */
    for (int i = 1; i < scatter->operand_count; i++) {
        Value operand = scatter->operands[i];
        if (operand == current || operand == scatter->operands[0])
            return false;
    }
    for (int i = 1; i < scatter->operand_count; i++)
        plan_of(grouping, scatter->operands[i])->must_store = true;
    set_place(grouping, scatter, place_reshaped(place, scatter->shape));
    return true;
}

static void plan_carried(Grouping *grouping, LoopPlan *plan, int number)
{
    Graph *body = plan->loop->body;
    Plan *before = plan_of(grouping, plan->node);
    Place place = dense_place(place_carried(grouping, plan, number, before->phase));
    add_copy(grouping, before, plan->g, plan->node->operands[number], place);

    Value next = body->outputs.items[number].value;
    if (next == body->inputs.items[number].value || scatter_in_place(grouping, body, number, place))
        return;
    if (next->primitive == T_INPUT) {
        Value snapshot = ARENA_COPY(grouping->arena, Node, next, 1);
        plan_of(grouping, snapshot)->phase = plan->last;
        add_copy(grouping, &plan->ends[COMPLETE], body, next, *ensure_place(grouping, snapshot));
        next = snapshot;
    }
    plan_of(grouping, next)->must_store = true;
    add_copy(grouping, &plan->ends[CARRY], body, next, place);
}

Storage *storage_in(Grouping *grouping, Value like, int phase, Carriage *carriage)
{
    Storage *storage = new_storage(grouping, REGION_WORKSPACE, 0, like);
    storage->phase = phase;
    storage->carriage = carriage;
    return storage;
}

void grow_block(const Grouping *grouping, const Storage *current)
{
    Dim *bytes = &current->carriage->block->shape.dims[0];
    *bytes = dim_add(*bytes, dim_round_up(storage_bytes(current), grouping->target->alignment));
}

Value stand_in(Grouping *grouping, Value like, Storage *staged)
{
    Node *node = ARENA_NEW(grouping->arena, Node);
    *node = (Node){T_INPUT, like->type, like->shape, .origin = like->origin};
    set_place(grouping, node, dense_place(staged));
    return node;
}

/* On a GPU each value has an arena, and so a carriage, of its own. */
static Carriage *find_carriage(Grouping *grouping, LoopPlan *plan)
{
    if (!plan->carriage || grouping->target->is_gpu) {
        plan->carriage = ARENA_NEW(grouping->arena, Carriage);
        plan->carriage->loop = plan->loop;
        plan->carriage->block = storage_in(grouping, plan->node, plan->head, plan->carriage);
        plan->carriage->block->shape = SHAPE(dim(0));
        LIST_PUSH(grouping->arena, &grouping->carriages, plan->carriage);
    }
    return plan->carriage;
}

static void plan_resized(Grouping *grouping, LoopPlan *plan, int number)
{
    Graph *body = plan->loop->body;
    Plan *before = plan_of(grouping, plan->node);
    Value first = plan->node->operands[number], next = body->outputs.items[number].value;
    Carriage *carriage = find_carriage(grouping, plan);
    Resized value = {.current = place_carried(grouping, plan, number, plan->head)};
    value.current->carriage = carriage;
    value.first = storage_in(grouping, first, before->phase, carriage);
    value.next = storage_in(grouping, next, plan->last, carriage);
    value.staged = storage_in(grouping, next, plan->last, carriage);
    LIST_PUSH(grouping->arena, &carriage->values, value);
    grow_block(grouping, value.current);
    add_copy(grouping, before, plan->g, first, dense_place(value.first));
    deliver(grouping, &plan->ends[COMPLETE], body, next, dense_place(value.staged));
    add_copy(grouping, &plan->ends[RESIZE], body, stand_in(grouping, next, value.staged),
             dense_place(value.next));
}

/* Whether the next value is the current one and a tail, and the body reads only the tail. */
static bool is_appended(Grouping *grouping, const Loop *loop, int number)
{
    if (!is_resized(loop, number))
        return false;
    Value current = loop->body->inputs.items[number].value;
    Value next = loop->body->outputs.items[number].value;
    if (next->primitive != T_CONCAT || next->operand_count != 2 || next->operands[0] != current)
        return false;
    int axis = next->attributes.axis;
    Shape others = shape_remove(current->shape, axis);
    return dim_is(shape_count(shape_part(others, 0, axis)), 1) &&
           shape_equal(loop_resize(loop, others, true), others) &&
           shape_equal(loop_resize(loop, others, false), others) &&
           !is_needed_besides(grouping, loop->body, next, NULL, number);
}

/* Rooms double, so all the moves together cost a few times what the appends do. */
static void give_room(Storage *storage, int axis, int64_t most)
{
    Dim power = power_of_two_to_reach(storage->shape.dims[axis]);
    storage->shape.dims[axis] = dim_alias("room", dim_min(power, dim(smaller(most, DIM_LIMIT))));
}

/* An appended value has spare room, so a trip writes only its tail. */
static void plan_appended(Grouping *grouping, LoopPlan *plan, int number)
{
    Graph *body = plan->loop->body;
    Plan *before = plan_of(grouping, plan->node);
    Value first = plan->node->operands[number], current = body->inputs.items[number].value;
    Value next = body->outputs.items[number].value, tail = next->operands[1];
    int axis = next->attributes.axis;
    Carriage *carriage = find_carriage(grouping, plan);
    Resized value = {.current = place_carried(grouping, plan, number, plan->head)};
    value.current->carriage = carriage;
    value.first = storage_in(grouping, first, before->phase, carriage);
    value.next = storage_in(grouping, next, plan->last, carriage);
    value.staged = storage_in(grouping, tail, plan->last, carriage);
    Resized moved = {.staged = storage_in(grouping, current, plan->last, carriage)};
    Range lengths[] = {extent_range(first->shape.dims[axis]), extent_range(next->shape.dims[axis])};
    int64_t most = larger(lengths[0].max, lengths[1].max);
    give_room(value.first, axis, most);
    give_room(value.current, axis, most);
    give_room(value.next, axis, most);
    LIST_PUSH(grouping->arena, &carriage->values, value);
    LIST_PUSH(grouping->arena, &carriage->values, moved);
    grow_block(grouping, value.current);
    plan->moves = dim_max(
        plan->moves, dim_test_less(value.current->shape.dims[axis], value.next->shape.dims[axis]));

    Place end = dense_place(value.next);
    end.start = shape_count(current->shape);
    add_copy(grouping, before, plan->g, first, dense_place(value.first));
    deliver(grouping, &plan->ends[COMPLETE], body, tail, dense_place(value.staged));
    add_copy(grouping, &plan->ends[MOVE_OUT], body, current, dense_place(moved.staged));
    add_copy(grouping, &plan->ends[MOVE_IN], body, stand_in(grouping, current, moved.staged),
             dense_place(value.next));
    add_copy(grouping, &plan->ends[RESIZE], body, stand_in(grouping, tail, value.staged), end);
}

static void end_trip(Grouping *grouping, const LoopPlan *plan, Plan *own)
{
    const Loop *moving = ARENA_COPY(grouping->arena, Loop, &(Loop){.trips = plan->moves}, 1);
    for (int i = 0; i < ENDINGS; i++) {
        if (i == MOVE_OUT && plan->ends[MOVE_OUT].steps.count)
            LIST_PUSH(grouping->arena, &own->steps, (Step){STEP_LOOP_BEGIN, .loop = moving});
        append_steps(grouping, own, &plan->ends[i]);
        if (i == MOVE_IN && plan->ends[MOVE_OUT].steps.count)
            LIST_PUSH(grouping->arena, &own->steps, (Step){STEP_LOOP_END, .loop = moving});
    }
}

static void plan_stacked(Grouping *grouping, LoopPlan *plan, int number)
{
    const Loop *loop = plan->loop;
    Place place = *grouping_place(grouping, plan->results[number]);
    if (loop->iteration)
        place.start = dim_madd(dim_of_atom(loop->iteration), place.strides.dims[0], place.start);
    place.strides = shape_remove(place.strides, 0);
    deliver(grouping, &plan->ends[COMPLETE], loop->body, loop->body->outputs.items[number].value,
            place);
}

void plan_loop(Grouping *grouping, Graph *g, Value v)
{
    const Loop *loop = v->attributes.loop;
    Graph *body = loop->body;
    Plan *own = plan_of(grouping, v);
    LoopPlan plan = {g, v, loop, results_of(grouping, loop), own->phase, own->phase};
    Step begin = {STEP_LOOP_BEGIN, .loop = loop}, end = {STEP_LOOP_END, .loop = loop};
    for (int i = 0; i < g->effects.count; i++) {
        if (g->effects.items[i].value != v)
            continue;
        int after = own->phase + phases_begun(&g->effects.items[i]);
        plan.head = own->phase + 1;
        plan.last = after - 1;
        begin = (Step){STEP_LOOP_BEGIN, .loop = loop, .graph = body, .jump = after};
        end = (Step){STEP_LOOP_END, .loop = loop, .graph = g, .next_effect = i + 1,
                     .jump = plan.head};
    }

    Values order = order_with_phases(grouping, body, plan.head);
    /* Appended values come first in their block, so that resizing the others does not move them. */
    for (int i = 0; i < loop->carried_count; i++)
        if (is_appended(grouping, loop, i))
            plan_appended(grouping, &plan, i);
    for (int i = 0; i < v->operand_count; i++) {
        if (i >= loop->carried_count)
            set_place(grouping, body->inputs.items[i].value,
                      *ensure_place(grouping, v->operands[i]));
        else if (!is_appended(grouping, loop, i))
            (is_resized(loop, i) ? plan_resized : plan_carried)(grouping, &plan, i);
    }
    for (int i = loop->carried_count; i < body->outputs.count; i++)
        if (plan.results[i])
            plan_stacked(grouping, &plan, i);
    LIST_PUSH(grouping->arena, &own->steps, begin);
    plan_graph(grouping, body, order, plan.head, own);
    end_trip(grouping, &plan, own);
    LIST_PUSH(grouping->arena, &own->steps, end);
}
