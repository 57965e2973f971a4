/* Fusion. Visits each value after all its users, so that how they read it is already known. */
#include "codegen/lower/plan/grouper.h"

#include "codegen/lower/plan/planes.h"
#include "ir/tensor/blocks.h"
#include "ir/tensor/states.h"
#include "ir/tensor/tensor.h"

/* These bound the size of a kernel, and the depth of the recursion that generates it. */
enum { MAX_MEMBERS = 48, MAX_VIEW_DEPTH = 6 };

Plan *plan_of(Grouping *grouping, Value v)
{
    Plan *plan = map_get(&grouping->plans, v);
    if (!plan) {
        plan = ARENA_NEW(grouping->arena, Plan);
        map_put(&grouping->plans, v, plan);
    }
    return plan;
}

const Place *grouping_place(const Grouping *grouping, Value v)
{
    const Plan *plan = map_get(&grouping->plans, v);
    return plan ? plan->place : NULL;
}

bool grouping_is_member(const Grouping *grouping, const Group *group, Value v)
{
    const Plan *plan = map_get(&grouping->plans, v);
    return plan && plan->group == group;
}

Shape group_domain(const Group *group)
{
    return (group->anchor ? group->anchor : group->root)->shape;
}

Place dense_place(Storage *storage)
{
    Place place = {.storage = storage, .strides = storage->shape};
    Dim stride = dim(1);
    for (int i = storage->shape.rank - 1; i >= 0; i--) {
        place.strides.dims[i] = stride;
        stride = dim_mul(stride, storage->shape.dims[i]);
    }
    return place;
}

Place place_reshaped(Place dense, Shape shape)
{
    dense.strides = dense_place(&(Storage){.shape = shape}).strides;
    return dense;
}

Dim place_index(const Place *place, Shape position)
{
    Dim index = place->start;
    for (int i = 0; i < position.rank; i++)
        index = dim_madd(position.dims[i], place->strides.dims[i], index);
    return index;
}

Storage *storage_owner(Storage *storage)
{
    return storage->reuses ? storage->reuses : storage;
}

Dim storage_bytes(const Storage *storage)
{
    return dim_scale(shape_count(storage->shape), type_bytes(storage->type));
}

bool storage_is_carried(const Storage *storage)
{
    const Carriage *carriage = storage->carriage;
    for (int i = 0; carriage && i < carriage->values.count; i++)
        if (storage == carriage->values.items[i].staged)
            return false;
    return carriage && storage != carriage->block;
}

Storage *new_storage(Grouping *grouping, RegionKind region, int number, Value like)
{
    Storage *storage = ARENA_NEW(grouping->arena, Storage);
    *storage = (Storage){.region = region,
                         .number = number,
                         .type = like->type,
                         .shape = like->shape,
                         .origin = like->origin,
                         .phase = plan_of(grouping, like)->phase};
    if (region == REGION_WORKSPACE)
        LIST_PUSH(grouping->arena, &grouping->workspace, storage);
    return storage;
}

void set_place(Grouping *grouping, Value v, Place place)
{
    plan_of(grouping, v)->place = ARENA_COPY(grouping->arena, Place, &place, 1);
}

const Place *ensure_place(Grouping *grouping, Value v)
{
    if (!plan_of(grouping, v)->place)
        set_place(grouping, v, dense_place(new_storage(grouping, REGION_WORKSPACE, 0, v)));
    return plan_of(grouping, v)->place;
}

static Group *add_group(Grouping *grouping, Plan *when, Graph *g, Value root, Place destination)
{
    Group *group = ARENA_NEW(grouping->arena, Group);
    *group = (Group){.graph = g, .root = root, .destination = destination};
    if (!dim_is(shape_count(root->shape), 0))
        LIST_PUSH(grouping->arena, &when->steps, (Step){STEP_KERNEL, .group = group});
    return group;
}

void share_value(Grouping *grouping, Value v, int view_depth)
{
    Plan *plan = plan_of(grouping, v);
    plan->is_shared = true;
    plan->sharers++;
    plan->view_depth = view_depth > plan->view_depth ? view_depth : plan->view_depth;
}

void add_copy(Grouping *grouping, Plan *when, Graph *g, Value v, Place destination)
{
    share_value(grouping, v, 0);
    add_group(grouping, when, g, v, destination);
}

void deliver(Grouping *grouping, Plan *when, Graph *g, Value v, Place destination)
{
    Plan *plan = plan_of(grouping, v);
    /* A state that is only appended to already lies at its destination. */
    if (plan->place && plan->place->storage == destination.storage &&
        destination.storage->carriage && dim_equal(plan->place->start, destination.start))
        return;
    bool is_placed_by_others = v->primitive == T_INPUT || v->primitive == T_RESULT || v->is_known;
    if (plan->place || is_placed_by_others || plan->phase < destination.storage->phase)
        add_copy(grouping, when, g, v, destination);
    else
        set_place(grouping, v, destination);
}

static bool is_multiple(Dim extent, int lanes)
{
    return dim_is(dim_mod(extent, dim(lanes)), 0);
}

/* Whether a view reaches every element of its operand once, and keeps vectors whole. */
static bool keeps_vectors(const Grouping *grouping, Value view)
{
    int rank = view->shape.rank, lanes = grouping->target->lanes;
    if (view->primitive == T_TRANSPOSE)
        return view->attributes.permutation.axes[rank - 1] == rank - 1;
    if (view->primitive != T_RESHAPE)
        return false;
    Dim from = shape_last(view->operands[0]->shape), to = shape_last(view->shape);
    return dim_equal(from, to) || dim_is(from, 1) ||
           (is_multiple(from, lanes) && is_multiple(to, lanes));
}

static void read_in_step(Grouping *grouping, Value v, Group *reader, Value through)
{
    Plan *plan = plan_of(grouping, v);
    if (plan->reader && (plan->reader != reader || plan->through != through))
        plan->is_shared = true;
    plan->reader = reader;
    plan->through = through;
}

/* Whether v gathers whole matrices, as of experts, so that one index serves a whole product. */
static bool picks_matrices(Value v)
{
    return v->primitive == T_GATHER &&
           v->attributes.axis + v->operands[1]->shape.rank <= v->shape.rank - 2;
}

/*
 * If v decodes narrow elements, those; otherwise NULL. They are dequantized or widened integers,
 * indices into a codebook that is then scaled, or picked matrices of halves. Decoding is treated as
 * a view, so that only the narrow elements are stored.
 */
static Value encoded_elements(Value v)
{
    if (v->primitive != T_ELEMENTWISE)
        return NULL;
    ScalarOp op = v->attributes.op;
    Value x = v->operands[0];
    if (op == OP_DEQUANTIZE)
        return type_bytes(v->operands[1]->type) < 4 ? v->operands[1] : NULL;
    if (op == OP_MUL && x->primitive == T_GATHER && x->operands[1]->type == TYPE_U4)
        return x->operands[1];
    if (op == OP_CAST && v->type == TYPE_I32 && type_bits(x->type) == 8)
        return x;
    return op == OP_CAST && type_is_half(x->type) && picks_matrices(x) ? x : NULL;
}

static bool are_weights(Value v)
{
    Value source = t_behind_views(v);
    return v->is_known || (picks_matrices(source) && source->operands[0]->is_known);
}

/* Whether the anchor reads whole vectors along an operand's last axis, and often or far apart. */
static bool loads_vectors(const Target *target, Value anchor, Value operand)
{
    const int64_t many = 8;
    const Window *window = anchor->attributes.window;
    if (anchor->primitive == T_POOL || (window && anchor->attributes.number > 1))
        return true;
    bool has_taps = false;
    for (int i = 0; window && i < window->rank; i++)
        has_taps |= !dim_is(window->size[i], 1);
    bool is_staged = has_taps && operand == anchor->operands[0];
    bool takes_rows = anchor->primitive == T_SCATTER || anchor->primitive == T_SORT;
    return (is_staged || takes_rows) && !target->favours_size && !target->is_gpu &&
           operand->shape.rank && dim_typical(shape_last(operand->shape)) >= many;
}

/* An anchor rereads its operands, so a view that is costly to address is stored first. */
static bool is_costly_operand(const Grouping *grouping, const Group *group, Value operand)
{
    Value anchor = group->anchor;
    bool slides_vectors = !group->is_on_planes && loads_vectors(grouping->target, anchor, operand);
    bool is_reshaped = false;
    for (Value v = operand; !v->is_known; v = v->operands[0]) {
        if (v->primitive == T_GATHER)
            return anchor->primitive != T_MATMUL || v != operand || !picks_matrices(v);
        /* Quantized weights are decoded once per panel, and too large to store as floats. */
        if (encoded_elements(v))
            return (anchor->primitive == T_MATMUL || anchor->primitive == T_CONV ||
                    anchor->primitive == T_ATTENTION) &&
                   !are_weights(encoded_elements(v));
        if (primitive_class(v->primitive) != VIEW)
            return false;
        if (v->primitive == T_TRANSPOSE && (is_reshaped || slides_vectors))
            return true;
        is_reshaped |= v->primitive == T_RESHAPE;
    }
    return false;
}

static void set_anchor(Grouping *grouping, Group *group, Value anchor, Value through)
{
    group->anchor = anchor;
    while (through) {
        LIST_PUSH(grouping->arena, &group->route, through);
        through = through == group->root ? NULL : plan_of(grouping, through)->through;
    }
    bool is_turned = false;
    for (int i = 0; i < group->route.count; i++)
        is_turned |= puts_channels_first(group->route.items[i]);
    group->is_on_planes = suits_planes(grouping->target, anchor) &&
                          (is_turned || dim_is(shape_last(anchor->shape), 1));
    BlockProduct product;
    bool reads_integers = match_block_product(group->graph, grouping->target, anchor, &product) &&
                          product.activations;
    for (int i = 0; i < anchor->operand_count; i++) {
        share_value(grouping, anchor->operands[i], 0);
        plan_of(grouping, anchor->operands[i])->reducers += anchor->primitive == T_REDUCE;
        if (!reads_integers && is_costly_operand(grouping, group, anchor->operands[i]))
            plan_of(grouping, anchor->operands[i])->must_store = true;
    }
}

static void add_member(Grouping *grouping, Group *group, Value v, Value through)
{
    plan_of(grouping, v)->group = group;
    LIST_PUSH(grouping->arena, &group->members, v);
    if (primitive_class(v->primitive) == ANCHOR) {
        set_anchor(grouping, group, v, through);
        return;
    }
    bool is_elementwise = v->primitive == T_ELEMENTWISE || t_is_lookup(v);
    group->epilogue_cost += is_elementwise ? scalar_op_info(v->attributes.op)->cost : 1;
    for (int i = 0; i < v->operand_count; i++) {
        Value operand = v->operands[i];
        if (is_elementwise ? shape_equal(operand->shape, v->shape)
                           : keeps_vectors(grouping, v) ||
                                 (!group->anchor && leads_from_planes(grouping->target, v)))
            read_in_step(grouping, operand, group, is_elementwise ? through : v);
        else
            share_value(grouping, operand, 1);
        /* It would be read lane by lane, and many times over, as the angles of a rotation are. */
        if (is_elementwise && operand->primitive == T_TRANSPOSE &&
            !keeps_vectors(grouping, operand) && !shape_equal(operand->shape, v->shape))
            plan_of(grouping, operand)->must_store = true;
    }
}

static bool fits_vectors(const Grouping *grouping, const Group *group)
{
    for (int i = 0; i < group->members.count; i++) {
        Value member = group->members.items[i];
        unsigned types = 1U << member->type;
        for (int j = 0; j < member->operand_count; j++)
            types |= 1U << member->operands[j]->type;
        if (types & ~grouping->target->vector_types)
            return grouping->target->favours_size;
    }
    return true;
}

/*
 * An upper bound on the buffers that reading v binds. A gather counts as two, since
 * store_inner_gathers keeps fused gathers from nesting.
 */
static int buffers_behind(Value v)
{
    while (!v->is_known && primitive_class(v->primitive) == VIEW)
        v = v->operands[0];
    Scalar scalar;
    if (t_as_scalar(v, &scalar))
        return 0;
    if (v->is_known || !encoded_elements(v))
        return v->primitive == T_GATHER && !v->is_known ? 2 : 1;
    int count = 0;
    for (int i = 0; i < v->operand_count; i++)
        count += buffers_behind(v->operands[i]);
    return count;
}

/* Whether the group's kernel could still bind all that it reads and writes, with v as a member. */
static bool fits_bindings(const Grouping *grouping, const Group *group, Value v)
{
    Table seen = {.arena = grouping->arena};
    int count = 1;
    for (int i = 0; i <= group->members.count; i++) {
        Value member = i < group->members.count ? group->members.items[i] : v;
        for (int j = 0; j < member->operand_count; j++) {
            Value operand = member->operands[j];
            if (operand == v || grouping_is_member(grouping, group, operand) ||
                map_get(&seen, operand))
                continue;
            map_put(&seen, operand, operand);
            count += buffers_behind(operand);
        }
    }
    return count <= GPU_BUFFERS;
}

static void store_inner_gathers(Grouping *grouping, Value gather)
{
    for (int i = 0; i < gather->operand_count; i++)
        if (buffers_behind(gather->operands[i]) > 1)
            plan_of(grouping, gather->operands[i])->must_store = true;
}

/* Whether v's schedule reads back and rewrites its result, which rules out an epilogue. */
static bool revises_result(Value v)
{
    return v->primitive == T_SCATTER || v->primitive == T_SUPPRESS;
}

static bool narrows_to_integers(Value v)
{
    bool casts = v->primitive == T_ELEMENTWISE && v->attributes.op == OP_CAST &&
                 v->operands[0]->type == TYPE_I32 && type_is_integer(v->type) &&
                 type_bytes(v->type) == 1;
    return (v->attributes.op == OP_QUANTIZE && v->type != TYPE_I32) || casts || t_is_lookup(v);
}

static bool can_join_reader(const Grouping *grouping, Value v, const Plan *plan)
{
    if (plan->is_shared || plan->reader->members.count >= MAX_MEMBERS || revises_result(v))
        return false;
    if (grouping->target->is_gpu && !fits_bindings(grouping, plan->reader, v))
        return false;
    /*
     * The reader has an anchor, so the one that feeds this Quantize must be stored. Keeping the
     * Quantize in that one's epilogue stores narrow integers instead of accumulators.
     */
    if (narrows_to_integers(v) && plan->reader->anchor)
        return false;
    return primitive_class(v->primitive) != ANCHOR ||
           (!plan->reader->anchor && fits_vectors(grouping, plan->reader));
}

/* Whether computing v from what is stored anyway takes no anchor's epilogue from it. */
static bool follows_from_stored(Grouping *grouping, Value v, int depth)
{
    for (int i = 0; i < v->operand_count; i++) {
        Value operand = v->operands[i];
        const Plan *plan = plan_of(grouping, operand);
        if (!(grouping->target->vector_types >> operand->type & 1) &&
            !grouping->target->favours_size)
            return false;
        if (!shape_equal(operand->shape, v->shape) || operand->is_known || plan->place ||
            plan->is_shared || plan->reader)
            continue;
        if (operand->primitive == T_ELEMENTWISE
                ? !depth || !follows_from_stored(grouping, operand, depth - 1)
                : primitive_class(operand->primitive) == ANCHOR)
            return false;
    }
    return true;
}

/* A reduction reads each term once, so on a CPU it computes them itself, as its *prologue*. */
static bool is_prologue(Grouping *grouping, Value v, const Plan *plan)
{
    return v->primitive == T_ELEMENTWISE && !grouping->target->is_gpu && !plan->reader &&
           plan->reducers == plan->sharers && plan->view_depth < MAX_VIEW_DEPTH &&
           (plan->reducers == 1 || scalar_op_info(v->attributes.op)->cost <= 1) &&
           follows_from_stored(grouping, v, MAX_VIEW_DEPTH - plan->view_depth - 1);
}

/* Leaves v to be computed wherever it is read. */
static void pass_reads_on(Grouping *grouping, Value v, const Plan *plan)
{
    bool is_term = !plan->reader && plan->reducers == plan->sharers &&
                   (v->primitive == T_ELEMENTWISE || v->primitive == T_RESHAPE);
    for (int i = 0; i < v->operand_count; i++) {
        Value operand = v->operands[i];
        if (i && operand == v->operands[0])
            continue;
        share_value(grouping, operand, plan->view_depth + 1);
        plan_of(grouping, operand)->reducers +=
            is_term && dim_equal(shape_count(operand->shape), shape_count(v->shape));
    }
}

static void plan_concat(Grouping *grouping, Graph *g, Value concat)
{
    int axis = concat->attributes.axis;
    const Place *whole = ensure_place(grouping, concat);
    Dim before = dim(0);
    for (int i = 0; i < concat->operand_count; i++) {
        Value part = concat->operands[i];
        Place place = *whole;
        place.start = dim_shorten(dim_madd(before, place.strides.dims[axis], place.start));
        deliver(grouping, plan_of(grouping, concat), g, part, place);
        before = dim_accumulate(before, part->shape.dims[axis]);
    }
}

static bool is_dense(const Place *place, Shape shape)
{
    Shape strides = place_reshaped(*place, shape).strides;
    for (int i = 0; i < shape.rank; i++)
        if (!dim_is(shape.dims[i], 1) && !dim_equal(place->strides.dims[i], strides.dims[i]))
            return false;
    return true;
}

/* A reshape that would break up vectors needs no kernel if its operand is written in its place. */
static bool is_stored_as_operand(Grouping *grouping, Value v)
{
    return v->primitive == T_RESHAPE && !keeps_vectors(grouping, v) &&
           is_dense(ensure_place(grouping, v), v->shape);
}

static void plan_reshape(Grouping *grouping, Graph *g, Value v)
{
    Place place = place_reshaped(*grouping_place(grouping, v), v->operands[0]->shape);
    deliver(grouping, plan_of(grouping, v), g, v->operands[0], place);
}

static void plan_value(Grouping *grouping, Graph *g, Value v)
{
    Plan *plan = plan_of(grouping, v);
    if (v->primitive == T_STREAM) {
        set_place(grouping, v, dense_place(new_storage(grouping, REGION_STREAM, 0, v)));
        return;
    }
    bool is_stored = plan->place || plan->must_store;
    if (v->is_known || v->primitive == T_INPUT || plan->is_in_place ||
        !(is_stored || plan->reader || plan->is_shared))
        return;
    bool is_addressable = primitive_class(v->primitive) == VIEW ||
                          (v->primitive == T_GATHER && !t_is_lookup(v)) ||
                          primitive_class(v->primitive) == LEAF || encoded_elements(v);
    if (v->primitive == T_GATHER && grouping->target->is_gpu)
        store_inner_gathers(grouping, v);
    if (v->primitive == T_CONCAT) {
        plan_concat(grouping, g, v);
    } else if (v->primitive == T_RESULT) {
        plan_result(grouping, v);
    } else if (v->primitive == T_LOOP) {
        plan_loop(grouping, g, v);
    } else if (!is_stored && can_join_reader(grouping, v, plan)) {
        add_member(grouping, plan->reader, v, plan->through);
    } else if (!is_stored && ((is_addressable && plan->view_depth < MAX_VIEW_DEPTH) ||
                              is_prologue(grouping, v, plan))) {
        pass_reads_on(grouping, v, plan);
    } else if (is_stored_as_operand(grouping, v)) {
        plan_reshape(grouping, g, v);
    } else {
        add_member(grouping, add_group(grouping, plan, g, v, *ensure_place(grouping, v)), v, NULL);
    }
}

/* The first effect with a value at or after `from`, or the count of effects. */
static int next_cut(const Graph *g, int from)
{
    while (from < g->effects.count && !g->effects.items[from].value)
        from++;
    return from;
}

/* A loop has a phase at its head, those that its body begins, and one after it. */
int phases_begun(const Effect *effect)
{
    if (effect->kind != EFFECT_LOOP)
        return effect->kind == EFFECT_DEFINE;
    const Graph *body = effect->value->attributes.loop->body;
    int count = 2;
    for (int i = 0; i < body->effects.count; i++)
        count += phases_begun(&body->effects.items[i]);
    return count;
}

/* A phase ends as soon as the value of the next effect is computed. */
Values order_with_phases(Grouping *grouping, const Graph *g, int phase)
{
    Values order = graph_order(g, grouping->arena);
    Table seen = {.arena = grouping->arena};
    int next = next_cut(g, 0);
    for (int i = 0; i < order.count; i++) {
        Value v = order.items[i];
        plan_of(grouping, v)->phase = phase;
        if (v->primitive == T_RESULT && !result_is_resized(v))
            plan_of(grouping, v)->phase = plan_of(grouping, v->operands[0])->phase;
        map_put(&seen, v, v);
        for (; next < g->effects.count && map_get(&seen, g->effects.items[next].value);
             next = next_cut(g, next + 1)) {
            plan_of(grouping, g->effects.items[next].value)->must_store = true;
            phase += phases_begun(&g->effects.items[next]);
        }
    }
    return order;
}

void append_steps(Grouping *grouping, Plan *to, const Plan *from)
{
    for (int i = 0; i < from->steps.count; i++)
        LIST_PUSH(grouping->arena, &to->steps, from->steps.items[i]);
}

void plan_graph(Grouping *grouping, Graph *g, Values order, int phase, Plan *when)
{
    for (int i = order.count - 1; i >= 0; i--)
        plan_value(grouping, g, order.items[i]);

    int next = next_cut(g, 0);
    for (int i = 0; i <= order.count; i++) {
        const Plan *plan = i < order.count ? plan_of(grouping, order.items[i]) : NULL;
        for (; next < g->effects.count && (!plan || phase < plan->phase);
             next = next_cut(g, next + 1)) {
            if (g->effects.items[next].kind == EFFECT_DEFINE)
                LIST_PUSH(grouping->arena, &when->steps,
                          (Step){STEP_DEFINE, .graph = g, .next_effect = next + 1});
            phase += phases_begun(&g->effects.items[next]);
        }
        if (plan)
            append_steps(grouping, when, plan);
    }
}

static bool is_plain_input(const Graph *g, int number)
{
    const Port *port = &g->inputs.items[number];
    for (int i = 0; g->states && i < g->states->pairs.count; i++)
        if (g->states->pairs.items[i].input == number)
            return false;
    return !port->form.default_elements && port_type(port) != TYPE_STRING;
}

void group_graph(Grouping *grouping, Graph *g, const Target *target, Arena *arena)
{
    *grouping = (Grouping){.arena = arena, .target = target, .plans = {.arena = arena}};
    Values order = order_with_phases(grouping, g, phase_after_states(g));
    for (int i = 0; i < graph_given_count(g); i++) {
        Value input = g->inputs.items[i].value;
        bool is_reused = target->memory.reuses_inputs && is_plain_input(g, i);
        Storage *storage = is_reused ? new_storage(grouping, REGION_WORKSPACE, 0, input)
                                     : new_storage(grouping, REGION_INPUT, i, input);
        storage->is_given = true;
        set_place(grouping, input, dense_place(storage));
    }
    Plan whole = {0}, end = {0}, commit = {0};
    if (g->states)
        plan_states(grouping, g, &whole, &commit);
    for (int i = 0; i < graph_returned_count(g); i++) {
        if (graph_output_is_state(g, i))
            continue;
        Value output = g->outputs.items[i].value;
        Storage *storage = new_storage(grouping, REGION_OUTPUT, i, output);
        LIST_PUSH(arena, &grouping->outputs, storage);
        deliver(grouping, &end, g, output, dense_place(storage));
    }
    plan_graph(grouping, g, order, phase_after_states(g), &whole);
    append_steps(grouping, &whole, &end);
    append_steps(grouping, &whole, &commit);
    for (int i = 0; i < whole.steps.count; i++)
        LIST_PUSH(arena, &grouping->steps, whole.steps.items[i]);
}
