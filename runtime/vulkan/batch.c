/*
 * Every run lists its steps anew, which takes nanoseconds for each. The list is then the key to a
 * command buffer, so nothing here needs to know which sizes, branches or loops led to it.
 */
#include "runtime/vulkan/gpu.h"

enum { SHAPES_KEPT = 8 };

static Gpu *gpu_of(const Batch *batch)
{
    return batch->pipelines->gpu;
}

int batch_create(Batch *batch, Regions *regions, const Pipelines *pipelines)
{
    const Gpu *gpu = pipelines->gpu;
    batch->regions = regions;
    batch->pipelines = pipelines;
    batch->recording_count = SHAPES_KEPT * (size_t)gpu->plan->submission_count;
    batch->recordings = gpu_calloc(gpu, batch->recording_count, sizeof(Recording));
    return batch->recordings ? ONNXCC_OK : ONNXCC_ERROR_MEMORY;
}

/* The command buffers go with their pool. */
void batch_destroy(Batch *batch)
{
    if (batch->queries)
        gpu_of(batch)->vk.DestroyQueryPool(gpu_of(batch)->device, batch->queries, NULL);
    memory_release(&batch->steps);
    memory_release(&batch->recorded_steps);
    for (size_t i = 0; batch->recordings && i < batch->recording_count; i++)
        free(batch->recordings[i].parts);
    free(batch->recordings);
}

void batch_clear(Batch *batch)
{
    batch->step_bytes = 0;
    batch->dispatches = 0;
}

static size_t step_size(const Step *step)
{
    return sizeof *step + step->argument_count * sizeof *step->arguments;
}

/* The step after `step`, or with NULL the first; NULL after the last. */
static const Step *next_step(const Batch *batch, const Step *step)
{
    size_t offset = step ? (size_t)((const char *)step - batch->steps.bytes) + step_size(step) : 0;
    return offset < batch->step_bytes ? (const Step *)(batch->steps.bytes + offset) : NULL;
}

int batch_add(Batch *batch, Step step, const int32_t *arguments)
{
    size_t end = batch->step_bytes + step_size(&step);
    if (end > batch->steps.capacity) {
        int status = reserve(gpu_of(batch)->session, &batch->steps, 2 * end, true);
        if (status)
            return status;
    }
    Step *added = (Step *)(batch->steps.bytes + batch->step_bytes);
    *added = step;
    for (uint32_t i = 0; i < step.argument_count; i++)
        added->arguments[i] = (uint32_t)arguments[i];
    batch->step_bytes = end;
    batch->dispatches += step.kind == STEP_DISPATCH;
    return ONNXCC_OK;
}

static void record_copy(const Batch *batch, VkCommandBuffer commands, const Step *step)
{
    const Region *region = &batch->regions->items[step->number];
    VkBuffer from = region->buffer.handle, to = region->staging.handle;
    VkBufferCopy copy = {.size = step->amount};
    if (step->kind == STEP_UPLOAD) {
        from = region->staging.handle;
        to = region->buffer.handle;
    } else if (step->kind == STEP_FETCH) {
        to = batch->regions->fetched.handle;
        copy = (VkBufferCopy){.srcOffset = step->amount, .size = sizeof(int64_t)};
    }
    gpu_of(batch)->vk.CmdCopyBuffer(commands, from, to, 1, &copy);
}

/* A timestamp waits for all that was recorded before it. */
static void record_timestamp(const Batch *batch, VkCommandBuffer commands, uint32_t *query)
{
    if (batch->queries)
        gpu_of(batch)->vk.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                            batch->queries, (*query)++);
}

/* The first step that no longer fits a submission which starts at `step`, or NULL. */
static const Step *end_of_part(const Batch *batch, const Step *step)
{
    /* Waiting for each part would cost a fast GPU too much. */
    bool is_fast = gpu_of(batch)->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    uint64_t most = is_fast ? 4 * GPU_SUBMISSION_WORK : GPU_SUBMISSION_WORK, work = 0;
    for (; step && (!work || work + step->work <= most); step = next_step(batch, step))
        work += step->work;
    return step;
}

static int record_part(const Batch *batch, Part *part, const Step *step, const Step *end,
                       uint32_t *query)
{
    const Queue *queue = batch->regions->queue;
    int status = queue_begin(queue, &part->commands);
    if (status)
        return status;
    VkCommandBuffer commands = part->commands;
    uint32_t previous_kind = STEP_DISPATCH;
    bool has_dispatched = false;
    part->may_cancel = false;
    if (batch->queries && batch->dispatches && !*query)
        queue->gpu->vk.CmdResetQueryPool(commands, batch->queries, 0, 2 * batch->dispatches);
    for (; step != end; step = next_step(batch, step)) {
        /* Copies in one direction are of different regions, so they may overlap. */
        if (step->kind == STEP_DISPATCH || step->kind != previous_kind)
            queue_barrier(queue, commands);
        previous_kind = step->kind;
        if (step->kind != STEP_DISPATCH) {
            record_copy(batch, commands, step);
            continue;
        }
        part->may_cancel |= !has_dispatched && !step->writes_states;
        has_dispatched = true;
        record_timestamp(batch, commands, query);
        pipelines_dispatch(batch->pipelines, commands, batch->regions, step->number, step->amount,
                           step->arguments);
        record_timestamp(batch, commands, query);
    }
    return queue_end(queue, commands);
}

/* NULL after a report. */
static Part *add_part(const Batch *batch, Recording *recording)
{
    if (recording->part_count == recording->part_capacity) {
        size_t capacity = 2 * recording->part_capacity + 1;
        Part *parts = gpu_calloc(gpu_of(batch), capacity, sizeof *parts);
        if (!parts)
            return NULL;
        for (size_t i = 0; i < recording->part_count; i++)
            parts[i] = recording->parts[i];
        free(recording->parts);
        recording->parts = parts;
        recording->part_capacity = capacity;
    }
    return &recording->parts[recording->part_count++];
}

static int record(const Batch *batch, Recording *recording)
{
    uint32_t query = 0;
    int status = ONNXCC_OK;
    recording->part_count = 0;
    for (const Step *step = next_step(batch, NULL), *end; step && !status; step = end) {
        Part *part = add_part(batch, recording);
        end = end_of_part(batch, step);
        status = part ? record_part(batch, part, step, end, &query) : ONNXCC_ERROR_MEMORY;
    }
    return status;
}

static void forget_recordings(Batch *batch)
{
    for (size_t i = 0; i < batch->recording_count; i++)
        batch->recordings[i].generation = 0;
}

/* Each recording has room for the longest list so far, so a smaller shape allocates nothing. */
static int provide_room(Batch *batch)
{
    if (batch->step_bytes <= batch->stride)
        return ONNXCC_OK;
    forget_recordings(batch);
    int status = reserve(gpu_of(batch)->session, &batch->recorded_steps,
                         batch->steps.capacity * batch->recording_count, false);
    batch->stride = status ? 0 : batch->steps.capacity;
    return status;
}

static int provide_queries(Batch *batch)
{
    Gpu *gpu = gpu_of(batch);
    if (!gpu->session->plan->profile || 2 * batch->dispatches <= batch->query_count)
        return ONNXCC_OK;
    VkQueryPoolCreateInfo info = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                  .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                  .queryCount = 2 * batch->dispatches};
    VkQueryPool queries;
    VkResult result = gpu->vk.CreateQueryPool(gpu->device, &info, NULL, &queries);
    if (result != VK_SUCCESS)
        return gpu_check(gpu, result, "create timestamps");
    forget_recordings(batch);
    gpu->vk.DestroyQueryPool(gpu->device, batch->queries, NULL);
    batch->queries = queries;
    batch->query_count = info.queryCount;
    return ONNXCC_OK;
}

static char *steps_of(const Batch *batch, const Recording *recording)
{
    return batch->recorded_steps.bytes + (size_t)(recording - batch->recordings) * batch->stride;
}

/* Finds the recording of these steps, or makes it in place of the one that is least in use. */
static int provide_recording(Batch *batch, Recording **provided)
{
    Recording *oldest = batch->recordings;
    for (Recording *next = oldest; next < batch->recordings + batch->recording_count; next++) {
        if (next->generation != batch->regions->generation) {
            next->last_use = 0;
        } else if (next->step_bytes == batch->step_bytes &&
                   memcmp(steps_of(batch, next), batch->steps.bytes, batch->step_bytes) == 0) {
            *provided = next;
            return ONNXCC_OK;
        }
        oldest = next->last_use < oldest->last_use ? next : oldest;
    }
    int status = record(batch, oldest);
    memcpy(steps_of(batch, oldest), batch->steps.bytes, batch->step_bytes);
    oldest->step_bytes = batch->step_bytes;
    oldest->generation = status ? 0 : batch->regions->generation;
    *provided = oldest;
    return status;
}

static int add_times(const Batch *batch)
{
    Gpu *gpu = gpu_of(batch);
    uint64_t mask = UINT64_MAX >> (64 - gpu->timestamp_bits);
    uint32_t query = 0;
    for (const Step *step = next_step(batch, NULL); step; step = next_step(batch, step)) {
        if (step->kind != STEP_DISPATCH)
            continue;
        uint64_t ticks[2];
        VkResult result = gpu->vk.GetQueryPoolResults(
            gpu->device, batch->queries, query, 2, sizeof ticks, ticks, sizeof *ticks,
            VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
        if (result != VK_SUCCESS)
            return gpu_check(gpu, result, "read timestamps");
        query += 2;
        LaunchTime *time = &gpu->session->plan->profile[step->number];
        time->calls += step->arguments[PARAMETER_FIRST_GROUP] == 0;
        time->nanoseconds += (int64_t)((double)((ticks[1] - ticks[0]) & mask) *
                                       gpu->properties.limits.timestampPeriod);
    }
    return ONNXCC_OK;
}

static int submit_parts(const Batch *batch, const Recording *recording)
{
    Session *session = gpu_of(batch)->session;
    int status = ONNXCC_OK;
    for (size_t i = 0; i < recording->part_count && !status; i++) {
        const Part *part = &recording->parts[i];
        status = part->may_cancel && watch_check(&session->watch, INT32_MAX)
                     ? report_failure(session, RESULT_CANCELLED)
                     : queue_submit(batch->regions->queue, part->commands);
    }
    return status;
}

int batch_submit(Batch *batch)
{
    if (!batch->step_bytes)
        return ONNXCC_OK;
    Recording *recording = NULL;
    int status = provide_room(batch);
    if (!status)
        status = provide_queries(batch);
    if (!status)
        status = provide_recording(batch, &recording);
    if (!status) {
        recording->last_use = ++batch->submissions;
        status = submit_parts(batch, recording);
    }
    if (!status && batch->queries)
        status = add_times(batch);
    batch_clear(batch);
    return status;
}
