#include "cli/verify/subject.h"

#include <string.h>

bool subject_begin(Subject *subject, Model *model, const Tensor *inputs)
{
    *subject = (Subject){model, inputs, .values = {.arena = model->arena}};
    Imported *imported = &model->onnx->imported;
    Tensor *outputs = ARENA_ARRAY(model->arena, Tensor, imported->graph->outputs.count);
    const Graph *taken = evaluate_graph(imported->graph, inputs, outputs, model->arena);
    if (!taken)
        return false;
    /* Of a model with fallbacks, only the graph that these inputs reach is examined. */
    for (; imported->graph != taken; imported->listings.items++, imported->listings.count--)
        imported->graph = imported->graph->fallback;
    imported->graph->fallback = NULL;
    LIST_PUSH(model->arena, &subject->stages, (Stage){NULL, imported->graph, outputs});
    return true;
}

const Tensor *subject_reference(const Subject *subject)
{
    return subject->stages.items[0].outputs;
}

Difference subject_compare(const Subject *subject, const Tensor *got, const Tensor *wanted,
                           double tolerance)
{
    const Graph *g = subject->stages.items[0].graph;
    return measure_differences(got, wanted, g->outputs.items, g->outputs.count, tolerance);
}

static void add_stage(Subject *subject, Snapshot snapshot)
{
    LIST_PUSH(subject->model->arena, &subject->stages, (Stage){snapshot.pass, snapshot.graph});
}

/* --target and --cpu go only to the back ends that compile the kernels for a CPU by name. */
static const Driver *driver_for(const Model *model, const BackEnd *back_end, Arena *arena)
{
    CompileOptions *options = ARENA_COPY(arena, CompileOptions, &model->options->compile, 1);
    options->on = back_end->name;
    options->device = NULL;
    if (!(back_end->takes & TAKES_CPU) || back_end->gpu)
        options->triple = options->cpu = NULL;
    return driver_create(options, arena, model->diagnostic);
}

int subject_last_stage(Subject *subject, const BackEnd *back_end)
{
    if (!subject->last_shared_stage) {
        Snapshots shared = driver_optimize(subject->model->driver, subject->stages.items[0].graph);
        if (!shared.count)
            return -1;
        for (int i = 0; i < shared.count; i++)
            add_stage(subject, shared.items[i]);
        subject->last_shared_stage = shared.count;
    }
    int last = subject->last_shared_stage;
    const Driver *driver = driver_for(subject->model, back_end, subject->model->arena);
    const Hardware *hardware = driver ? driver_describe_hardware(driver) : NULL;
    if (!hardware)
        return -1;
    const char *pass = driver_last_pass(hardware->targets.items);
    if (!pass)
        return last;
    if (subject->stages.count == last + 1 ||
        strcmp(subject->stages.items[last + 1].pass, pass) != 0) {
        Graph *g = driver_optimize_for(hardware->targets.items, subject->stages.items[last].graph);
        if (!g)
            return -1;
        subject->stages.count = last + 1;
        add_stage(subject, (Snapshot){pass, g});
    }
    return last + 1;
}

const Tensor *subject_outputs_at(Subject *subject, int stage)
{
    Stage *wanted = &subject->stages.items[stage];
    if (wanted->outputs)
        return wanted->outputs;
    Arena *arena = subject->model->arena;
    Tensor *outputs = ARENA_ARRAY(arena, Tensor, wanted->graph->outputs.count);
    if (evaluate_graph(wanted->graph, subject->inputs, outputs, arena))
        wanted->outputs = outputs;
    return wanted->outputs;
}

const Artifact *subject_compile(Subject *subject, const BackEnd *back_end, Probes *probes,
                                Arena *arena)
{
    int stage = subject_last_stage(subject, back_end);
    const Driver *driver = stage < 0 ? NULL : driver_for(subject->model, back_end, arena);
    if (!driver || !run_is_possible(driver))
        return NULL;
    return driver_compile_graph(driver, subject->stages.items[stage].graph, probes);
}

Job subject_job(const Subject *subject, const BackEnd *back_end, const Tensor *inputs)
{
    Job job = job_from_options(subject->model->options, inputs, RUNS_NONE);
    if (!runner_of(back_end)->uses_vulkan)
        job.gpu = NULL;
    return job;
}

bool subject_run(Subject *subject, const BackEnd *back_end, Outcome *outcome)
{
    *outcome = (Outcome){0};
    const Artifact *artifact = subject_compile(subject, back_end, NULL, subject->model->arena);
    return artifact &&
           run_artifact(artifact, subject_job(subject, back_end, subject->inputs), outcome);
}

typedef struct Keeper {
    Table wanted, *kept;
} Keeper;

static const void *keep(void *context, Value v, const Tensor *tensor)
{
    Keeper *keeper = context;
    Arena *arena = keeper->kept->arena;
    if (map_get(&keeper->wanted, v)) {
        Tensor copy = tensor_copy(tensor, arena);
        map_put(keeper->kept, v, ARENA_COPY(arena, Tensor, &copy, 1));
    }
    return NULL;
}

bool keep_values(const Subject *subject, const Graph *g, Values values, Table *kept)
{
    Keeper keeper = {{.arena = kept->arena}, kept};
    Watch watch = {.given = kept, .see = keep, .context = &keeper};
    for (int i = 0; i < values.count; i++) {
        if (!map_get(kept, values.items[i])) {
            LIST_PUSH(kept->arena, &watch.roots, values.items[i]);
            map_put(&keeper.wanted, values.items[i], &keeper);
        }
    }
    return evaluate_watched(g, subject->inputs, &watch);
}

const char *subject_take_failure(const Subject *subject)
{
    Diagnostic *diagnostic = subject->model->diagnostic;
    const char *message = diagnostic->message;
    *diagnostic = (Diagnostic){.arena = diagnostic->arena};
    return message;
}
