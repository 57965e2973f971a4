/* The stages from an imported model to an artifact. run_stages, near the end, lists them. */
#include "codegen/lower/lower.h"
#include "codegen/math/math.h"
#include "driver/budget.h"
#include "driver/console.h"
#include "driver/dump.h"
#include "driver/stages.h"
#include "driver/states.h"
#include "driver/tradeoffs.h"
#include "ir/tensor/verify.h"

const Driver *driver_create(const CompileOptions *options, Arena *arena, Diagnostic *diagnostic)
{
    Driver *driver = ARENA_NEW(arena, Driver);
    *driver = (Driver){options, back_end_choose(options, diagnostic), arena, diagnostic};
    return driver->back_end && check_options(driver) ? driver : NULL;
}

const Hardware *driver_describe_hardware(const Driver *driver)
{
    Hardware *hardware = ARENA_NEW(driver->arena, Hardware);
    if (!driver->back_end->describe(hardware, driver))
        return NULL;
    for (int i = 0; i < hardware->targets.count; i++) {
        Target *target = &hardware->targets.items[i];
        if (driver->options->is_exact)
            target_make_exact(target);
        target->skips_winograd = driver->options->skips_winograd;
        target->halves_weights = driver->options->halves_weights;
    }
    return hardware;
}

Snapshots driver_optimize(const Driver *driver, const Graph *g)
{
    Snapshots snapshots = {0};
    dump_graph(driver, g, "import");
    if (dump_ends_at(driver->options, "import"))
        return (Snapshots){0};
    for (const Pass *pass = passes; pass->name; pass++) {
        Graph *next = pass->run(g);
        if (!next)
            return (Snapshots){0};
        g = next;
        if (pass_is_stage(pass))
            dump_graph(driver, g, pass->name);
        graph_verify(g);
        if (pass_is_stage(pass) && dump_ends_at(driver->options, pass->name))
            return (Snapshots){0};
        LIST_PUSH(driver->arena, &snapshots, (Snapshot){pass->name, next});
    }
    return snapshots;
}

const char *driver_last_pass(const Target *target)
{
    return target->device ? "gpu" : target->favours_size ? "firmware" : NULL;
}

Graph *driver_optimize_for(const Target *target, Graph *g)
{
    if (!driver_last_pass(target))
        return g;
    Graph *prepared =
        target->device ? prepare_for_gpu(g) : prepare_for_firmware(g, target, math_evaluate);
    if (prepared)
        graph_verify(prepared);
    return prepared;
}

/* The model after the shared passes, with its fallbacks. */
static Graph *optimize(const Driver *driver, const Graph *imported)
{
    console_show_progress(driver->options, "optimizing");
    Graph *first = NULL, **link = &first;
    bool is_whole = true;
    for (const Graph *g = imported; g && !failed(driver->diagnostic); g = g->fallback) {
        if (g != imported)
            dump_begin_fallback(driver);
        Snapshots snapshots = driver_optimize(driver, g);
        is_whole &= snapshots.count > 0;
        if (!is_whole)
            continue;
        *link = snapshots.items[snapshots.count - 1].graph;
        link = &(*link)->fallback;
    }
    return is_whole && !failed(driver->diagnostic) ? first : NULL;
}

/* The model as each of the hardware's targets takes it. */
typedef struct Optimized {
    const Hardware *hardware;
    Graph **graphs;
    Graph *reported; /* The one whose float nodes `inspect` lists */
} Optimized;

/* With `is_final`, the graph has been through its last pass already. */
static const Optimized *specialize(const Driver *driver, Graph *shared, bool is_final)
{
    const Hardware *hardware = driver_describe_hardware(driver);
    if (!hardware)
        return NULL;
    Optimized optimized = {hardware, ARENA_ARRAY(driver->arena, Graph *, hardware->targets.count)};
    for (int i = 0; i < hardware->targets.count; i++) {
        Graph **link = &optimized.graphs[i];
        for (Graph *g = shared; g; g = g->fallback, link = &(*link)->fallback)
            if (!(*link = is_final ? g : driver_optimize_for(&hardware->targets.items[i], g)))
                return NULL;
    }
    optimized.reported = driver->back_end->gpu ? shared : optimized.graphs[0];
    return ARENA_COPY(driver->arena, Optimized, &optimized, 1);
}

/* Fuses, plans memory and schedules, once for each of the hardware's targets. */
static const Lowered *lower(const Driver *driver, const Optimized *optimized, MemoryGoal goal,
                            Probes *probes)
{
    const Hardware *hardware = optimized->hardware;
    for (int i = 0; i < hardware->targets.count; i++)
        hardware->targets.items[i].memory = goal;
    console_show_progress(driver->options, "scheduling");
    Lowered *lowered = ARENA_NEW(driver->arena, Lowered);
    lowered->hardware = hardware;
    int count = lowered->programs.count = hardware->targets.count;
    lowered->programs.items = ARENA_ARRAY(driver->arena, const Program *, count);
    /* The CPUs of a library share their weights. A GPU and its fallback each have their own. */
    int together = hardware->machines.count ? count : 1;
    for (int i = 0; i < count && !failed(driver->diagnostic); i += together)
        lower_graph(&lowered->programs.items[i], optimized->graphs[i], &hardware->targets.items[i],
                    together, probes, driver->arena);
    console_show_progress(driver->options, NULL);
    return failed(driver->diagnostic) ? NULL : lowered;
}

static Artifact *package(const Driver *driver, const Interface *interface,
                         const Optimized *optimized, const Lowered *lowered)
{
    const Program *program = lowered->programs.items[0];
    Artifact *artifact = ARENA_NEW(driver->arena, Artifact);
    *artifact = (Artifact){.driver = driver,
                           .lowered = *lowered,
                           .program = program,
                           .signature = interface->signature,
                           .footprint = footprint_of(program)};
    const Target *target = program->target.device ? program->target.device : &program->target;
    artifact->float_nodes = find_float_nodes(optimized->reported, target, driver->arena);
    const BackEnd *back_end = driver->back_end;
    return !back_end->package || back_end->package(artifact, interface) ? artifact : NULL;
}

typedef struct Drafting {
    const Driver *driver;
    const Interface *interface;
    const Optimized *optimized;
} Drafting;

static const Artifact *draft(void *context, MemoryGoal goal)
{
    const Drafting *job = context;
    const Lowered *lowered = lower(job->driver, job->optimized, goal, NULL);
    return lowered ? package(job->driver, job->interface, job->optimized, lowered) : NULL;
}

static const Artifact *run_stages(const Driver *driver, const ImportedModel *model)
{
    if (driver->back_end->check && !driver->back_end->check(driver, model))
        return NULL;

    const Interface *interface = states_bind(driver, model);
    if (!interface)
        return NULL;

    Graph *shared = optimize(driver, interface->graph);
    const Optimized *optimized = shared ? specialize(driver, shared, false) : NULL;
    if (!optimized)
        return NULL;

    Tradeoffs tradeoffs = {0};
    MemoryGoal goal = tradeoffs_choose(driver, optimized->hardware, &tradeoffs, draft,
                                       &(Drafting){driver, interface, optimized});
    const Lowered *lowered =
        failed(driver->diagnostic) ? NULL : lower(driver, optimized, goal, NULL);
    if (!lowered)
        return NULL;
    console_note_kept_weights(lowered->programs.items[0], driver->arena);
    if (!dump_programs(driver, lowered))
        return NULL;

    Artifact *artifact = package(driver, interface, optimized, lowered);
    if (artifact)
        artifact->tradeoffs = tradeoffs;
    return artifact && budget_check(artifact) ? artifact : NULL;
}

/* A weight with a recipe is computed from the graph as it is written, so the graph must stay. */
static bool reads_graph_later(const Lowered *lowered)
{
    for (int i = 0; i < lowered->programs.count; i++)
        if (lowered->programs.items[i]->has_recipes)
            return true;
    return false;
}

const Artifact *driver_compile(const Driver *driver, ImportedModel *model)
{
    const Artifact *artifact = run_stages(driver, model);
    console_show_progress(driver->options, NULL);
    if (!artifact || !reads_graph_later(&artifact->lowered))
        driver_free_graph(model);
    return artifact;
}

const Artifact *driver_compile_graph(const Driver *driver, Graph *g, Probes *probes)
{
    const Optimized *optimized = specialize(driver, g, true);
    const Lowered *lowered = optimized ? lower(driver, optimized, (MemoryGoal){0}, probes) : NULL;
    if (!lowered)
        return NULL;
    /* Probes give the program inputs and outputs that the graph lacks. */
    Interface interface = {g, signature_of_program(lowered->programs.items[0], driver->arena)};
    return package(driver, &interface, optimized, lowered);
}

const char *driver_write(const Artifact *artifact, const char *path, Staging *staging)
{
    return artifact->driver->back_end->write(artifact, path, staging);
}
