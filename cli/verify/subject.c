#include "cli/verify/subject.h"

#include "cli/device.h"
#include "ir/verify.h"

#include <math.h>
#include <string.h>

bool subject_begin(Subject *subject, Model *model, const Tensor *inputs)
{
    *subject = (Subject){model, inputs, .values = {.arena = model->arena}};
    LIST_PUSH(model->arena, &subject->stages, (Stage){NULL, model->imported.graph});
    return subject_outputs_at(subject, 0) != NULL;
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

static bool add_stage(Subject *subject, Pass pass)
{
    Graph *g = pass.run(subject->stages.items[subject->stages.count - 1].graph);
    if (!g)
        return false;
    graph_verify(g);
    LIST_PUSH(subject->model->arena, &subject->stages, (Stage){pass.name, g});
    return true;
}

int subject_last_stage(Subject *subject, const Engine *engine)
{
    int last = 0;
    for (const Pass *pass = passes; pass->name; pass++)
        if (++last == subject->stages.count && !add_stage(subject, *pass))
            return -1;
    if (!device_named(engine->name))
        return last;
    if (++last == subject->stages.count && !add_stage(subject, (Pass){"gpu", prepare_for_gpu}))
        return -1;
    return last;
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

/* An option that only some targets have goes to those alone. */
static const Options *options_for(const Options *options, const Engine *engine, Arena *arena)
{
    Options *own = ARENA_COPY(arena, Options, options, 1);
    own->engine = engine->name;
    own->device = NULL;
    if (strcmp(engine->name, "native") != 0 && strcmp(engine->name, "c") != 0)
        own->triple = own->cpu = NULL;
    if (strcmp(engine->name, "vulkan") != 0)
        own->gpu = own->pipeline_cache = NULL;
    return own;
}

Model *subject_model_for(Subject *subject, const Engine *engine, Arena *arena)
{
    int stage = subject_last_stage(subject, engine);
    if (stage < 0)
        return NULL;
    Model *model = ARENA_NEW(arena, Model);
    *model = (Model){.options = options_for(subject->model->options, engine, arena),
                     .arena = arena,
                     .diagnostic = subject->model->diagnostic,
                     .signature = subject->model->signature,
                     .optimized = subject->stages.items[stage].graph};
    return model_check_options(model) && model_choose_machine(model) ? model : NULL;
}

bool subject_run(Subject *subject, const Engine *engine, Outcome *outcome, Model **built)
{
    Arena *arena = subject->model->arena;
    *outcome = (Outcome){ARENA_ARRAY(arena, Tensor, subject->model->signature.outputs.count)};
    *built = subject_model_for(subject, engine, arena);
    return *built && engine->run(*built, (Job){subject->inputs, RUNS_NONE}, outcome);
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

static bool watch_and_keep(const Subject *subject, const Graph *g, Watch watch, Table *kept)
{
    Keeper keeper = {{.arena = kept->arena}, kept};
    for (int i = 0; i < watch.roots.count; i++)
        map_put(&keeper.wanted, watch.roots.items[i], &keeper);
    watch.see = keep;
    watch.context = &keeper;
    return evaluate_watched(g, subject->inputs, &watch);
}

bool keep_values(const Subject *subject, const Graph *g, Values values, Table *kept)
{
    Watch watch = {.given = kept};
    for (int i = 0; i < values.count; i++)
        if (!map_get(kept, values.items[i]))
            LIST_PUSH(kept->arena, &watch.roots, values.items[i]);
    return watch_and_keep(subject, g, watch, kept);
}

/* A run that loses a size or an index to its nudges has strayed as far as can be. */
static Difference stray(const Subject *subject, const Graph *g, Watch watch, const Tensor *wanted)
{
    Table kept = {.arena = arena_create()};
    Difference difference = {INFINITY, INT32_MAX};
    if (watch_and_keep(subject, g, watch, &kept))
        difference = measure_difference(map_get(&kept, watch.roots.items[0]), wanted,
                                        subject->model->options->tolerance);
    subject_take_failure(subject);
    arena_destroy(kept.arena);
    return difference;
}

bool rounding_explains(const Subject *subject, const Graph *g, const Table *given, Value v,
                       const Tensor *wanted, const Difference *difference)
{
    enum { TRIALS = 6, MARGIN = 2 };
    Watch watch = {{&v, 1}, given, {.halves_weights = subject->model->options->halves_weights}};
    double error = 0;
    int64_t count = 0;
    for (watch.nudges.trial = 1; watch.nudges.trial <= TRIALS; watch.nudges.trial++) {
        Difference nudged = stray(subject, g, watch, wanted);
        error = fmax(error, nudged.error);
        count += nudged.count;
        if (difference->error <= MARGIN * error && difference->count <= MARGIN * count)
            return true;
    }
    return false;
}

Difference subject_unexplained(const Subject *subject, const Tensor *outputs)
{
    const Graph *g = subject->stages.items[0].graph;
    for (int i = 0; i < g->outputs.count; i++) {
        const Tensor *wanted = &subject_reference(subject)[i];
        const Port *port = &g->outputs.items[i];
        Difference difference =
            measure_differences(&outputs[i], wanted, port, 1, subject->model->options->tolerance);
        difference.number = i;
        if (difference.count &&
            !rounding_explains(subject, g, NULL, port->value, wanted, &difference))
            return difference;
    }
    return (Difference){0};
}

const char *subject_take_failure(const Subject *subject)
{
    Diagnostic *diagnostic = subject->model->diagnostic;
    const char *message = diagnostic->message;
    *diagnostic = (Diagnostic){.arena = diagnostic->arena};
    return message;
}
