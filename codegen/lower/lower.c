#include "codegen/lower/lower.h"

#include "codegen/lower/access/ties.h"
#include "codegen/lower/access/weights.h"
#include "codegen/lower/cpu/cpu.h"
#include "codegen/lower/entry/entry.h"
#include "codegen/lower/gpu/gpu.h"
#include "codegen/lower/plan/thresholds.h"
#include "support/integers.h"

static void record_launch(Lowering *lowering, const Kernel *k, const Function *function)
{
    Arena *arena = lowering->arena;
    LaunchRecord record = {.kernel = function,
                           .schedule = arena_string(arena, k->description),
                           .multiply_adds = dim_typical(k->multiply_adds),
                           .is_integer = k->anchor && !type_is_float(k->anchor->type)};
    record.is_variant = k->variant.number != 0;
    record.is_fallback = lowering->is_fallback;
    if (record.is_variant || record.is_fallback) {
        record.schedule =
            arena_format(arena, "or %s%s", k->description, record.is_fallback ? " (fallback)" : "");
        record.multiply_adds = 0;
    }
    Binding *bindings = ARENA_ARRAY(arena, Binding, k->storages.count);
    for (int i = 0; i < k->storages.count; i++)
        if (k->storages.items[i])
            bindings[i] = (Binding){k->storages.items[i]->region, k->storages.items[i]->number};
    record.bindings = bindings;
    Table seen = {.arena = k_arena(k->b)};
    for (int i = k->group->members.count - 1; i >= 0; i--) {
        const Origin *origin = k->group->members.items[i]->origin;
        if (origin && !map_get(&seen, origin)) {
            map_put(&seen, origin, origin);
            LIST_PUSH(arena, &record.nodes, origin_string(arena, origin));
        }
    }
    LIST_PUSH(arena, &lowering->program->launches, record);
}

static void destroy_arena(void *arena)
{
    arena_destroy(arena);
}

static Kernel begin_kernel(Lowering *lowering, const Group *group, int variant, Arena *arena)
{
    const Target *target = lowering->grouping.target;
    return (Kernel){lowering,
                    target,
                    group,
                    group->anchor,
                    .b = k_begin(arena, group->graph->symbols, target),
                    .variant.number = variant};
}

/*
 * Generates one variant of a group's kernel, which joins the program unless `emitted` has one with
 * the same text. Returns what its schedule left open (access/variants.h).
 */
static Variant lower_variant(Lowering *lowering, const Group *group, void (*schedule)(Kernel *),
                             int variant, Table *emitted, Call *call)
{
    Program *program = lowering->program;
    Arena *own = arena_create(), *shared = group->graph->arena;
    Kernel k = begin_kernel(lowering, group, variant, own);
    schedule(&k);
    const char *kind = primitive_name((k.anchor ? k.anchor : group->root)->primitive);
    const Function *function =
        k_finish(k.b, arena_format(own, "%s_%d", kind, program->kernels.count));

    *call = (Call){.tasks = k.tasks,
                   .cycles = k.cycles,
                   .scratch_bytes = dim_scale(k.scratch_count, type_bytes(TYPE_F32)),
                   .number = program->launches.count,
                   .guard = k.variant.guard,
                   .writes_states = group->writes_states};
    for (int i = 0; i < k.storages.count; i++)
        LIST_PUSH(shared, &call->storages, k.storages.items[i]);
    for (int i = 0; i < function->parameters.count; i++) {
        const Atom *symbol = k_parameter_symbol(k.b, i);
        LIST_PUSH(shared, &call->arguments, symbol ? dim_of_atom(symbol) : dim(0));
    }

    Text text = {.arena = own};
    function_print(&text, function, true);
    const Function *twin = names_get(emitted, text_string(&text));
    call->kernel = twin ? twin : function;
    record_launch(lowering, &k, call->kernel);
    if (twin) {
        arena_destroy(own);
        return k.variant;
    }
    arena_defer(lowering->arena, destroy_arena, own);
    names_put(emitted, text_string(&text), function);
    LIST_PUSH(lowering->arena, &program->kernels, function);
    return k.variant;
}

static void lower_group(Lowering *lowering, const Group *group, void (*schedule)(Kernel *),
                        Table *emitted, Call *call)
{
    Variant general = lower_variant(lowering, group, schedule, 0, emitted, call);
    for (int i = 0; i < general.questions + general.meets_step; i++) {
        Call variant;
        int number = i < general.questions ? i + 1 : UNSTRETCHED;
        lower_variant(lowering, group, schedule, number, emitted, &variant);
        call->scratch_bytes = dim_max(call->scratch_bytes, variant.scratch_bytes);
        LIST_PUSH(group->graph->arena, &call->variants, variant);
    }
}

/* At load there is no scratch, and the work is no part of a run. */
static void schedule_derivation(Kernel *k)
{
    schedule_generic_matmul(k);
    k->description = "weights, at load";
    k->cycles = k->multiply_adds = dim(0);
}

static void lower_derivations(Lowering *lowering, const Graph *g, Table *emitted)
{
    int count = lowering->derivations.count;
    Call *calls = ARENA_ARRAY(g->arena, Call, count);
    for (int i = 0; i < count; i++)
        lower_group(lowering, &lowering->derivations.items[i], schedule_derivation, emitted,
                    &calls[i]);
    lowering->program->weight_bytes = lowering->store->bytes;
    weights_place_derived(lowering->program);
    if (count)
        build_setup(lowering, g, calls, count);
}

/* Returns the target of the kernels. Weights are laid out for them, and options hold for both. */
static const Target *set_targets(Program *program, const Target *target, Arena *arena)
{
    program->target = *target;
    if (!target->device)
        return target;
    Target *device = ARENA_COPY(arena, Target, target->device, 1);
    device->is_exact = target->is_exact;
    device->has_sqrt = !target->is_exact;
    device->halves_weights = target->halves_weights;
    program->target.device = device;
    program->target.alignment = device->alignment;
    program->target.has_f16_loads = program->target.has_threads = false;
    return device;
}

static bool has_large_filters(const Grouping *grouping)
{
    enum { LARGE_BYTES = 256 << 20 };
    int64_t bytes = 0;
    for (int i = 0; i < grouping->steps.count; i++) {
        const Step *step = &grouping->steps.items[i];
        Value anchor = step->kind == STEP_KERNEL ? step->group->anchor : NULL;
        if (anchor && anchor->primitive == T_CONV && anchor->operands[1]->is_known)
            bytes += shape_count(anchor->operands[1]->shape).constant * type_bytes(anchor->type);
    }
    return bytes > LARGE_BYTES;
}

static WeightStore *create_store(const Graph *g, const Target *targets, int count)
{
    WeightStore *store = ARENA_NEW(g->arena, WeightStore);
    Table empty = {.arena = g->arena};
    *store = (WeightStore){0, targets[0].lanes, constants_create(g), empty, empty, empty, empty};
    for (int i = 1; i < count; i++)
        store->fewest_lanes = (int)smaller(store->fewest_lanes, targets[i].lanes);
    return store;
}

/* Returns the target of the kernels. */
static const Target *begin_lowering(Lowering *lowering, Graph *g, const Target *target,
                                    WeightStore *store, Arena *arena)
{
    *lowering = (Lowering){ARENA_NEW(arena, Program),
                           arena,
                           .store = store,
                           .statuses = {.arena = g->arena},
                           .weights = {.arena = g->arena},
                           .halvable = {.arena = g->arena},
                           .threshold_inputs = {.arena = g->arena},
                           .small_weights = {.arena = g->arena},
                           .tied_tables = {.arena = g->arena},
                           .tied_weights = {.arena = g->arena}};
    return set_targets(lowering->program, target, arena);
}

static void fuse(Lowering *lowering, Graph *g, const Target *target)
{
    find_threshold_inputs(g, &lowering->threshold_inputs);
    if (target->halves_weights)
        weights_choose(lowering, g);
    group_graph(&lowering->grouping, g, target, g->arena);
    packing_survey(lowering);
    lowering->has_large_filters = has_large_filters(&lowering->grouping);
    if (target->favours_size || target->memory.tensor_bytes)
        order_for_memory(&lowering->grouping);
    else if (!target->is_gpu)
        find_chains(lowering);
    if (target->memory.tensor_bytes) {
        MemoryTrade trade = find_pipelines(&lowering->grouping);
        if (!lowering->is_fallback)
            lowering->program->trade = trade;
    }
}

Stations survey_graph(Graph *g, const Target *target)
{
    Lowering lowering;
    fuse(&lowering, g, begin_lowering(&lowering, g, target, create_store(g, target, 1), g->arena));
    return find_stations(&lowering.grouping);
}

/* The kernels so far, by their text. A commit shares none with the segments, since it may not be
 * cancelled. */
typedef struct Emitted {
    Table in_segments, in_commit;
} Emitted;

static void schedule_step(Kernel *k)
{
    (k->target->is_gpu ? schedule_for_gpu : schedule_for_cpu)(k);
}

/* Schedules each product with tied weights ahead of its turn, only to have those weights stored. */
static void store_tied_weights(Lowering *lowering, Graph *g)
{
    ties_find(lowering, g);
    for (int i = 0; i < lowering->grouping.steps.count; i++) {
        const Step *step = &lowering->grouping.steps.items[i];
        if (step->kind != STEP_KERNEL || !ties_wait_for(lowering, step->group))
            continue;
        Arena *own = arena_create();
        Kernel k = begin_kernel(lowering, step->group, 0, own);
        schedule_step(&k);
        arena_destroy(own);
    }
}

static const Call *lower_steps(Lowering *lowering, Emitted *emitted)
{
    const Grouping *grouping = &lowering->grouping;
    Call *calls = ARENA_ARRAY(grouping->arena, Call, grouping->steps.count);
    Table *shared = &emitted->in_segments;
    for (int i = 0; i < grouping->steps.count; i++) {
        const Step *step = &grouping->steps.items[i];
        if (step_begins_commit(step))
            shared = &emitted->in_commit;
        if (step->kind == STEP_KERNEL && !failed(step->group->graph->diagnostic))
            lower_group(lowering, step->group, schedule_step, shared, &calls[i]);
    }
    return calls;
}

static bool are_bounded(Storages storages)
{
    for (int i = 0; i < storages.count; i++)
        if (!dim_is_bounded(storage_bytes(storages.items[i])))
            return false;
    return true;
}

static bool is_bounded(const Grouping *grouping)
{
    return are_bounded(grouping->workspace) && are_bounded(grouping->outputs);
}

/* A fallback must find the states where they are, and may not cost a model its bound on memory. */
static bool can_stand_in(const Grouping *fallback, const Grouping *usual)
{
    return states_lie_alike(fallback, usual) && (is_bounded(fallback) || !is_bounded(usual));
}

static Program *lower_for_target(Graph *first, const Target *target, WeightStore *store,
                                 Probes *probes, Arena *arena)
{
    Lowering lowering;
    Emitted emitted = {{.arena = first->arena}, {.arena = first->arena}};
    Routines routines = {0};
    target = begin_lowering(&lowering, first, target, store, arena);
    for (Graph *g = first, *previous = g; g && !failed(g->diagnostic);
         previous = g, g = g->fallback) {
        Routine routine = {g};
        lowering.is_fallback = g != first;
        fuse(&lowering, g, target);
        if (g != first && !can_stand_in(&lowering.grouping, &routines.items[0].grouping)) {
            previous->fallback = NULL;
            break;
        }
        plan_memory(&routine.memory, &lowering.grouping);
        if (g == first)
            report_peak(lowering.program, &lowering.grouping, arena);
        if (probes)
            routine.graph = add_probes(&lowering.grouping, g, probes);
        store_tied_weights(&lowering, g);
        routine.calls = lower_steps(&lowering, &emitted);
        routine.grouping = lowering.grouping;
        LIST_PUSH(first->arena, &routines, routine);
    }
    lowering.is_fallback = false;
    if (!failed(first->diagnostic))
        build_entry(&lowering, routines);
    if (!failed(first->diagnostic))
        lower_derivations(&lowering, first, &emitted.in_segments);
    return lowering.program;
}

bool lower_graph(const Program **programs, Graph *first, const Target *targets, int count,
                 Probes *probes, Arena *arena)
{
    WeightStore *store = create_store(first, targets, count);
    for (int i = 0; i < count && !failed(first->diagnostic); i++)
        programs[i] = lower_for_target(first, &targets[i], store, probes, arena);
    return !failed(first->diagnostic);
}
