/*
 * Loads and runs a compiled library for the command; see cli/run/wire.h. It is a process of its own
 * so that a model meets none of the compiler's libraries, and cannot take the command down with it.
 */
#include "cli/run/timing.h"
#include "cli/run/wire.h"
#include "runtime/guard.h"
#include "runtime/plan.h"

#include <string.h>

enum { SAMPLES_KEPT = 255 };
/* Each takes two mappings, of the 65530 that Linux allows a process. */
enum { MOST_GUARDED_TENSORS = 20000 };

static bool put_status(FILE *reply, int status, const char *message)
{
    wire_put_integer(reply, status);
    wire_put_string(reply, message);
    return status == ONNXCC_OK;
}

/* An older library has no such fields. */
static void put_form(FILE *reply, const onnxcc_tensor_info *info)
{
    static const onnxcc_tensor_info none;
    if (info->size <= offsetof(onnxcc_tensor_info, part))
        info = &none;
    wire_put_integer(reply, info->part);
    wire_put_bytes(reply, info->default_data, (size_t)info->default_bytes);
    wire_put_bytes(reply, info->class_labels,
                   info->class_labels ? (size_t)info->dims[1] * sizeof *info->class_labels : 0);
    wire_put_integer(reply, info->class_names != NULL);
}

static void put_boundary(FILE *reply, const onnxcc_model *model)
{
    wire_put_integer(reply, model->string_count);
    for (int i = 0; i < model->string_count; i++) {
        const int32_t *offset = &model->string_offsets[i];
        wire_put_bytes(reply, model->string_bytes + offset[0], (size_t)(offset[1] - offset[0] - 1));
    }
    wire_put_integer(reply, model->folded_count);
    for (int i = 0; i < model->folded_count; i++)
        wire_put_string(reply, model->folded_inputs[i]);
    onnxcc_metadata metadata =
        model->metadata ? *model->metadata : (onnxcc_metadata){.version = INT64_MAX};
    const char *texts[] = {metadata.producer_name, metadata.producer_version,
                           metadata.domain,        metadata.description,
                           metadata.graph_name,    metadata.graph_description};
    for (int i = 0; i < COUNT_OF(texts); i++)
        wire_put_string(reply, texts[i]);
    wire_put_integer(reply, metadata.version);
    wire_put_integer(reply, metadata.key_count);
    for (int i = 0; i < metadata.key_count; i++) {
        wire_put_string(reply, metadata.keys[i]);
        wire_put_string(reply, metadata.values[i]);
    }
}

static int given_count(const onnxcc_model *model)
{
    return model->input_count + model->overridable_count;
}

static void put_infos(FILE *reply, const onnxcc_tensor_info *const *infos, int count)
{
    wire_put_integer(reply, count);
    for (int i = 0; i < count; i++) {
        wire_put_string(reply, infos[i]->name);
        wire_put_integer(reply, infos[i]->type);
        wire_put_integer(reply, infos[i]->rank);
        for (int axis = 0; axis < infos[i]->rank; axis++) {
            wire_put_string(reply, infos[i]->labels[axis]);
            wire_put_integer(reply, infos[i]->min_dims[axis]);
            wire_put_integer(reply, infos[i]->max_dims[axis]);
        }
        put_form(reply, infos[i]);
    }
}

static void describe(FILE *reply, const onnxcc_model *model)
{
    put_status(reply, ONNXCC_OK, "");
    wire_put_string(reply, model->target);
    wire_put_string(reply, model->cpu);
    wire_put_string(reply, model->device);
    wire_put_integer(reply, model->weight_bytes);
    wire_put_integer(reply, model->workspace_bytes);
    wire_put_integer(reply, model->multiply_adds);
    put_infos(reply, model->inputs, given_count(model));
    put_infos(reply, model->outputs, model->output_count);
    put_boundary(reply, model);
}

/* The launches' times in the latest runs. */
typedef struct Samples {
    LaunchTime *current; /* The library's own */
    int launch_count;
    int64_t runs;
    LaunchTime *typical;
    int64_t (*nanoseconds)[SAMPLES_KEPT];
} Samples;

/* A library to profile comes from this build, so its plan is no secret. */
static Samples begin_samples(const onnxcc_model *model, int launch_count, Arena *arena)
{
    Samples samples = {launch_count ? ((const Plan *)model->program)->profile : NULL, launch_count};
    samples.typical = ARENA_ARRAY(arena, LaunchTime, launch_count);
    samples.nanoseconds = arena_allocate(arena, (size_t)launch_count, sizeof *samples.nanoseconds);
    return samples;
}

/* The first run is cold, so the second takes its place. */
static void take_samples(Samples *samples)
{
    int64_t place = samples->runs ? (samples->runs - 1) % SAMPLES_KEPT : 0;
    for (int i = 0; i < samples->launch_count; i++) {
        samples->typical[i] = samples->current[i];
        samples->nanoseconds[i][place] = samples->current[i].nanoseconds;
        samples->current[i] = (LaunchTime){0};
    }
    samples->runs++;
}

static void put_medians(FILE *reply, const Samples *samples)
{
    int count = samples->runs > SAMPLES_KEPT ? SAMPLES_KEPT : (int)samples->runs - 1;
    for (int i = 0; i < samples->launch_count; i++)
        samples->typical[i].nanoseconds = timing_of(0, samples->nanoseconds[i], count).median;
    wire_put_bytes(reply, samples->typical, (size_t)samples->launch_count * sizeof(LaunchTime));
}

typedef struct Call {
    onnxcc_session *session;
    onnxcc_tensor *inputs, *overrides, *outputs; /* The overrides follow the inputs */
    int status;
    Samples samples;
} Call;

static bool run_once(void *context)
{
    Call *call = context;
    call->status =
        onnxcc_session_run_with(call->session, call->overrides, call->inputs, call->outputs);
    take_samples(&call->samples);
    return call->status == ONNXCC_OK;
}

static void put_outcome(FILE *reply, const onnxcc_model *model, const Call *call, Timing timing)
{
    const onnxcc_gpu *gpu = onnxcc_session_gpu(call->session);
    wire_put_integer(reply, onnxcc_session_threads(call->session));
    wire_put_bytes(reply, &timing, sizeof timing);
    for (int i = 0; i < model->output_count; i++)
        wire_put_tensor(reply, &call->outputs[i]);
    wire_put_string(reply, gpu ? gpu->name : NULL);
    wire_put_string(reply, gpu ? gpu->kind : NULL);
    put_medians(reply, &call->samples);
}

static void release_memory(void *memory)
{
    memory_release(memory);
}

/* Moves an input next to a guard page, if there is room for a copy. */
static void guard_input(onnxcc_tensor *input, int32_t guard, Arena *arena)
{
    Memory *copy = ARENA_NEW(arena, Memory);
    *copy = guard_allocate(input->bytes, 1, guard);
    arena_defer(arena, release_memory, copy);
    if (copy->bytes)
        input->data = memcpy(copy->bytes, input->data, input->bytes);
}

/* In a new session, which stays open. */
static Timing run_session(Call *call, const onnxcc_model *model, onnxcc_options options,
                          int64_t runs, Arena *arena)
{
    for (int i = 0; options.guard && i < given_count(model); i++)
        guard_input(&call->inputs[i], options.guard, arena);
    Timing timing = {0};
    onnxcc_session_destroy(call->session);
    call->status = onnxcc_session_create(model, &options, &call->session);
    if (call->status == ONNXCC_OK)
        time_runs(&timing, runs, run_once, call, arena);
    return timing;
}

static void run(FILE *reply, const onnxcc_model *model, WireReader *request, Arena *arena)
{
    onnxcc_options options = {
        .threads = (int32_t)wire_take_integer(request), .has_seed = 1, .indexes_strings = 1};
    int64_t runs = wire_take_integer(request);
    Call call = {0};
    call.inputs = ARENA_ARRAY(arena, onnxcc_tensor, given_count(model));
    call.overrides = call.inputs + model->input_count;
    call.outputs = ARENA_ARRAY(arena, onnxcc_tensor, model->output_count);
    for (int i = 0; i < given_count(model); i++)
        call.inputs[i] = wire_take_tensor(request);
    options.gpu = wire_take_optional(request);
    options.pipeline_cache = wire_take_optional(request);
    call.samples = begin_samples(model, (int)wire_take_integer(request), arena);

    if (runs == RUNS_NONE && model->input_count + model->output_count <= MOST_GUARDED_TENSORS)
        options.guard = ONNXCC_GUARD_END;
    Timing timing = run_session(&call, model, options, runs, arena);
    if (options.guard && call.status == ONNXCC_OK && !model->device && timing.first < QUICK_RUN) {
        options.guard = ONNXCC_GUARD_START;
        timing = run_session(&call, model, options, runs, arena);
    }
    if (put_status(reply, call.status, onnxcc_session_error(call.session)))
        put_outcome(reply, model, &call, timing);
    onnxcc_session_destroy(call.session);
}

static void serve(FILE *reply, const char *library, const char *request, Diagnostic *diagnostic)
{
    const onnxcc_model *model;
    WireReader reader = {0};
    int status = onnxcc_open(library, &model);
    if (status != ONNXCC_OK)
        put_status(reply, status,
                   status == ONNXCC_ERROR_LOAD ? dlerror() : "it was not compiled by onnxcc");
    else if (!request)
        describe(reply, model);
    else if (file_map(&reader.file, request, diagnostic->arena, diagnostic))
        run(reply, model, &reader, diagnostic->arena);
    onnxcc_close(model);
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 4) {
        fputs("onnxcc-runner is a part of onnxcc; use 'onnxcc run' instead.\n", stderr);
        return STATUS_USAGE;
    }
    Diagnostic diagnostic = {.arena = arena_create()};
    FILE *reply = wire_create(argv[2], &diagnostic);
    if (reply) {
        serve(reply, argv[1], argv[3], &diagnostic);
        wire_close(reply, argv[2], &diagnostic);
    }
    if (failed(&diagnostic))
        fputs(diagnostic.message, stderr);
    arena_destroy(diagnostic.arena);
    return (int)diagnostic.status;
}
