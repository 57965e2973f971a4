/*
 * Lowers --state. A run first *stages* each next value in the workspace, and copies it over the
 * state only after the *commit*, past which nothing can fail. So a failed run changes no state.
 *
 * States that the caller owns are its own buffers, and of one that shifts only what is new is
 * staged. Those that a session owns lie at the start of
 * the workspace, in a block that lasts from run to run, and are replaced like the resized values of
 * a loop. A state that the model only appends to, such as a KV cache, has spare capacity (its
 * *room*) along that axis, so a run writes only what is new. When the room runs out, a loop of one
 * trip first moves all the states to a larger block. A cache whose sequences differ in length also
 * has its end rewritten in place, so a failed run may have overwritten tokens that it took back.
 */
#include "codegen/lower/plan/grouper.h"

#include "ir/tensor/states.h"
#include "ir/tensor/tensor.h"

#include <string.h>

/* The phases of that loop: its head, and the one after it. */
enum { GROWING = 1, GROWN = 2 };

static Value state_input(const Graph *g, int number)
{
    return g->inputs.items[g->states->pairs.items[number].input].value;
}

static Value state_output(const Graph *g, int number)
{
    return g->outputs.items[g->states->pairs.items[number].output].value;
}

static int count_uses(Graph *g, Value v)
{
    Arena *scratch = arena_create();
    Values order = graph_order(g, scratch);
    int uses = 0;
    for (int i = 0; i < order.count; i++)
        for (int j = 0; j < order.items[i]->operand_count; j++)
            uses += order.items[i]->operands[j] == v;
    for (int i = 0; i < g->outputs.count; i++)
        uses += g->outputs.items[i].value == v;
    arena_destroy(scratch);
    return uses;
}

static bool is_front_of(Value v, Value whole)
{
    if (v->primitive != T_SLICE || v->operands[0] != whole)
        return false;
    for (int axis = 0; axis < v->shape.rank; axis++)
        if (!dim_is(v->attributes.slice->starts[axis], 0) ||
            !dim_is(v->attributes.slice->steps[axis], 1))
            return false;
    return true;
}

static bool is_cast(Value v)
{
    return v->primitive == T_ELEMENTWISE && v->attributes.op == OP_CAST;
}

/*
 * Whether `next` is Concat(state[:n], Gather(Concat(state[n:], ...))), as a cache is whose
 * sequences differ in length. If nothing else reads the state, its end may be overwritten, since
 * the inner concat has copied that by then.
 */
static bool rewrites_end(Graph *g, Value state, Value next)
{
    if (next->operand_count != 2 || !is_front_of(next->operands[0], state))
        return false;
    Value end = next->operands[1];
    end = is_cast(end) ? end->operands[0] : end;
    Value copy = end->primitive == T_GATHER ? t_behind_views(end->operands[0]) : NULL;
    if (!copy || copy->primitive != T_CONCAT)
        return false;
    Value old = copy->operands[0], slice = is_cast(old) ? old->operands[0] : old;
    return slice->primitive == T_SLICE && slice->operands[0] == state &&
           count_uses(g, state) == 2 && count_uses(g, slice) == 1 && count_uses(g, old) == 1;
}

/* The axis along which the next value continues the state, or a first part of it; otherwise -1. */
static int appended_axis(Graph *g, int number)
{
    Value input = state_input(g, number), output = state_output(g, number);
    if (output->primitive != T_CONCAT ||
        (output->operands[0] != input && !rewrites_end(g, input, output)))
        return -1;
    int axis = output->attributes.axis;
    bool grows_alone =
        shape_equal(shape_remove(input->shape, axis), shape_remove(output->shape, axis));
    return grows_alone && graph_knows_at_once(g, output->shape.dims[axis]) ? axis : -1;
}

/*
 * Adds a symbol for a state's capacity. It grows by a quarter, so moves cost a few times what the
 * appends do, and a large cache wastes little memory.
 */
static Dim add_room(Grouping *grouping, Graph *g, Loop *growth, Dim length, Dim needed)
{
    int64_t most = dim_range(length).max;
    Dim room = dim_symbol(g->symbols, "room", (Range){0, most});
    Dim is_short = dim_test_less(room, needed);
    Dim ample = dim_add(needed, dim_ceil_div(needed, dim(4)));
    Dim next = dim_max(room, dim_min(ample, dim(most)));
    LIST_PUSH(g->arena, &growth->sizes, (LoopSize){dim_as_symbol(room), room, next});
    LIST_PUSH(g->arena, &grouping->kept, (LoopSize){dim_as_symbol(room), dim(0), room});
    growth->trips = dim_max(growth->trips, is_short);
    return room;
}

static Carriage *add_carriage(Grouping *grouping, Storage *block)
{
    Carriage *carriage = ARENA_NEW(grouping->arena, Carriage);
    carriage->block = block;
    LIST_PUSH(grouping->arena, &grouping->carriages, carriage);
    return carriage;
}

static Storage *storage_shaped(Grouping *grouping, Value like, Shape shape, int phase,
                               Carriage *carriage)
{
    Storage *storage = storage_in(grouping, like, phase, carriage);
    storage->shape = shape;
    return storage;
}

typedef struct Keeper {
    Graph *g;
    Loop *growth;
    Table rooms;               /* From the symbol of a length to the Dim of its room. */
    Carriage *moved, *renewed; /* The block as it grows, and as a run ends. */
    int last;                  /* The graph's last phase. */
    LIST(Plan) moves;          /* For each state, the steps that take it to the larger block */
    Plan clear;                /* The other steps before the graph's own... */
    Plan complete, renew;      /* ...and after them, on either side of the commit. */
} Keeper;

static Shape shape_with_room(Grouping *grouping, Keeper *keeper, int number, int axis)
{
    Shape shape = state_input(keeper->g, number)->shape;
    if (axis < 0)
        return shape;
    const Dim *room = map_get(&keeper->rooms, shape.dims[axis].sum);
    if (!room) {
        Dim added = add_room(grouping, keeper->g, keeper->growth, shape.dims[axis],
                             state_output(keeper->g, number)->shape.dims[axis]);
        room = ARENA_COPY(grouping->arena, Dim, &added, 1);
        map_put(&keeper->rooms, shape.dims[axis].sum, room);
    }
    return shape_with(shape, axis, *room);
}

/* On a GPU each state has an arena, and so a block, of its own. */
static void find_block(Grouping *grouping, Keeper *keeper, Value like)
{
    if (keeper->moved && !grouping->target->is_gpu)
        return;
    Storage *block = storage_shaped(grouping, like, SHAPE(dim(0)), 0, NULL);
    block->type = TYPE_U8;
    block->carriage = keeper->moved = add_carriage(grouping, block);
    keeper->renewed = add_carriage(grouping, block);
}

static void plan_move(Grouping *grouping, Keeper *keeper, Value input, Storage *current)
{
    Resized value = {.current = current};
    if (keeper->growth->sizes.count) {
        Shape larger = loop_resize(keeper->growth, current->shape, true);
        value.next = storage_shaped(grouping, input, larger, GROWING, keeper->moved);
        value.staged = storage_in(grouping, input, GROWING, keeper->moved);
        Plan move = {0};
        add_copy(grouping, &move, keeper->g, input, dense_place(value.staged));
        add_copy(grouping, &move, keeper->g, stand_in(grouping, input, value.staged),
                 dense_place(value.next));
        LIST_PUSH(grouping->arena, &keeper->moves, move);
    }
    LIST_PUSH(grouping->arena, &keeper->moved->values, value);
}

static void plan_renewal(Grouping *grouping, Keeper *keeper, Value next, Storage *staged,
                         Storage *state)
{
    deliver(grouping, &keeper->complete, keeper->g, next, dense_place(staged));
    add_copy(grouping, &keeper->renew, keeper->g, stand_in(grouping, next, staged),
             dense_place(state));
}

/* A state with room along an axis that starts empty stays valid if that length is lowered. */
static void note_length(Grouping *grouping, const Graph *g, int number, int axis)
{
    const Port *input = &g->inputs.items[g->states->pairs.items[number].input];
    for (int i = 0; axis >= 0 && i < g->states->sizes.count; i++) {
        const LoopSize *size = &g->states->sizes.items[i];
        if (size->symbol != dim_as_symbol(input->value->shape.dims[axis]) ||
            !dim_is(size->first, 0))
            continue;
        for (int j = 0; j < grouping->lengths.count; j++)
            if (grouping->lengths.items[j] == i)
                return;
        LIST_PUSH(grouping->arena, &grouping->lengths, i);
        return;
    }
    if (!grouping->rewritten_state)
        grouping->rewritten_state = input->name;
}

static void plan_session_state(Grouping *grouping, Keeper *keeper, int number, int axis)
{
    Graph *g = keeper->g;
    Value input = state_input(g, number), output = state_output(g, number);
    note_length(grouping, g, number, axis);
    find_block(grouping, keeper, input);
    Resized value = {.current = storage_shaped(grouping, input,
                                               shape_with_room(grouping, keeper, number, axis), 0,
                                               keeper->moved)};
    Place place = dense_place(value.current);
    value.state = number;
    set_place(grouping, input, place);
    grow_block(grouping, value.current);
    plan_move(grouping, keeper, input, value.current);
    if (axis >= 0) {
        value.next =
            storage_shaped(grouping, input, value.current->shape, keeper->last, keeper->renewed);
        set_place(grouping, output, place);
        set_place(grouping, output->operands[0], place);
        plan_of(grouping, output->operands[0])->is_in_place = true;
    } else {
        value.next = storage_in(grouping, output, keeper->last, keeper->renewed);
        value.staged = storage_in(grouping, output, keeper->last, keeper->renewed);
        int zero =
            quantized_zero(g->inputs.items[g->states->pairs.items[number].input].quantization);
        Value zeros = t_fill(g, input->type, scalar_of(input->type, zero), input->shape);
        add_copy(grouping, &keeper->clear, g, zeros, place);
        plan_renewal(grouping, keeper, output, value.staged, value.next);
    }
    LIST_PUSH(grouping->arena, &keeper->renewed->values, value);
}

int phase_after_states(Graph *g)
{
    if (!g->states || g->states->owner != OWNER_SESSION)
        return 0;
    for (int i = 0; i < g->states->pairs.count; i++)
        if (appended_axis(g, i) >= 0)
            return GROWN;
    return 0;
}

static void add_step(Grouping *grouping, Plan *when, Step step)
{
    LIST_PUSH(grouping->arena, &when->steps, step);
}

static void plan_session_states(Grouping *grouping, Keeper *keeper, Plan *before)
{
    Graph *g = keeper->g;
    Loop *growth = keeper->growth = ARENA_NEW(g->arena, Loop);
    growth->body = graph_create_like(g);
    keeper->last = phase_after_states(g);
    for (int i = 0; i < g->effects.count; i++)
        keeper->last += phases_begun(&g->effects.items[i]);
    for (int i = 0; i < g->states->sizes.count; i++)
        LIST_PUSH(g->arena, &grouping->kept, g->states->sizes.items[i]);
    /* Appended states come first, so that resizing the others does not move them. */
    for (int appends = 1; appends >= 0; appends--)
        for (int i = 0; i < g->states->pairs.count; i++)
            if ((appended_axis(g, i) >= 0) == appends)
                plan_session_state(grouping, keeper, i, appended_axis(g, i));

    if (growth->sizes.count) {
        add_step(grouping, before,
                 (Step){STEP_LOOP_BEGIN, .loop = growth, .graph = growth->body, .jump = GROWN});
        /* Each moves upwards, over none but those after it. So one at a time need be staged. */
        for (int i = keeper->moves.count - 1; i >= 0; i--)
            append_steps(grouping, before, &keeper->moves.items[i]);
        add_step(grouping, before,
                 (Step){STEP_LOOP_END, .loop = growth, .graph = growth->body, .jump = GROWING});
    }
    Loop *clearing =
        ARENA_COPY(g->arena, Loop, &(Loop){.trips = dim_sub(dim(1), g->states->has_run)}, 1);
    add_step(grouping, before, (Step){STEP_LOOP_BEGIN, .loop = clearing});
    append_steps(grouping, before, &keeper->clear);
    add_step(grouping, before, (Step){STEP_LOOP_END, .loop = clearing});
}

/* Whether `next` is Concat(state[dropped:], new). */
static bool is_shift_of(Value next, Value state)
{
    if (next->primitive != T_CONCAT || next->operand_count != 2)
        return false;
    Value kept = next->operands[0];
    int along = next->attributes.axis;
    if (kept->primitive != T_SLICE || kept->operands[0] != state)
        return false;
    const Slice *slice = kept->attributes.slice;
    for (int axis = 0; axis < kept->shape.rank; axis++) {
        Dim dropped = axis == along ? next->operands[1]->shape.dims[axis] : dim(0);
        if (!dim_equal(slice->starts[axis], dropped) || !dim_is(slice->steps[axis], 1))
            return false;
    }
    return true;
}

/* Only the new elements are staged. The commit moves the others down, and puts those behind. */
static void plan_shift(Grouping *grouping, Keeper *keeper, Value next, Place state)
{
    Value added = next->operands[1];
    /* A copy of the node, which stays a view of the state even if the graph's own is stored. */
    Value kept = ARENA_COPY(grouping->arena, Node, next->operands[0], 1);
    Storage *staged = new_storage(grouping, REGION_WORKSPACE, 0, added);
    deliver(grouping, &keeper->complete, keeper->g, added, dense_place(staged));
    add_copy(grouping, &keeper->renew, keeper->g, kept, state);
    keeper->renew.steps.items[keeper->renew.steps.count - 1].group->is_shift = true;
    int axis = next->attributes.axis;
    state.start = dim_mul(kept->shape.dims[axis], state.strides.dims[axis]);
    add_copy(grouping, &keeper->renew, keeper->g, stand_in(grouping, added, staged), state);
}

static void plan_caller_states(Grouping *grouping, Keeper *keeper)
{
    const Graph *g = keeper->g;
    for (int i = 0; i < g->states->pairs.count; i++) {
        Value state = state_input(g, i), next = state_output(g, i);
        const Place *place = grouping_place(grouping, state);
        if (grouping->target->favours_size && is_shift_of(next, state))
            plan_shift(grouping, keeper, next, *place);
        else
            plan_renewal(grouping, keeper, next, new_storage(grouping, REGION_WORKSPACE, 0, next),
                         place->storage);
    }
}

bool step_begins_commit(const Step *step)
{
    return step->kind == STEP_COMMIT && !step->graph;
}

static void mark_writers(const Plan *plan)
{
    for (int i = 0; i < plan->steps.count; i++)
        if (plan->steps.items[i].kind == STEP_KERNEL)
            plan->steps.items[i].group->writes_states = true;
}

void plan_states(Grouping *grouping, Graph *g, Plan *before, Plan *after)
{
    Keeper keeper = {g, .rooms = {.arena = g->arena}};
    Step commit = {STEP_COMMIT};
    if (g->states->owner == OWNER_SESSION) {
        plan_session_states(grouping, &keeper, before);
        commit.graph = keeper.growth->body;
    } else {
        plan_caller_states(grouping, &keeper);
    }
    mark_writers(before);
    mark_writers(&keeper.renew);
    append_steps(grouping, after, &keeper.complete);
    add_step(grouping, after, commit);
    append_steps(grouping, after, &keeper.renew);
}

/* Each graph has symbols of its own, but with the same names. */
static const char *describe_states(const Grouping *grouping)
{
    Text text = {.arena = grouping->arena};
    for (int i = 0; i < grouping->kept.count; i++)
        text_printf(&text, "%s = %s\n", grouping->kept.items[i].symbol->name,
                    dim_string(text.arena, grouping->kept.items[i].first));
    for (int i = 0; i < grouping->carriages.count; i++) {
        const Carriage *carriage = grouping->carriages.items[i];
        for (int j = 0; !carriage->loop && j < carriage->values.count; j++) {
            const Resized *value = &carriage->values.items[j];
            text_printf(&text, "%d %s\n", value->state,
                        shape_string(text.arena, value->current->shape));
        }
    }
    return text_string(&text);
}

bool states_lie_alike(const Grouping *a, const Grouping *b)
{
    return strcmp(describe_states(a), describe_states(b)) == 0;
}
