/*
 * What the files of the Vulkan runtime share. A function that returns int gives an onnxcc_status.
 */
#pragma once

#include "runtime/session.h"
#include "runtime/system/thread_state.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#define INSTANCE_FUNCTIONS(X)             \
    X(DestroyInstance)                    \
    X(CreateDevice)                       \
    X(EnumerateDeviceExtensionProperties) \
    X(EnumeratePhysicalDevices)           \
    X(GetDeviceProcAddr)                  \
    X(GetPhysicalDeviceFeatures)          \
    X(GetPhysicalDeviceMemoryProperties)  \
    X(GetPhysicalDeviceProperties)        \
    X(GetPhysicalDeviceProperties2)       \
    X(GetPhysicalDeviceQueueFamilyProperties)

#define DEVICE_FUNCTIONS(X)         \
    X(DestroyDevice)                \
    X(AllocateCommandBuffers)       \
    X(AllocateDescriptorSets)       \
    X(AllocateMemory)               \
    X(BeginCommandBuffer)           \
    X(BindBufferMemory)             \
    X(CmdBindDescriptorSets)        \
    X(CmdBindPipeline)              \
    X(CmdCopyBuffer)                \
    X(CmdDispatch)                  \
    X(CmdPipelineBarrier)           \
    X(CmdPushConstants)             \
    X(CmdResetQueryPool)            \
    X(CmdWriteTimestamp)            \
    X(CreateBuffer)                 \
    X(CreateCommandPool)            \
    X(CreateComputePipelines)       \
    X(CreateDescriptorPool)         \
    X(CreateDescriptorSetLayout)    \
    X(CreateFence)                  \
    X(CreatePipelineCache)          \
    X(CreatePipelineLayout)         \
    X(CreateQueryPool)              \
    X(CreateShaderModule)           \
    X(DestroyBuffer)                \
    X(DestroyCommandPool)           \
    X(DestroyDescriptorPool)        \
    X(DestroyDescriptorSetLayout)   \
    X(DestroyFence)                 \
    X(DestroyPipeline)              \
    X(DestroyPipelineCache)         \
    X(DestroyPipelineLayout)        \
    X(DestroyQueryPool)             \
    X(DestroyShaderModule)          \
    X(DeviceWaitIdle)               \
    X(EndCommandBuffer)             \
    X(FlushMappedMemoryRanges)      \
    X(FreeMemory)                   \
    X(GetBufferMemoryRequirements)  \
    X(GetDeviceQueue)               \
    X(GetPipelineCacheData)         \
    X(GetQueryPoolResults)          \
    X(InvalidateMappedMemoryRanges) \
    X(MapMemory)                    \
    X(QueueSubmit)                  \
    X(ResetFences)                  \
    X(UpdateDescriptorSets)         \
    X(WaitForFences)

typedef struct VulkanFunctions {
#define X(name) PFN_vk##name name;
    INSTANCE_FUNCTIONS(X)
    DEVICE_FUNCTIONS(X)
#undef X
} VulkanFunctions;

/* device.c: the loader, and the choice of a GPU. */

typedef struct Gpu {
    Session *session;
    const GpuPlan *plan;
    onnxcc_gpu description;

    void *loader;
    VulkanFunctions vk;
    VkInstance instance;
    VkDevice device;
    VkQueue queue;
    uint32_t queue_family, timestamp_bits;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    VkPhysicalDeviceFloatControlsProperties float_controls; /* Zero without the extension */
    uint64_t most_binding_bytes, most_allocation_bytes;

    uint32_t allocations;
    const char *broken_by; /* The result after which the device is of no more use, or NULL */
} Gpu;

/* Start `gpu` with `session` and `plan`. `wanted` is as in onnxcc_options. */
int gpu_open(Gpu *gpu, const char *wanted);
void gpu_close(Gpu *gpu);
/* Reports a result that is an error, as in "cannot `action`: ...". */
int gpu_check(Gpu *gpu, VkResult result, const char *action);
/* Zeroed memory of the host; NULL after a report. */
void *gpu_calloc(const Gpu *gpu, size_t count, size_t size);

/* buffer.c */

typedef enum BufferUse {
    USE_DEVICE,  /* Only the device touches it */
    USE_STAGING, /* The host's end of a copy */
    USE_SHARED,  /* Bound and mapped; only if the GPU has unified memory */
} BufferUse;

/* A zeroed buffer is empty. */
typedef struct GpuBuffer {
    VkBuffer handle;
    VkDeviceMemory memory;
    uint64_t bytes;
    char *mapped;
    bool is_coherent;
} GpuBuffer;

/* Whether the device works at full speed in memory that the host can read at full speed. */
bool gpu_has_unified_memory(const Gpu *gpu);
/* A failure leaves it empty. */
int buffer_create(Gpu *gpu, GpuBuffer *buffer, uint64_t bytes, BufferUse use);
void buffer_destroy(Gpu *gpu, GpuBuffer *buffer);
/* For a mapped buffer: after the host has written to it, and before it reads the device's work. */
int buffer_flush(Gpu *gpu, const GpuBuffer *buffer);
int buffer_invalidate(Gpu *gpu, const GpuBuffer *buffer);

/* queue.c */

typedef struct Queue {
    Gpu *gpu;
    VkCommandPool pool;
    VkFence fence;
    VkCommandBuffer copying;
} Queue;

int queue_create(Queue *queue, Gpu *gpu);
void queue_destroy(Queue *queue);
/* Starts a command buffer anew, after allocating it if it is null. */
int queue_begin(const Queue *queue, VkCommandBuffer *commands);
/* Orders all the work before it, in earlier submissions too, with all the work after it. */
void queue_barrier(const Queue *queue, VkCommandBuffer commands);
/* The host will see what the commands write. */
int queue_end(const Queue *queue, VkCommandBuffer commands);
/* These two wait for the device. */
int queue_submit(const Queue *queue, VkCommandBuffer commands);
int queue_copy(Queue *queue, const GpuBuffer *to, uint64_t offset, const GpuBuffer *from,
               uint64_t bytes);

/* regions.c */

/* The place of an input, an output, an arena, a tensor of weights or the status. */
typedef struct Region {
    GpuBuffer buffer;  /* Weights share theirs, and the first of them owns it */
    GpuBuffer staging; /* Where the host reaches it, if `buffer` is not mapped */
    uint64_t offset, range;
    bool is_bound; /* By some launch */
} Region;

typedef struct Regions {
    Queue *queue;
    Region *items; /* Numbered as in runtime/plan.h */
    int32_t first_output, first_arena, first_weights, status, stream;
    GpuBuffer fetched;
    uint64_t generation; /* Counts the times that a region has moved */
} Regions;

/* Uploads the weights. */
int regions_create(Regions *regions, Queue *queue);
void regions_destroy(Regions *regions);
/* Only ever grows the region. */
int regions_reserve(Regions *regions, int32_t number, uint64_t bytes, bool keeps_contents);
/* Of an input, an output, the status or the stream. */
const GpuBuffer *region_host_buffer(const Region *region);

/* cache.c: a pipeline cache in a file. */

typedef struct PipelineCache {
    VkPipelineCache handle;
    size_t loaded_bytes;
} PipelineCache;

int cache_load(Gpu *gpu, PipelineCache *cache, const char *path);
/* Only if the cache has gained something. */
int cache_save(Gpu *gpu, const PipelineCache *cache, const char *path);

/* float_modes.c */

enum { FLOAT_MODE_WORDS = 32 };

/* `words` has room for the shader and FLOAT_MODE_WORDS more. Returns how many it then holds. */
size_t shader_with_float_modes(const Gpu *gpu, const Shader *shader, uint32_t *words);

/* pipelines.c */

typedef struct Pipelines {
    Gpu *gpu;
    /* By the number of bindings */
    VkDescriptorSetLayout set_layouts[GPU_BINDINGS + 1];
    VkPipelineLayout layouts[GPU_BINDINGS + 1];
    VkPipeline *by_shader;

    VkDescriptorPool pool;
    struct LaunchSet {
        VkDescriptorSet set;
        uint64_t generation; /* Of the regions that it describes */
    } *by_launch;
} Pipelines;

/* `cache_path` may be NULL. */
int pipelines_create(Pipelines *pipelines, Gpu *gpu, const char *cache_path);
void pipelines_destroy(Pipelines *pipelines);
void pipelines_dispatch(const Pipelines *pipelines, VkCommandBuffer commands,
                        const Regions *regions, uint32_t launch, uint32_t groups,
                        const uint32_t *arguments);

/* batch.c: the work until the host needs a result, and the command buffers recorded for such. */

typedef enum StepKind {
    STEP_UPLOAD,   /* `amount` bytes of region `number` */
    STEP_DOWNLOAD, /* The same */
    STEP_FETCH,    /* The 8 bytes at offset `amount` of region `number`, to Regions.fetched */
    STEP_DISPATCH, /* `amount` workgroups of launch `number` */
} StepKind;

typedef struct Step {
    uint32_t kind, number, amount;
    uint32_t work, writes_states; /* As in a Launch */
    uint32_t argument_count;
    uint32_t arguments[];
} Step;

/* What is submitted at once. */
typedef struct Part {
    VkCommandBuffer commands;
    bool may_cancel; /* Before it */
} Part;

typedef struct Recording {
    Part *parts;
    size_t part_count, part_capacity;
    size_t step_bytes;
    uint64_t generation; /* Of the regions; 0 if there is nothing to reuse */
    uint64_t last_use;
} Recording;

typedef struct Batch {
    Regions *regions;
    const Pipelines *pipelines;
    Memory steps;
    size_t step_bytes;
    uint32_t dispatches;

    Recording *recordings;
    size_t recording_count;
    Memory recorded_steps; /* `stride` bytes for each recording */
    size_t stride;
    uint64_t submissions;

    /* In a profiled model: a timestamp before and after each dispatch */
    VkQueryPool queries;
    uint32_t query_count;
} Batch;

int batch_create(Batch *batch, Regions *regions, const Pipelines *pipelines);
void batch_destroy(Batch *batch);
void batch_clear(Batch *batch);
int batch_add(Batch *batch, Step step, const int32_t *arguments);
/* Runs the steps, waits for them, and clears the batch. The run may be cancelled meanwhile. */
int batch_submit(Batch *batch);
