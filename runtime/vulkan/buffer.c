/* Buffers, each with an allocation of its own. */
#include "runtime/vulkan/gpu.h"

enum {
    MEMORY_LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    MEMORY_MAPPED = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
    MEMORY_COHERENT = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    /* The host reads uncached memory some ten times slower. On phones this is seldom coherent. */
    MEMORY_CACHED = MEMORY_MAPPED | VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
    MEMORY_UNIFIED = MEMORY_LOCAL | MEMORY_CACHED,
    MEMORY_PLAIN = MEMORY_UNIFIED | MEMORY_COHERENT,
};

/* A bit for each type of memory that has these properties, and none that needs a feature. */
static uint32_t memory_types_with(const Gpu *gpu, uint32_t properties)
{
    uint32_t types = 0;
    for (uint32_t i = 0; i < gpu->memory.memoryTypeCount; i++) {
        uint32_t own = gpu->memory.memoryTypes[i].propertyFlags;
        if ((own & properties) == properties && (own | MEMORY_PLAIN) == MEMORY_PLAIN)
            types |= 1U << i;
    }
    return types;
}

bool gpu_has_unified_memory(const Gpu *gpu)
{
    return gpu->properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU &&
           memory_types_with(gpu, MEMORY_UNIFIED);
}

static uint32_t memory_types_for(const Gpu *gpu, BufferUse use, uint32_t allowed)
{
    if (use == USE_DEVICE)
        return allowed & memory_types_with(gpu, MEMORY_LOCAL);
    uint32_t wanted = use == USE_SHARED ? MEMORY_UNIFIED : MEMORY_CACHED;
    uint32_t types = allowed & memory_types_with(gpu, wanted | MEMORY_COHERENT);
    if (!types)
        types = allowed & memory_types_with(gpu, wanted);
    return types ? types : allowed & memory_types_with(gpu, MEMORY_MAPPED);
}

/* Vulkan lists the faster types first. A later one may lie in a heap that is not yet full. */
static VkResult allocate_from_any(const Gpu *gpu, VkDeviceMemory *memory, uint64_t bytes,
                                  uint32_t types)
{
    VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
    for (uint32_t i = 0; i < gpu->memory.memoryTypeCount; i++) {
        uint64_t heap_bytes = gpu->memory.memoryHeaps[gpu->memory.memoryTypes[i].heapIndex].size;
        VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, bytes, i};
        if (types >> i & 1 && bytes <= heap_bytes)
            result = gpu->vk.AllocateMemory(gpu->device, &info, NULL, memory);
        if (result != VK_ERROR_OUT_OF_DEVICE_MEMORY)
            break;
    }
    return result;
}

static VkResult build_buffer(Gpu *gpu, GpuBuffer *buffer, BufferUse use)
{
    VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = buffer->bytes,
                               .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                        VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    if (use != USE_STAGING)
        info.usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT;
    VkBuffer handle;
    VkResult result = gpu->vk.CreateBuffer(gpu->device, &info, NULL, &handle);
    if (result != VK_SUCCESS)
        return result;
    buffer->handle = handle;

    VkMemoryRequirements needs;
    VkDeviceMemory memory = VK_NULL_HANDLE;
    gpu->vk.GetBufferMemoryRequirements(gpu->device, handle, &needs);
    uint32_t types = memory_types_for(gpu, use, needs.memoryTypeBits);
    buffer->is_coherent = !(types & ~memory_types_with(gpu, MEMORY_COHERENT));
    result = allocate_from_any(gpu, &memory, needs.size, types);
    if (result != VK_SUCCESS)
        return result;
    buffer->memory = memory;
    gpu->allocations++;

    result = gpu->vk.BindBufferMemory(gpu->device, handle, memory, 0);
    if (result != VK_SUCCESS || use == USE_DEVICE)
        return result;
    return gpu->vk.MapMemory(gpu->device, memory, 0, VK_WHOLE_SIZE, 0, (void **)&buffer->mapped);
}

int buffer_create(Gpu *gpu, GpuBuffer *buffer, uint64_t bytes, BufferUse use)
{
    const char *name = gpu->description.name;
    *buffer = (GpuBuffer){0};
    if (bytes > gpu->most_allocation_bytes)
        return report(gpu->session, ONNXCC_ERROR_MEMORY,
                      "cannot allocate %llu bytes on %s: it gives at most %llu at once "
                      "(maxMemoryAllocationSize)",
                      (unsigned long long)bytes, name,
                      (unsigned long long)gpu->most_allocation_bytes);
    if (gpu->allocations == gpu->properties.limits.maxMemoryAllocationCount)
        return report(gpu->session, ONNXCC_ERROR_MEMORY,
                      "the model has too many inputs and outputs for %s, which allows %u "
                      "allocations (maxMemoryAllocationCount)",
                      name, gpu->allocations);
    buffer->bytes = bytes;
    VkResult result = build_buffer(gpu, buffer, use);
    if (result == VK_SUCCESS)
        return ONNXCC_OK;
    buffer_destroy(gpu, buffer);
    char action[48];
    snprintf(action, sizeof action, "allocate %llu bytes", (unsigned long long)bytes);
    return gpu_check(gpu, result, action);
}

void buffer_destroy(Gpu *gpu, GpuBuffer *buffer)
{
    if (buffer->handle)
        gpu->vk.DestroyBuffer(gpu->device, buffer->handle, NULL);
    if (buffer->memory) {
        gpu->vk.FreeMemory(gpu->device, buffer->memory, NULL);
        gpu->allocations--;
    }
    *buffer = (GpuBuffer){0};
}

static int synchronize(Gpu *gpu, const GpuBuffer *buffer, PFN_vkFlushMappedMemoryRanges call)
{
    VkMappedMemoryRange all = {VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE, .memory = buffer->memory,
                               .size = VK_WHOLE_SIZE};
    return buffer->is_coherent ? ONNXCC_OK
                               : gpu_check(gpu, call(gpu->device, 1, &all), "share memory");
}

int buffer_flush(Gpu *gpu, const GpuBuffer *buffer)
{
    return synchronize(gpu, buffer, gpu->vk.FlushMappedMemoryRanges);
}

int buffer_invalidate(Gpu *gpu, const GpuBuffer *buffer)
{
    return synchronize(gpu, buffer, gpu->vk.InvalidateMappedMemoryRanges);
}
