/*
 * Stands in for libvulkan.so.1, and passes the work on to the real one, REAL_LOADER. It makes the
 * first real device look like other GPUs, as these variables say when an instance is created:
 *
 *     MOCK_GPUS=idS       a letter for each: discrete, integrated or software; a capital lacks f64
 *     MOCK_<limit>=N      as Vulkan spells the limit
 *     MOCK_FAIL="N R"     call N of those that can fail gives the VkResult R
 *     MOCK_NO_BARRIERS=1
 *     MOCK_INCOHERENT=1   the host sees cached memory through a copy, which it must flush
 *     MOCK_LOG=FILE       gains a line for each call of interest
 */
#include <ctype.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

static PFN_vkGetInstanceProcAddr real_find;
static VkInstance real_instance;
static VkPhysicalDevice real_gpu;
static char gpus[16]; /* The handle of a GPU is the address of its letter. */
static bool is_discrete, is_latest_local;
static long long fallible_calls;

/* The host's view of memory that is not coherent. */
static struct Copy {
    VkDeviceMemory memory;
    size_t size;
    void *real, *seen;
} copies[4096], *end_of_copies = copies;

#define REAL(name) ((PFN_##name)real_find(real_instance, #name))
#define REQUIRE(condition) ((condition) ? (void)0 : (fputs(#condition "\n", stderr), abort()))

static unsigned long long setting(const char *name, unsigned long long otherwise)
{
    const char *value = getenv(name);
    return value ? strtoull(value, NULL, 10) : otherwise;
}

#define LIMIT(holder, name) ((holder).name = setting("MOCK_" #name, (holder).name))

static void note(const char *name, unsigned long long first, unsigned long long second)
{
    const char *path = getenv("MOCK_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (log) {
        fprintf(log, "%s %llu %llu\n", name, first, second);
        fclose(log);
    }
}

static VkResult outcome(const char *name, unsigned long long first, unsigned long long second)
{
    char *rest = getenv("MOCK_FAIL");
    note(name, first, second);
    fallible_calls++;
    if (!rest || strtoll(rest, &rest, 10) != fallible_calls)
        return VK_SUCCESS;
    return (VkResult)strtol(rest, NULL, 10);
}

#define MAY_FAIL(name, first, second)                    \
    do {                                                 \
        VkResult result = outcome(#name, first, second); \
        if (result != VK_SUCCESS)                        \
            return result;                               \
    } while (0)

static VkResult mock_vkCreateInstance(const VkInstanceCreateInfo *info, const void *allocator,
                                      VkInstance *instance)
{
    uint32_t one = 1;
    real_instance = NULL;
    fallible_calls = 0;
    const char *wanted = getenv("MOCK_GPUS");
    snprintf(gpus, sizeof gpus, "%s", wanted ? wanted : "d");
    MAY_FAIL(vkCreateInstance, 0, 0);
    REQUIRE(REAL(vkCreateInstance)(info, allocator, instance) == VK_SUCCESS);
    real_instance = *instance;
    REQUIRE(REAL(vkEnumeratePhysicalDevices)(real_instance, &one, &real_gpu) >= 0);
    return VK_SUCCESS;
}

static VkResult mock_vkEnumeratePhysicalDevices(VkInstance instance, uint32_t *count,
                                                VkPhysicalDevice *handles)
{
    (void)instance;
    MAY_FAIL(vkEnumeratePhysicalDevices, 0, 0);
    for (*count = 0; gpus[*count]; ++*count)
        handles[*count] = (VkPhysicalDevice)&gpus[*count];
    return VK_SUCCESS;
}

static void mock_vkGetPhysicalDeviceProperties(const char *gpu, VkPhysicalDeviceProperties *own)
{
    REAL(vkGetPhysicalDeviceProperties)(real_gpu, own);
    snprintf(own->deviceName, sizeof own->deviceName, "Mock %c %d", *gpu, 4090 + (int)(gpu - gpus));
    own->deviceType = tolower(*gpu) == 'd'   ? VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
                      : tolower(*gpu) == 'i' ? VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU
                                             : VK_PHYSICAL_DEVICE_TYPE_CPU;
    own->limits.minStorageBufferOffsetAlignment = 256;
    LIMIT(*own, apiVersion);
    LIMIT(*own, driverVersion);
    LIMIT(own->limits, maxStorageBufferRange);
    LIMIT(own->limits, maxMemoryAllocationCount);
    LIMIT(own->limits, maxComputeWorkGroupInvocations);
    LIMIT(own->limits, maxPerStageDescriptorStorageBuffers);
    LIMIT(own->limits, maxPushConstantsSize);
}

static void mock_vkGetPhysicalDeviceProperties2(const char *gpu, VkPhysicalDeviceProperties2 *own)
{
    REAL(vkGetPhysicalDeviceProperties2)(real_gpu, own);
    mock_vkGetPhysicalDeviceProperties(gpu, &own->properties);
    VkPhysicalDeviceFloatControlsProperties *controls = own->pNext;
    if (controls->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES) {
        LIMIT(*controls, shaderRoundingModeRTEFloat32);
        LIMIT(*controls, shaderDenormPreserveFloat32);
    } else {
        LIMIT(*(VkPhysicalDeviceMaintenance3Properties *)own->pNext, maxMemoryAllocationSize);
    }
}

static VkResult mock_vkEnumerateDeviceExtensionProperties(const char *gpu, const char *layer,
                                                          uint32_t *count,
                                                          VkExtensionProperties *extensions)
{
    (void)gpu;
    VkResult result =
        REAL(vkEnumerateDeviceExtensionProperties)(real_gpu, layer, count, extensions);
    *count = setting("MOCK_extensionCount", *count);
    return result;
}

static void mock_vkGetPhysicalDeviceFeatures(const char *gpu, VkPhysicalDeviceFeatures *features)
{
    REAL(vkGetPhysicalDeviceFeatures)(real_gpu, features);
    features->shaderFloat64 = islower(*gpu) != 0;
}

static void mock_vkGetPhysicalDeviceQueueFamilyProperties(const char *gpu, uint32_t *count,
                                                          VkQueueFamilyProperties *families)
{
    (void)gpu;
    REAL(vkGetPhysicalDeviceQueueFamilyProperties)(real_gpu, count, families);
    LIMIT(families[0], timestampValidBits);
}

/* A discrete GPU has memory of its own (type 0), and the host's, uncached and cached. */
static void mock_vkGetPhysicalDeviceMemoryProperties(const char *gpu,
                                                     VkPhysicalDeviceMemoryProperties *memory)
{
    REAL(vkGetPhysicalDeviceMemoryProperties)(real_gpu, memory);
    uint32_t mapped = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    if (tolower(*gpu) == 'd') {
        memory->memoryTypeCount = 3;
        memory->memoryTypes[0].propertyFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
        memory->memoryTypes[1] = (VkMemoryType){mapped, 0};
        memory->memoryTypes[2] = (VkMemoryType){mapped | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, 0};
    }
    if (getenv("MOCK_INCOHERENT"))
        memory->memoryTypes[memory->memoryTypeCount - 1].propertyFlags ^=
            VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
}

static VkResult mock_vkCreateDevice(const char *gpu, const VkDeviceCreateInfo *info,
                                    const void *allocator, VkDevice *device)
{
    MAY_FAIL(vkCreateDevice, gpu - gpus, 0);
    is_discrete = tolower(*gpu) == 'd';
    return REAL(vkCreateDevice)(real_gpu, info, allocator, device);
}

static void mock_vkGetBufferMemoryRequirements(VkDevice device, VkBuffer buffer,
                                               VkMemoryRequirements *needs)
{
    REAL(vkGetBufferMemoryRequirements)(device, buffer, needs);
    needs->memoryTypeBits = is_discrete ? 7 : 1;
}

/* New memory holds NaNs, so that no result can rest on zeros there. */
static VkResult mock_vkAllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                                      const void *allocator, VkDeviceMemory *memory)
{
    MAY_FAIL(vkAllocateMemory, info->allocationSize, info->memoryTypeIndex);
    VkMemoryAllocateInfo real = *info;
    void *bytes = NULL;
    is_latest_local = is_discrete && info->memoryTypeIndex == 0;
    real.memoryTypeIndex = 0;
    REQUIRE(REAL(vkAllocateMemory)(device, &real, allocator, memory) == VK_SUCCESS);
    REQUIRE(REAL(vkMapMemory)(device, *memory, 0, VK_WHOLE_SIZE, 0, &bytes) == VK_SUCCESS);
    memset(bytes, 0xff, info->allocationSize);
    REAL(vkUnmapMemory)(device, *memory);
    *end_of_copies = (struct Copy){.memory = *memory, .size = info->allocationSize};
    return VK_SUCCESS;
}

static VkResult mock_vkMapMemory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset,
                                 VkDeviceSize size, VkMemoryMapFlags flags, void **bytes)
{
    REQUIRE(!is_latest_local);
    MAY_FAIL(vkMapMemory, 0, 0);
    REQUIRE(REAL(vkMapMemory)(device, memory, offset, size, flags, bytes) == VK_SUCCESS);
    if (getenv("MOCK_INCOHERENT")) {
        struct Copy *copy = end_of_copies++;
        copy->real = *bytes;
        copy->seen = *bytes = memset(malloc(copy->size), 0xee, copy->size);
    }
    return VK_SUCCESS;
}

/* A handle may have been used before. */
static const struct Copy *copy_of(const VkMappedMemoryRange *range)
{
    const struct Copy *copy = end_of_copies - 1;
    while (copy->memory != range->memory)
        copy--;
    return copy;
}

static VkResult mock_vkFlushMappedMemoryRanges(VkDevice device, uint32_t count,
                                               const VkMappedMemoryRange *range)
{
    memcpy(copy_of(range)->real, copy_of(range)->seen, copy_of(range)->size);
    return REAL(vkFlushMappedMemoryRanges)(device, count, range);
}

static VkResult mock_vkInvalidateMappedMemoryRanges(VkDevice device, uint32_t count,
                                                    const VkMappedMemoryRange *range)
{
    memcpy(copy_of(range)->seen, copy_of(range)->real, copy_of(range)->size);
    return REAL(vkInvalidateMappedMemoryRanges)(device, count, range);
}

/* Notes the execution modes, and hides DenormPreserve from a driver that does not offer it. */
static VkResult mock_vkCreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                                          const void *allocator, VkShaderModule *module)
{
    enum { HEADER_WORDS = 5, OP_MODE = 16, OP_CAPABILITY = 17, MODE = 4459, CAPABILITY = 4464 };
    MAY_FAIL(vkCreateShaderModule, 0, 0);
    uint32_t *kept = memcpy(malloc(info->codeSize), info->pCode, info->codeSize);
    size_t count = HEADER_WORDS;
    for (const uint32_t *words = info->pCode + count; words < info->pCode + info->codeSize / 4;
         words += *words >> 16) {
        uint32_t opcode = *words & UINT16_MAX;
        if (opcode == OP_MODE)
            note("OpExecutionMode", words[2], words[3]);
        if ((opcode == OP_MODE && words[2] == MODE) ||
            (opcode == OP_CAPABILITY && words[1] == CAPABILITY))
            continue;
        memcpy(kept + count, words, (*words >> 16) * sizeof *words);
        count += *words >> 16;
    }
    VkShaderModuleCreateInfo real = {info->sType, .codeSize = count * sizeof *kept, .pCode = kept};
    VkResult result = REAL(vkCreateShaderModule)(device, &real, allocator, module);
    free(kept);
    return result;
}

static VkResult mock_vkCreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *info,
                                           const void *allocator, VkPipelineCache *cache)
{
    MAY_FAIL(vkCreatePipelineCache, info->initialDataSize, 0);
    return REAL(vkCreatePipelineCache)(device, info, allocator, cache);
}

/* The work is done either way, so that the validation layers let the session be destroyed. */
static VkResult mock_vkWaitForFences(VkDevice device, uint32_t count, const VkFence *fences,
                                     VkBool32 all, uint64_t timeout)
{
    REQUIRE(REAL(vkWaitForFences)(device, count, fences, all, timeout) == VK_SUCCESS);
    return outcome("vkWaitForFences", 0, 0);
}

static VkResult mock_vkQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos,
                                   VkFence fence)
{
    MAY_FAIL(vkQueueSubmit, 0, 0);
    return REAL(vkQueueSubmit)(queue, count, infos, fence);
}

static VkResult mock_vkBeginCommandBuffer(VkCommandBuffer commands,
                                          const VkCommandBufferBeginInfo *info)
{
    MAY_FAIL(vkBeginCommandBuffer, 0, 0);
    return REAL(vkBeginCommandBuffer)(commands, info);
}

static void mock_vkUpdateDescriptorSets(VkDevice device, uint32_t count,
                                        const VkWriteDescriptorSet *writes, uint32_t copy_count,
                                        const VkCopyDescriptorSet *copies)
{
    note("vkUpdateDescriptorSets", count, 0);
    REAL(vkUpdateDescriptorSets)(device, count, writes, copy_count, copies);
}

static void mock_vkCmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z)
{
    note("vkCmdDispatch", x, y);
    REAL(vkCmdDispatch)(commands, x, y, z);
}

static void mock_vkCmdPipelineBarrier(VkCommandBuffer commands, VkFlags before, VkFlags after,
                                      VkFlags flags, uint32_t count,
                                      const VkMemoryBarrier *barriers, uint32_t buffer_count,
                                      const void *buffers, uint32_t image_count, const void *images)
{
    PFN_vkCmdPipelineBarrier real = REAL(vkCmdPipelineBarrier);
    if (!getenv("MOCK_NO_BARRIERS"))
        real(commands, before, after, flags, count, barriers, buffer_count, buffers, image_count,
             images);
}

#define CREATORS(X)                \
    X(vkCreateBuffer)              \
    X(vkCreateCommandPool)         \
    X(vkCreateDescriptorPool)      \
    X(vkCreateDescriptorSetLayout) \
    X(vkCreateFence)               \
    X(vkCreatePipelineLayout)

#define X(name)                                                                           \
    static VkResult mock_##name(VkDevice device, const void *info, const void *allocator, \
                                void *created)                                            \
    {                                                                                     \
        MAY_FAIL(name, 0, 0);                                                             \
        return REAL(name)(device, info, allocator, created);                              \
    }
CREATORS(X)
#undef X

static PFN_vkVoidFunction mock_vkGetDeviceProcAddr(VkDevice device, const char *name)
{
    (void)device;
    return vkGetInstanceProcAddr(real_instance, name);
}

#define OTHERS(X)                               \
    X(vkAllocateMemory)                         \
    X(vkBeginCommandBuffer)                     \
    X(vkCmdDispatch)                            \
    X(vkCmdPipelineBarrier)                     \
    X(vkCreateDevice)                           \
    X(vkCreateInstance)                         \
    X(vkCreatePipelineCache)                    \
    X(vkCreateShaderModule)                     \
    X(vkEnumerateDeviceExtensionProperties)     \
    X(vkEnumeratePhysicalDevices)               \
    X(vkFlushMappedMemoryRanges)                \
    X(vkGetBufferMemoryRequirements)            \
    X(vkGetDeviceProcAddr)                      \
    X(vkGetPhysicalDeviceFeatures)              \
    X(vkGetPhysicalDeviceMemoryProperties)      \
    X(vkGetPhysicalDeviceProperties)            \
    X(vkGetPhysicalDeviceProperties2)           \
    X(vkGetPhysicalDeviceQueueFamilyProperties) \
    X(vkInvalidateMappedMemoryRanges)           \
    X(vkMapMemory)                              \
    X(vkQueueSubmit)                            \
    X(vkUpdateDescriptorSets)                   \
    X(vkWaitForFences)

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *pName)
{
    if (!real_find)
        *(void **)&real_find =
            dlsym(dlopen(getenv("REAL_LOADER"), RTLD_NOW), "vkGetInstanceProcAddr");
#define X(name)                    \
    if (strcmp(pName, #name) == 0) \
        return (PFN_vkVoidFunction)mock_##name;
    CREATORS(X)
    OTHERS(X)
#undef X
    return real_find(instance, pName);
}
