/*
 * Executes a model on a GPU. Launches only join the batch. It is submitted when the host needs
 * something back, so the copy of a size or of the outputs goes with the kernels that make them.
 */
#include "runtime/vulkan/gpu.h"

struct Executor {
    Gpu gpu;
    Queue queue;
    Regions regions;
    Pipelines pipelines;
    Batch batch;
    int process;
    int status; /* Of the run so far. After a failure, a segment's calls do nothing. */
};

/* Returns whether the run goes on. */
static bool note(Executor *executor, int status)
{
    if (!executor->status)
        executor->status = status;
    return !executor->status;
}

/* With unified memory there is nothing to copy. */
static void add_transfer(Executor *executor, StepKind kind, int32_t number, uint64_t bytes)
{
    Step step = {kind, (uint32_t)number, (uint32_t)bytes};
    if (!executor->status && bytes && executor->regions.items[number].staging.handle)
        note(executor, batch_add(&executor->batch, step, NULL));
}

static void upload(Executor *executor, int32_t number, const void *data, size_t bytes)
{
    Regions *regions = &executor->regions;
    if (executor->status || !regions->items[number].is_bound ||
        !note(executor, regions_reserve(regions, number, bytes, false)) || !bytes)
        return;
    const GpuBuffer *buffer = region_host_buffer(&regions->items[number]);
    memcpy(buffer->mapped, data, bytes);
    note(executor, buffer_flush(&executor->gpu, buffer));
    add_transfer(executor, STEP_UPLOAD, number, bytes);
}

static void read_back(Executor *executor, void *data, const GpuBuffer *buffer, size_t bytes)
{
    if (bytes && note(executor, buffer_invalidate(&executor->gpu, buffer)))
        memcpy(data, buffer->mapped, bytes);
}

static void upload_inputs(Executor *executor)
{
    const Session *session = executor->gpu.session;
    static const uint32_t no_failure = 0;
    for (int32_t i = 0; i < session->plan->input_count; i++)
        upload(executor, i, session->tensors[i], session->input_bytes[i]);
    upload(executor, executor->regions.status, &no_failure, sizeof no_failure);
    upload(executor, executor->regions.stream, &session->randomness.words,
           sizeof session->randomness.words);
}

/* Submits the batch, and fails if one of its kernels did. */
static bool flush(Executor *executor)
{
    const Region *status = &executor->regions.items[executor->regions.status];
    bool may_fail = status->is_bound && executor->batch.dispatches;
    uint32_t inverted = 0;
    if (may_fail)
        add_transfer(executor, STEP_DOWNLOAD, executor->regions.status, sizeof inverted);
    if (executor->status || !note(executor, batch_submit(&executor->batch)))
        return false;
    if (may_fail)
        read_back(executor, &inverted, region_host_buffer(status), sizeof inverted);
    return note(executor,
                inverted ? report_failure(executor->gpu.session, (int32_t)~inverted) : ONNXCC_OK);
}

void gpu_launch(Executor *executor, int32_t launch, int64_t groups, int64_t work,
                int32_t writes_states, const int32_t *arguments)
{
    const GpuPlan *plan = executor->gpu.plan;
    if (executor->status || groups <= 0)
        return;
    Step step = {
        STEP_DISPATCH,           (uint32_t)launch,
        (uint32_t)groups,        (uint32_t)work,
        (uint32_t)writes_states, plan->shaders[plan->launches[launch].shader].parameter_count};
    note(executor, batch_add(&executor->batch, step, arguments));
}

/* Where the host has a region's bytes already, or NULL. */
static const char *original_of(const Executor *executor, int32_t number)
{
    const Session *session = executor->gpu.session;
    const Regions *regions = &executor->regions;
    if (number < regions->first_output)
        return session->tensors[number];
    if (number < regions->first_weights)
        return NULL;
    return (const char *)session->plan->weights +
           executor->gpu.plan->weights[number - regions->first_weights].offset;
}

int64_t gpu_fetch(Executor *executor, int32_t number, int64_t offset)
{
    GpuBuffer *fetched = &executor->regions.fetched;
    const char *original = original_of(executor, number);
    int64_t value = 0;
    if (original) {
        memcpy(&value, original + offset, sizeof value);
        return value;
    }
    if (!executor->status && !fetched->handle)
        note(executor, buffer_create(&executor->gpu, fetched, sizeof value, USE_STAGING));
    Step step = {STEP_FETCH, (uint32_t)number, (uint32_t)offset};
    if (!executor->status && note(executor, batch_add(&executor->batch, step, NULL)) &&
        flush(executor))
        read_back(executor, &value, fetched, sizeof value);
    return value;
}

/* Gives the outputs and the arenas the sizes that the frame now asks for. */
static void provide_regions(Executor *executor, onnxcc_tensor *outputs, bool keeps_contents)
{
    Session *session = executor->gpu.session;
    Regions *regions = &executor->regions;
    if (!note(executor, provide_outputs(session, outputs, false)))
        return;
    for (int32_t i = regions->first_output; i < regions->first_weights && !executor->status; i++) {
        uint64_t bytes =
            i < regions->first_arena
                ? outputs[i - regions->first_output].bytes
                : (uint64_t)
                      session->frame[executor->gpu.plan->arena_slots[i - regions->first_arena]];
        note(executor,
             regions_reserve(regions, i, bytes, keeps_contents || session->plan->kept_slots));
    }
}

static void download_outputs(Executor *executor, const onnxcc_tensor *outputs)
{
    const Regions *regions = &executor->regions;
    int32_t count = executor->gpu.session->model->output_count;
    for (int32_t i = 0; i < count; i++)
        add_transfer(executor, STEP_DOWNLOAD, regions->first_output + i, outputs[i].bytes);
    if (!flush(executor))
        return;
    for (int32_t i = 0; i < count; i++)
        read_back(executor, outputs[i].data,
                  region_host_buffer(&regions->items[regions->first_output + i]), outputs[i].bytes);
}

static int check_usable(const Executor *executor)
{
    const Gpu *gpu = &executor->gpu;
    if (executor->process != getpid())
        return report(gpu->session, ONNXCC_ERROR_DEVICE,
                      "a session on a GPU does not survive a fork; create it in the child");
    if (gpu->broken_by)
        return report(gpu->session, ONNXCC_ERROR_DEVICE,
                      "cannot go on using %s: %s; create a new session", gpu->description.name,
                      gpu->broken_by);
    return ONNXCC_OK;
}

int executor_execute(Session *session, onnxcc_tensor *outputs)
{
    Executor *executor = session->executor;
    executor->status = check_usable(executor);
    batch_clear(&executor->batch);
    bool has_begun = false;
    for (int32_t number = 0; !executor->status;) {
        int32_t result =
            session->plan->segments[number](session->frame, NULL, NULL, executor, NULL, NULL, NULL);
        bool has_sized = number % 2 == 0;
        /*
         * A kernel's failure comes before what it leads to, and no region may move under a batch.
         */
        if ((has_sized || result > 0) && !flush(executor))
            break;
        if (result > 0)
            return report_failure(session, result);
        if (has_sized && result % 2) {
            provide_regions(executor, outputs, has_begun);
            if (!has_begun)
                upload_inputs(executor);
            has_begun = true;
        }
        if (result == 0) {
            download_outputs(executor, outputs);
            break;
        }
        number = -result;
    }
    return executor->status;
}

int executor_start(Session *session, const onnxcc_options *options)
{
    Executor *executor = session->executor = calloc(1, sizeof(Executor));
    if (!executor)
        return report(session, ONNXCC_ERROR_MEMORY, "out of memory");
    Gpu *gpu = &executor->gpu;
    gpu->session = session;
    gpu->plan = session->plan->gpu;
    executor->process = getpid();
    /* A driver starts threads here, or as late as when it compiles a shader or is given work. */
    ThreadState callers = thread_state_clean();
    int opened = gpu_open(gpu, options->gpu);
    thread_state_restore(&callers);
    if (note(executor, opened) &&
        note(executor, pipelines_create(&executor->pipelines, gpu, options->pipeline_cache)) &&
        note(executor, queue_create(&executor->queue, gpu)) &&
        note(executor, regions_create(&executor->regions, &executor->queue)) &&
        note(executor, batch_create(&executor->batch, &executor->regions, &executor->pipelines)))
        session->gpu = &gpu->description;
    return executor->status;
}

void executor_stop(Executor *executor)
{
    /* In the child of a fork, the driver would wait for threads that are not there. */
    if (executor->process == getpid()) {
        if (executor->gpu.broken_by && executor->gpu.device)
            executor->gpu.vk.DeviceWaitIdle(executor->gpu.device);
        queue_destroy(&executor->queue);
        batch_destroy(&executor->batch);
        pipelines_destroy(&executor->pipelines);
        regions_destroy(&executor->regions);
        gpu_close(&executor->gpu);
    }
    free(executor);
}
