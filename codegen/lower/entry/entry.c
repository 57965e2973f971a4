#include "codegen/lower/entry/entry.h"

#include "codegen/lower/entry/frame.h"
#include "ir/tensor/states.h"
#include "support/integers.h"

/* Goes on at the preparation of a phase, or at its launches. */
static void go_to(Entry *entry, int phase, bool launches)
{
    k_return(entry->b, -(2 * (entry->first_phase + phase) + launches));
}

static void end_segment(Entry *entry)
{
    Program *program = entry->program;
    const char *name = arena_format(entry->lowering->arena, "%s_%d",
                                    program->segments.count % 2 ? "launch" : "prepare",
                                    program->segments.count / 2);
    const Function *segment = k_finish(entry->b, name);
    LIST_PUSH(entry->lowering->arena, &program->segments, segment);
}

static void report_scratch(Entry *entry)
{
    const Grouping *grouping = &entry->lowering->grouping;
    Dim most = dim(0);
    int end = entry->next_step;
    while (end < grouping->steps.count && !grouping->steps.items[end].graph)
        end++;
    check_scratch(entry, entry->next_step, end);
    for (int i = entry->next_step; i < end; i++) {
        Dim bytes = dim_round_up(entry->calls[i].scratch_bytes, entry->program->target.alignment);
        k_let_dim(entry->b, &most, "scratch", dim_max(most, bytes));
    }
    frame_set(entry, FRAME_SCRATCH_BYTES, most);
    if (dim_range(most).max > entry->program->max_scratch_bytes)
        entry->program->max_scratch_bytes = dim_range(most).max;
}

/* What earlier phases and trips have stored must stay, so memory never shrinks within a run. */
static void grow_slot(Entry *entry, int slot, Dim bytes)
{
    Expr wanted = k_dim(entry->b, bytes);
    if (entry->phase && dim_is(bytes, 0))
        return;
    if (entry->phase)
        wanted = k_binary(entry->b, K_MAX, frame_get(entry, slot), wanted);
    k_store(entry->b, entry->frame, dim(slot), wanted);
}

static void report_sizes(Entry *entry)
{
    grow_slot(entry, FRAME_WORKSPACE_BYTES, entry->memory->workspace_bytes.items[entry->phase]);
    report_scratch(entry);
    for (int i = 0; i < entry->memory->arenas.count; i++)
        grow_slot(entry, entry->program->arenas.items[i].bytes_slot,
                  entry->memory->arenas.items[i].bytes[entry->phase]);
    report_outputs(entry);
}

/* The ends of a loop that is an effect. Its counter and its sizes live in the frame. */

static void enter_loop(Entry *entry, const Loop *loop)
{
    const Atom *counter = loop->iteration;
    if (!counter)
        counter = dim_as_symbol(dim_symbol(entry->graph->symbols, "trip", (Range){0, 1}));
    map_put(&entry->counters, loop, counter);
    frame_open_loop(entry, loop);
    frame_save(entry, counter, k_dim(entry->b, dim(0)));
    for (int i = 0; i < loop->sizes.count; i++) {
        const LoopSize *size = &loop->sizes.items[i];
        if (!frame_slot_of(entry, size->symbol))
            frame_save(entry, size->symbol, k_dim(entry->b, size->first));
    }
}

static void test_loop(Entry *entry, const Step *begin)
{
    Builder *b = entry->b;
    Expr trip = frame_get(entry, frame_slot_of(entry, map_get(&entry->counters, begin->loop)));
    K_IF(b, k_binary(b, K_LESS_EQUAL, k_dim(b, begin->loop->trips), trip))
        go_to(entry, begin->jump, false);
}

static void repeat_loop(Entry *entry, const Loop *loop)
{
    const Atom *counter = map_get(&entry->counters, loop);
    frame_set(entry, frame_slot_of(entry, counter), dim_offset(dim_of_atom(counter), 1));
    for (int i = 0; i < loop->sizes.count; i++)
        frame_set(entry, frame_slot_of(entry, loop->sizes.items[i].symbol),
                  loop->sizes.items[i].next);
    frame_close_loop(entry);
}

/* A reset has zeroed the sizes that last from run to run. Some start as this run's inputs say. */
static void start_kept_sizes(Entry *entry)
{
    const States *states = entry->graph->states;
    for (int i = 0; states && i < states->sizes.count; i++) {
        const LoopSize *size = &states->sizes.items[i];
        if (dim_is(size->first, 0))
            continue;
        Builder *b = entry->b;
        int slot = frame_slot_of(entry, size->symbol);
        Expr first = k_dim(b, size->first);
        K_IF(b, k_binary(b, K_EQUAL, k_dim(b, states->has_run), k_dim(b, dim(0))))
            k_store(b, entry->frame, dim(slot), first);
        k_bind(b, size->symbol, frame_get(entry, slot));
    }
}

/* `opener` is the step that ended the last phase, or NULL. */
static void build_preparation(Entry *entry, const Step *opener)
{
    const Graph *g = opener ? opener->graph : entry->graph;
    int next = opener ? opener->next_effect : 0;
    frame_begin(entry);
    if (!opener) {
        check_inputs(entry);
        start_kept_sizes(entry);
    } else if (opener->kind == STEP_DEFINE) {
        define_size(entry, g, &g->effects.items[next - 1]);
    } else if (opener->kind == STEP_LOOP_BEGIN) {
        test_loop(entry, opener);
    }
    for (; next < g->effects.count && !g->effects.items[next].value; next++)
        check_effect(entry, &g->effects.items[next]);
    check_sizes(entry);
    check_offsets(entry);
    report_sizes(entry);
    frame_remember(entry);
    go_to(entry, entry->phase, true);
    end_segment(entry);
}

static void launch(Entry *entry, const Call *call)
{
    Builder *b = entry->b;
    Binding *bindings = ARENA_ARRAY(k_arena(b), Binding, call->storages.count);
    Expr *arguments = ARENA_ARRAY(k_arena(b), Expr, call->arguments.count);
    for (int i = 0; i < call->storages.count; i++) {
        if (call->storages.items[i])
            bindings[i] = frame_bind_storage(entry, call->storages.items[i], dim(0));
        entry->program->draws |= bindings[i].region == REGION_STREAM;
    }
    for (int i = 0; i < call->arguments.count; i++)
        arguments[i] = k_dim(b, call->arguments.items[i]);

    Launch *launch = ARENA_NEW(k_arena(b), Launch);
    *launch = (Launch){call->kernel, bindings,     arguments,          k_dim(b, call->tasks),
                       NULL,         call->number, call->writes_states};
    if (entry->program->target.device) {
        launch_in_pieces(b, *launch, call->cycles);
        return;
    }
    if (entry->program->target.has_threads && dim_range(call->tasks).max > 1 &&
        dim_range(call->cycles).max >= entry->program->target.costs.min_parallel_cycles)
        launch->work = k_estimate(b, call->cycles, 1);
    k_launch(b, launch);
}

/* Tries the call's variants from number `first` on, and else launches the call itself. */
static void launch_guarded(Entry *entry, const Call *call, int first)
{
    if (first == call->variants.count) {
        launch(entry, call);
        return;
    }
    const Call *variant = &call->variants.items[first];
    K_IF(entry->b, k_dim_less(entry->b, variant->guard.size, dim(variant->guard.limit + 1)))
        launch(entry, variant);
    K_ELSE(entry->b)
        launch_guarded(entry, call, first + 1);
}

/* Stops at the end of the phase or of the enclosing loop, at the commit, or after the last step. */
static void launch_steps(Entry *entry)
{
    const Grouping *grouping = &entry->lowering->grouping;
    for (; entry->next_step < grouping->steps.count; entry->next_step++) {
        const Step *step = &grouping->steps.items[entry->next_step];
        if (step->graph || step->kind == STEP_LOOP_END || step->kind == STEP_COMMIT)
            return;
        if (entry->calls[entry->next_step].kernel)
            launch_guarded(entry, &entry->calls[entry->next_step], 0);
        if (step->kind != STEP_LOOP_BEGIN)
            continue;
        entry->next_step++;
        K_FOR(entry->b, trip, step->loop->trips) {
            if (step->loop->iteration)
                k_bind(entry->b, step->loop->iteration, k_dim(entry->b, trip));
            launch_steps(entry);
        }
        while (grouping->steps.items[entry->next_step].loop != step->loop)
            entry->next_step++;
    }
}

/* Returns the step that ends the phase, or NULL after the last. */
static const Step *build_launches(Entry *entry)
{
    const Grouping *grouping = &entry->lowering->grouping;
    frame_begin(entry);
    launch_steps(entry);
    if (entry->next_step == grouping->steps.count ||
        step_begins_commit(&grouping->steps.items[entry->next_step])) {
        for (int i = 0; i < grouping->kept.count; i++)
            frame_set(entry, FRAME_FIRST_FREE + i, grouping->kept.items[i].next);
        if (entry->routine_slot)
            frame_set(entry, entry->routine_slot, dim(entry->first_phase));
        if (entry->fallback_phase)
            k_return(entry->b, 0);
        end_segment(entry);
        return NULL;
    }
    const Step *closer = &grouping->steps.items[entry->next_step++];
    frame_remember(entry);
    if (closer->kind == STEP_LOOP_BEGIN)
        enter_loop(entry, closer->loop);
    if (closer->kind == STEP_LOOP_END)
        repeat_loop(entry, closer->loop);
    go_to(entry, closer->kind == STEP_LOOP_END ? closer->jump : entry->phase + 1, false);
    end_segment(entry);
    return closer;
}

static void take_routine(Entry *entry, Routines routines, int number)
{
    const Routine *routine = &routines.items[number];
    entry->lowering->grouping = routine->grouping;
    entry->graph = routine->graph;
    entry->memory = &routine->memory;
    entry->calls = routine->calls;
    entry->phase = entry->next_step = entry->first_phase = 0;
    for (int i = 0; i < number; i++)
        entry->first_phase += routines.items[i].memory.workspace_bytes.count;
    int end = entry->first_phase + routine->memory.workspace_bytes.count;
    entry->fallback_phase = number < routines.count - 1 ? end : 0;
}

/* Launches the steps at which the routine's segments have stopped. */
static void launch_commit(Entry *entry)
{
    while (!step_begins_commit(&entry->lowering->grouping.steps.items[entry->next_step++]))
        continue;
    launch_steps(entry);
}

static void build_commit(Entry *entry, Routines routines)
{
    const States *states = entry->graph->states;
    for (int i = 0; i < states->pairs.count; i++)
        LIST_PUSH(entry->lowering->arena, &entry->program->states, states->pairs.items[i]);
    frame_begin(entry);
    Builder *b = entry->b;
    for (int i = 0; i < routines.count; i++) {
        take_routine(entry, routines, i);
        Expr own = k_dim(b, dim(entry->first_phase));
        Expr taken = entry->routine_slot ? frame_get(entry, entry->routine_slot) : own;
        K_IF(b, k_binary(b, K_EQUAL, taken, own))
            launch_commit(entry);
    }
    entry->program->commit = k_finish(b, "commit");
}

static void note_unbounded(const Entry *entry, Dim bytes)
{
    if (entry->program->unbounded || dim_is_bounded(bytes))
        return;
    Atoms symbols = dim_symbols(entry->arena, entry->graph->symbols, &bytes, 1);
    for (int i = 0; i < symbols.count && !entry->program->unbounded; i++) {
        const Atom *symbol = symbols.items[i];
        if (symbol->is_bounded || !frame_slot_of(entry, symbol))
            continue;
        if (symbol->is_index)
            note_unbounded(entry, symbol->right);
        if (!entry->program->unbounded)
            entry->program->unbounded = arena_string(entry->lowering->arena, symbol->name);
    }
}

static int64_t most_of(const Dim *bytes, int phases)
{
    int64_t most = 0;
    for (int i = 0; i < phases; i++)
        most = dim_range(bytes[i]).max > most ? dim_range(bytes[i]).max : most;
    return most;
}

static void bound_memory(const Entry *entry)
{
    Program *program = entry->program;
    const Grouping *grouping = &entry->lowering->grouping;
    for (int i = 0; i < grouping->outputs.count; i++)
        note_unbounded(entry, storage_bytes(grouping->outputs.items[i]));
    for (int i = 0; i < grouping->workspace.count; i++)
        note_unbounded(entry, storage_bytes(grouping->workspace.items[i]));
    for (int i = 0; i < grouping->steps.count; i++)
        note_unbounded(entry, entry->calls[i].scratch_bytes);

    int phases = entry->memory->workspace_bytes.count;
    program->max_workspace_bytes =
        larger(program->max_workspace_bytes, most_of(entry->memory->workspace_bytes.items, phases));
    for (int i = 0; i < entry->memory->arenas.count; i++) {
        int64_t *most = &program->arenas.items[i].max_bytes;
        *most = larger(*most, most_of(entry->memory->arenas.items[i].bytes, phases));
    }
}

static void total_memory(Program *program)
{
    for (int i = 0; i < program->arenas.count; i++) {
        if (program->target.device)
            program->max_workspace_bytes += smaller(program->arenas.items[i].max_bytes, DIM_LIMIT);
        if (program->unbounded)
            program->arenas.items[i].max_bytes = -1;
    }
    if (program->unbounded)
        program->max_workspace_bytes = program->max_scratch_bytes = -1;
}

static void build_routine(Entry *entry)
{
    Program *program = entry->program;
    entry->critic = critic_create(entry->graph, entry->arena);
    for (int i = 0; i < program->kept_slots; i++)
        frame_assign(entry, entry->lowering->grouping.kept.items[i].symbol, FRAME_FIRST_FREE + i);
    while (program->arenas.count < entry->memory->arenas.count)
        LIST_PUSH(entry->lowering->arena, &program->arenas,
                  (ProgramArena){frame_take_slots(entry, 1)});
    for (const Step *opener = NULL; entry->phase < entry->memory->workspace_bytes.count;
         entry->phase++) {
        build_preparation(entry, opener);
        opener = build_launches(entry);
    }
    bound_memory(entry);
}

static void describe_caches(Program *program, const Grouping *grouping, Arena *arena)
{
    if (grouping->rewritten_state)
        program->truncation_refusal = arena_format(
            arena,
            "the model does not just append to the state '%s', so its earlier values are gone; "
            "reset it, and run the inputs to keep again",
            grouping->rewritten_state);
    else if (!grouping->lengths.count)
        program->truncation_refusal = "the model keeps no cache; compile it with --state";
    for (int i = 0; !program->truncation_refusal && i < grouping->lengths.count; i++)
        LIST_PUSH(arena, &program->length_slots, FRAME_FIRST_FREE + grouping->lengths.items[i]);
}

void build_entry(Lowering *lowering, Routines routines)
{
    Program *program = lowering->program;
    const Graph *g = routines.items[0].graph;
    bool commits = g->states && g->states->owner == OWNER_CALLER;
    Entry entry = {lowering, program, .arena = g->arena};
    entry.counters = entry.slots = (Table){.arena = g->arena};
    program->boundary = g->boundary;
    program->kept_slots = routines.items[0].grouping.kept.count;
    program->frame_slots = FRAME_FIRST_FREE + program->kept_slots;
    program->usual_segment_count = 2 * routines.items[0].memory.workspace_bytes.count;
    describe_caches(program, &routines.items[0].grouping, lowering->arena);
    describe_ports(&entry, routines);
    if (commits && routines.count > 1)
        entry.routine_slot = frame_take_slots(&entry, 1);
    for (int i = 0; i < routines.count; i++) {
        take_routine(&entry, routines, i);
        build_routine(&entry);
    }
    if (commits)
        build_commit(&entry, routines);
    program->is_fixed = program->segments.count == 2 && !entry.symbol_count && !program->kept_slots;
    total_memory(program);
}

void build_setup(Lowering *lowering, const Graph *g, const Call *calls, int count)
{
    MemoryPlan none = {0};
    Entry entry = {lowering, lowering->program, g, &none, .arena = g->arena};
    frame_begin(&entry);
    for (int i = 0; i < count; i++)
        launch(&entry, &calls[i]);
    lowering->program->setup = k_finish(entry.b, "setup");
}
