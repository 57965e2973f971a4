/*
 * Finds a wrong kernel by running the program twice with probes, which read and replace each
 * kernel's output. In the first run each kernel gets the evaluator's values as its inputs, so any
 * error is that kernel's own. In the second, free, run it gets the real ones, which shows how
 * rounding errors accumulate.
 */
#include "cli/verify/checks.h"
#include "codegen/lower/lower.h"

/*
 * The limits for one probed program. WebAssembly and GPUs could not hold all the values of a large
 * model at once.
 */
enum { MOST_PROBES = 256, MOST_PROBED_BYTES = 256 << 20 };

typedef struct Probing {
    Subject *subject;
    const BackEnd *back_end;
    Arena *arena;
    Graph *g;
    Stations stations;
    Table reference;  /* From a Value to its Tensor */
    Tensor *wanted;   /* The evaluator's value at each station (probed kernel output) */
    Tensor *free;     /* The values of the free run */
    Tensor *alone;    /* Each kernel's output on the evaluator's inputs, where it differs */
    Difference *own;  /* The error of each station's kernel alone */
    bool is_repeated; /* The free run gave the same outputs as the run without probes. */
} Probing;

static int end_of_batch(const Probing *probing, int first)
{
    size_t bytes = tensor_bytes(&probing->wanted[first]);
    int end = first + 1;
    for (; end < probing->stations.count; end++) {
        bytes += tensor_bytes(&probing->wanted[end]);
        if (probing->stations.items[end].may_lead &&
            (bytes > MOST_PROBED_BYTES || end - first >= MOST_PROBES))
            break;
    }
    return end;
}

/* Gives the model's outputs, and then those of the probes. NULL after a failure. */
static const Tensor *run_batch(const Probing *probing, Probes probes, Arena *arena)
{
    Subject *subject = probing->subject;
    const Artifact *artifact = subject_compile(subject, probing->back_end, &probes, arena);
    if (!artifact)
        return NULL;
    int given = subject->model->signature.inputs.count;
    Tensor *inputs = ARENA_ARRAY(arena, Tensor, artifact->signature.inputs.count);
    for (int i = 0; i < artifact->signature.inputs.count; i++)
        inputs[i] = i < given ? subject->inputs[i] : probes.feeds.items[i - given];
    Outcome outcome;
    bool ran = run_artifact(artifact, subject_job(subject, probing->back_end, inputs), &outcome);
    return ran ? outcome.outputs : NULL;
}

static void take_batch(Probing *probing, Probes probes, const Tensor *outputs, const Result *result)
{
    const Subject *subject = probing->subject;
    const Tensor *seen = outputs + probing->g->outputs.count;
    for (int i = probes.first; i < probes.end; i++, seen++) {
        if (!probes.overwrites) {
            probing->free[i] = tensor_copy(seen, probing->arena);
            continue;
        }
        probing->own[i] =
            measure_difference(seen, &probing->wanted[i], subject->model->options->tolerance);
        if (probing->own[i].count)
            probing->alone[i] = tensor_copy(seen, probing->arena);
    }
    if (!probes.overwrites && probes.end == probing->stations.count)
        probing->is_repeated = !subject_compare(subject, outputs, result->outputs, SAME_BITS).count;
}

static bool run_probes(Probing *probing, bool overwrites, const Result *result)
{
    Probes probes = {.values = overwrites ? probing->wanted : probing->free,
                     .overwrites = overwrites};
    for (bool ran = true; ran && probes.end < probing->stations.count;) {
        Arena *arena = arena_create();
        probes.first = probes.end;
        probes.end = end_of_batch(probing, probes.first);
        const Tensor *outputs = run_batch(probing, probes, arena);
        ran = outputs != NULL;
        if (ran)
            take_batch(probing, probes, outputs, result);
        arena_destroy(arena);
    }
    return !failed(probing->subject->model->diagnostic);
}

/* The first station whose kernel is off by more than rounding explains, or -1. */
static int find_fault(const Probing *probing)
{
    for (int i = 0; i < probing->stations.count; i++) {
        Station *station = &probing->stations.items[i];
        bool is_copy = !station->members.count;
        Watch watch = {{&station->value, 1},
                       &probing->reference,
                       perturbation_for(probing->subject, probing->back_end)};
        if (probing->own[i].count &&
            (is_copy || !rounding_explains(probing->subject, probing->g, watch, &probing->alone[i],
                                           &probing->wanted[i])))
            return i;
    }
    return -1;
}

/* A station counts launches without their variants. */
static const LaunchRecord *general_launch(const Program *program, int number)
{
    const LaunchRecord *launch = program->launches.items;
    while (launch->is_variant || number--)
        launch++;
    return launch;
}

static void blame(const Probing *probing, int number, const Artifact *built, Result *result)
{
    Arena *arena = probing->subject->model->arena;
    const Station *station = &probing->stations.items[number];
    result->verdict = VERDICT_KERNEL;
    result->local = probing->own[number];
    if (station->launch >= 0)
        result->launch = general_launch(built->program, station->launch);
    for (int i = station->members.count - 1; i >= 0; i--)
        if (station->members.items[i]->origin)
            LIST_PUSH(arena, &result->suspects, station->members.items[i]->origin);
    if (!result->suspects.count)
        LIST_PUSH(arena, &result->suspects, station->value->origin);
    result->node = result->suspects.items[0];
}

static void add_points(const Probing *probing, int fault, Result *result)
{
    const Model *model = probing->subject->model;
    for (int i = 0; i < probing->stations.count; i++) {
        const Origin *origin = probing->stations.items[i].value->origin;
        Difference built_up =
            measure_difference(&probing->free[i], &probing->wanted[i], model->options->tolerance);
        LIST_PUSH(model->arena, &result->points,
                  (Point){origin, built_up.error, probing->own[i].error, built_up.type,
                          built_up.count || probing->own[i].count, i == fault});
        if (built_up.count && result->overall.count && !result->node)
            result->node = origin;
    }
}

static bool evaluate_stations(Probing *probing)
{
    Values values = {0};
    for (int i = 0; i < probing->stations.count; i++)
        LIST_PUSH(probing->arena, &values, probing->stations.items[i].value);
    if (!keep_values(probing->subject, probing->g, values, &probing->reference))
        return false;
    for (int i = 0; i < values.count; i++)
        probing->wanted[i] = *(const Tensor *)map_get(&probing->reference, values.items[i]);
    return true;
}

static bool probe(Probing *probing, const Artifact *built, Result *result)
{
    if (!evaluate_stations(probing) || !run_probes(probing, true, result))
        return false;
    int fault = find_fault(probing);
    if (fault >= 0)
        blame(probing, fault, built, result);
    if (fault >= 0 && !probing->subject->model->options->report)
        return true;
    if (!run_probes(probing, false, result))
        return false;
    add_points(probing, fault, result);
    if (fault < 0 && probing->stations.count && !probing->is_repeated) {
        result->verdict = VERDICT_UNSTEADY;
        result->node = NULL;
    }
    return true;
}

bool check_kernels(Subject *subject, const Artifact *built, Result *result)
{
    Arena *arena = arena_create();
    int stage = subject_last_stage(subject, result->back_end);
    Graph *g = subject->stages.items[stage].graph;
    Stations stations = survey_graph(g, &built->lowered.hardware->targets.items[0]);
    Probing probing = {.subject = subject,
                       .back_end = result->back_end,
                       .arena = arena,
                       .g = g,
                       .stations = stations,
                       .reference = {.arena = arena},
                       .wanted = ARENA_ARRAY(arena, Tensor, stations.count),
                       .free = ARENA_ARRAY(arena, Tensor, stations.count),
                       .alone = ARENA_ARRAY(arena, Tensor, stations.count),
                       .own = ARENA_ARRAY(arena, Difference, stations.count)};
    bool is_done = probe(&probing, built, result);
    arena_destroy(arena);
    return is_done;
}
