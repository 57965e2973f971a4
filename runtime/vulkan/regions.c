/* The model's memory on the device. */
#include "runtime/vulkan/gpu.h"

enum { WEIGHT_BLOCK_BYTES = 256 << 20, UPLOAD_BYTES = 16 << 20 };

static uint64_t lesser(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t greater(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static uint64_t padded(uint64_t bytes, uint64_t multiple)
{
    return (bytes + multiple - 1) / multiple * multiple;
}

static uint64_t buffer_size(uint64_t bytes)
{
    return padded(greater(bytes, 1), GPU_BUFFER_UNIT);
}

static int check_range(const Regions *regions, int32_t number, uint64_t range)
{
    const Gpu *gpu = regions->queue->gpu;
    Session *session = gpu->session;
    if (range <= gpu->most_binding_bytes)
        return ONNXCC_OK;
    if (number < regions->first_output)
        report(session, 0, "input \"%s\"", session->model->inputs[number]->name);
    else if (number < regions->first_arena)
        report(session, 0, "output \"%s\"",
               session->model->outputs[number - regions->first_output]->name);
    else
        report(session, 0, "a tensor %s",
               number < regions->first_weights ? "inside the model" : "of weights");
    return report(session, ONNXCC_ERROR_DEVICE,
                  " needs %llu bytes, but %s binds at most %llu (maxStorageBufferRange); use %s",
                  (unsigned long long)range, gpu->description.name,
                  (unsigned long long)gpu->most_binding_bytes,
                  number < regions->first_weights ? "smaller inputs, or another GPU"
                                                  : "--weights f16, or another GPU");
}

/* Weights first <= i < end, which lie one after the other in one buffer. */
typedef struct WeightBlock {
    int32_t first, end;
    uint64_t bytes;
} WeightBlock;

/* Copies what a block holds from `start` on, for `bytes`, to the host's memory at `to`. */
static void gather_weights(const Regions *regions, WeightBlock block, char *to, uint64_t start,
                           uint64_t bytes)
{
    const Gpu *gpu = regions->queue->gpu;
    const char *weights = gpu->session->plan->weights;
    for (int32_t i = block.first; i < block.end; i++) {
        Span span = gpu->plan->weights[i - regions->first_weights];
        uint64_t offset = regions->items[i].offset;
        uint64_t from = greater(offset, start), end = lesser(offset + span.bytes, start + bytes);
        if (from < end)
            memcpy(to + (from - start), weights + span.offset + (from - offset), end - from);
    }
}

static int upload_block(Regions *regions, WeightBlock block)
{
    Gpu *gpu = regions->queue->gpu;
    GpuBuffer *buffer = &regions->items[block.first].buffer;
    int status = buffer_create(gpu, buffer, block.bytes,
                               gpu_has_unified_memory(gpu) ? USE_SHARED : USE_DEVICE);
    if (status)
        return status;
    for (int32_t i = block.first + 1; i < block.end; i++)
        regions->items[i].buffer.handle = buffer->handle;
    if (buffer->mapped) {
        gather_weights(regions, block, buffer->mapped, 0, block.bytes);
        return buffer_flush(gpu, buffer);
    }
    GpuBuffer staging;
    status = buffer_create(gpu, &staging, lesser(block.bytes, UPLOAD_BYTES), USE_STAGING);
    for (uint64_t start = 0; !status && start < block.bytes; start += staging.bytes) {
        uint64_t bytes = lesser(staging.bytes, block.bytes - start);
        gather_weights(regions, block, staging.mapped, start, bytes);
        status = buffer_flush(gpu, &staging);
        if (!status)
            status = queue_copy(regions->queue, buffer, start, &staging, bytes);
    }
    buffer_destroy(gpu, &staging);
    return status;
}

/* A model may have more tensors of weights than a device allows allocations. */
static int upload_weights(Regions *regions)
{
    const Gpu *gpu = regions->queue->gpu;
    uint64_t most = lesser(WEIGHT_BLOCK_BYTES, gpu->most_allocation_bytes);
    uint64_t alignment = gpu->properties.limits.minStorageBufferOffsetAlignment;
    WeightBlock block = {regions->first_weights, regions->first_weights};
    for (; block.end < regions->status; block.end++) {
        Region *region = &regions->items[block.end];
        region->range = buffer_size(gpu->plan->weights[block.end - regions->first_weights].bytes);
        int status = check_range(regions, block.end, region->range);
        if (!status && block.bytes && padded(block.bytes, alignment) + region->range > most) {
            status = upload_block(regions, block);
            block = (WeightBlock){block.end, block.end};
        }
        if (status)
            return status;
        region->offset = padded(block.bytes, alignment);
        block.bytes = region->offset + region->range;
    }
    return block.bytes ? upload_block(regions, block) : ONNXCC_OK;
}

int regions_create(Regions *regions, Queue *queue)
{
    Gpu *gpu = queue->gpu;
    const GpuPlan *plan = gpu->plan;
    regions->queue = queue;
    regions->generation = 1;
    regions->first_output = gpu->session->plan->input_count;
    regions->first_arena = regions->first_output + gpu->session->model->output_count;
    regions->first_weights = regions->first_arena + plan->arena_count;
    regions->status = regions->first_weights + plan->weight_count;
    regions->stream = regions->status + 1;
    regions->items = gpu_calloc(gpu, (size_t)regions->stream + 1, sizeof(Region));
    if (!regions->items)
        return ONNXCC_ERROR_MEMORY;
    for (int32_t i = 0; i < plan->launch_count; i++)
        for (uint32_t j = 0; j < plan->shaders[plan->launches[i].shader].binding_count; j++)
            regions->items[plan->launches[i].regions[j]].is_bound = true;
    return upload_weights(regions);
}

static void empty_region(Gpu *gpu, Region *region)
{
    if (region->buffer.memory)
        buffer_destroy(gpu, &region->buffer);
    buffer_destroy(gpu, &region->staging);
    region->range = 0;
}

void regions_destroy(Regions *regions)
{
    if (!regions->items)
        return;
    for (int32_t i = 0; i <= regions->stream; i++)
        empty_region(regions->queue->gpu, &regions->items[i]);
    buffer_destroy(regions->queue->gpu, &regions->fetched);
    free(regions->items);
}

static int allocate_region(const Regions *regions, int32_t number, Region *region)
{
    Gpu *gpu = regions->queue->gpu;
    bool is_arena = number >= regions->first_arena && number < regions->first_weights;
    /* A device has no guard pages, but memory that the host can reach starts as NaN. */
    if (gpu_has_unified_memory(gpu) && (!is_arena || gpu->session->guard)) {
        int status = buffer_create(gpu, &region->buffer, region->range, USE_SHARED);
        if (status || !gpu->session->guard)
            return status;
        memset(region->buffer.mapped, 0xff, region->range);
        return buffer_flush(gpu, &region->buffer);
    }
    int status = buffer_create(gpu, &region->buffer, region->range, USE_DEVICE);
    return status || is_arena ? status
                              : buffer_create(gpu, &region->staging, region->range, USE_STAGING);
}

int regions_reserve(Regions *regions, int32_t number, uint64_t bytes, bool keeps_contents)
{
    Gpu *gpu = regions->queue->gpu;
    Region *region = &regions->items[number];
    uint64_t range = buffer_size(bytes);
    if (range <= region->range)
        return ONNXCC_OK;
    int status = check_range(regions, number, range);
    if (status)
        return status;
    /* A sequence that gains a token in each run must not move in each. */
    uint64_t roomy = lesser(region->range + region->range / 4,
                            lesser(gpu->most_binding_bytes, gpu->most_allocation_bytes));
    Region grown = {.range = greater(range, roomy - roomy % GPU_BUFFER_UNIT), .is_bound = true};

    regions->generation++;
    if (!keeps_contents)
        empty_region(gpu, region);
    status = allocate_region(regions, number, &grown);
    if (!status && region->range)
        status = queue_copy(regions->queue, &grown.buffer, 0, &region->buffer, region->range);
    empty_region(gpu, status ? &grown : region);
    if (!status)
        *region = grown;
    return status;
}

const GpuBuffer *region_host_buffer(const Region *region)
{
    return region->staging.handle ? &region->staging : &region->buffer;
}
