/* Loads Vulkan, chooses a GPU that can run the model, and opens it. */
#include "runtime/vulkan/gpu.h"

#define LOADER "libvulkan.so.1"

enum { MOST_GPUS = 64, MOST_QUEUE_FAMILIES = 32 };

static const char *result_text(VkResult result)
{
    switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return "the driver is out of host memory (VK_ERROR_OUT_OF_HOST_MEMORY)";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
        return "the GPU is out of memory (VK_ERROR_OUT_OF_DEVICE_MEMORY)";
    case VK_ERROR_DEVICE_LOST:
        return "the GPU was lost (VK_ERROR_DEVICE_LOST)";
    case VK_ERROR_INCOMPATIBLE_DRIVER:
        return "no driver for Vulkan 1.1 is installed (VK_ERROR_INCOMPATIBLE_DRIVER)";
    case VK_ERROR_INITIALIZATION_FAILED:
        return "no driver could start (VK_ERROR_INITIALIZATION_FAILED)";
    case VK_ERROR_MEMORY_MAP_FAILED:
        return "the memory cannot be mapped (VK_ERROR_MEMORY_MAP_FAILED)";
    case VK_ERROR_TOO_MANY_OBJECTS:
        return "the driver has too many objects (VK_ERROR_TOO_MANY_OBJECTS)";
    default:
        return NULL;
    }
}

int gpu_check(Gpu *gpu, VkResult result, const char *action)
{
    if (result >= 0)
        return ONNXCC_OK;
    const char *text = result_text(result);
    if (result == VK_ERROR_DEVICE_LOST)
        gpu->broken_by = text;
    bool is_memory =
        result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY;
    int status = is_memory ? ONNXCC_ERROR_MEMORY : ONNXCC_ERROR_DEVICE;
    report(gpu->session, 0, "cannot %s", action);
    if (gpu->description.name)
        report(gpu->session, 0, " on %s", gpu->description.name);
    if (text)
        return report(gpu->session, status, ": %s", text);
    return report(gpu->session, status, ": the driver failed with VkResult %d", result);
}

void *gpu_calloc(const Gpu *gpu, size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        report(gpu->session, 0, "out of memory: cannot allocate %zu bytes", count * size);
    return memory;
}

static int create_instance(Gpu *gpu)
{
    gpu->loader = dlopen(LOADER, RTLD_NOW);
    void *symbol = gpu->loader ? dlsym(gpu->loader, "vkGetInstanceProcAddr") : NULL;
    if (!symbol)
        return report(gpu->session, ONNXCC_ERROR_DEVICE,
                      "cannot load Vulkan: %s; install its loader, " LOADER ", and a driver",
                      dlerror());
    PFN_vkGetInstanceProcAddr find = (PFN_vkGetInstanceProcAddr)symbol;
    if (!find(NULL, "vkEnumerateInstanceVersion"))
        return report(gpu->session, ONNXCC_ERROR_DEVICE,
                      LOADER " is for Vulkan 1.0, but the model needs 1.1");

    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "onnxcc",
                                     .apiVersion = VK_API_VERSION_1_1};
    VkInstanceCreateInfo info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .pApplicationInfo = &application};
    VkInstance instance;
    VkResult result =
        ((PFN_vkCreateInstance)find(NULL, "vkCreateInstance"))(&info, NULL, &instance);
    if (result != VK_SUCCESS)
        return gpu_check(gpu, result, "start Vulkan");
    gpu->instance = instance;
#define X(name) gpu->vk.name = (PFN_vk##name)find(instance, "vk" #name);
    INSTANCE_FUNCTIONS(X)
#undef X
    return ONNXCC_OK;
}

/* The kinds of GPU, from the most to the least preferred. */
static const struct GpuKind {
    VkPhysicalDeviceType type;
    const char *name;
} gpu_kinds[] = {
    {VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, "discrete"},
    {VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, "integrated"},
    {VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, "virtual"},
    {VK_PHYSICAL_DEVICE_TYPE_OTHER, "other"},
    {VK_PHYSICAL_DEVICE_TYPE_CPU, "software"},
};

typedef struct Candidate {
    VkPhysicalDevice handle;
    VkPhysicalDeviceProperties properties;
    const struct GpuKind *kind;
    uint32_t number, queue_family, timestamp_bits;
    const char *lack; /* What keeps it from running the model, or NULL */
} Candidate;

static bool find_queue_family(const Gpu *gpu, Candidate *candidate)
{
    VkQueueFamilyProperties families[MOST_QUEUE_FAMILIES];
    uint32_t count = MOST_QUEUE_FAMILIES;
    gpu->vk.GetPhysicalDeviceQueueFamilyProperties(candidate->handle, &count, families);
    for (uint32_t i = 0; i < count; i++) {
        if (families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) {
            candidate->queue_family = i;
            candidate->timestamp_bits = families[i].timestampValidBits;
            return true;
        }
    }
    return false;
}

static bool has_extension(const Gpu *gpu, VkPhysicalDevice handle, const char *name)
{
    uint32_t count = 0;
    gpu->vk.EnumerateDeviceExtensionProperties(handle, NULL, &count, NULL);
    VkExtensionProperties *all = calloc(count + 1, sizeof *all);
    bool has = false;
    if (all && gpu->vk.EnumerateDeviceExtensionProperties(handle, NULL, &count, all) >= 0)
        for (uint32_t i = 0; i < count; i++)
            has |= strcmp(all[i].extensionName, name) == 0;
    free(all);
    return has;
}

static VkPhysicalDeviceFloatControlsProperties float_controls_of(const Gpu *gpu,
                                                                 VkPhysicalDevice handle)
{
    VkPhysicalDeviceFloatControlsProperties controls = {0};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &controls};
    if (has_extension(gpu, handle, VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME)) {
        controls.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES;
        gpu->vk.GetPhysicalDeviceProperties2(handle, &all);
    }
    return controls;
}

static bool can_be_exact(const Gpu *gpu, VkPhysicalDevice handle)
{
    VkPhysicalDeviceFloatControlsProperties controls = float_controls_of(gpu, handle);
    return controls.shaderSignedZeroInfNanPreserveFloat32 && controls.shaderRoundingModeRTEFloat32;
}

/* Vulkan itself promises enough shared memory, and enough groups along each axis. */
static const char *lack_of(const Gpu *gpu, Candidate *candidate)
{
    const VkPhysicalDeviceLimits *limits = &candidate->properties.limits;
    VkPhysicalDeviceFeatures features;
    gpu->vk.GetPhysicalDeviceFeatures(candidate->handle, &features);
    if (candidate->properties.apiVersion < VK_API_VERSION_1_1)
        return "Vulkan 1.1";
    if (!find_queue_family(gpu, candidate))
        return "a compute queue";
    if (gpu->plan->uses_f64 && !features.shaderFloat64)
        return "float64 (shaderFloat64)";
    if (gpu->plan->uses_float_controls && !can_be_exact(gpu, candidate->handle))
        return "what --exact needs (shaderSignedZeroInfNanPreserveFloat32 and "
               "shaderRoundingModeRTEFloat32)";
    if (gpu->session->plan->profile && !candidate->timestamp_bits)
        return "timestamps (timestampValidBits)";
    for (int32_t i = 0; i < gpu->plan->shader_count; i++) {
        const Shader *shader = &gpu->plan->shaders[i];
        if (shader->threads > limits->maxComputeWorkGroupInvocations ||
            shader->threads > limits->maxComputeWorkGroupSize[0])
            return "large enough workgroups (maxComputeWorkGroupInvocations)";
        if (shader->binding_count > limits->maxPerStageDescriptorStorageBuffers)
            return "enough storage buffers (maxPerStageDescriptorStorageBuffers)";
        if (shader->parameter_count * sizeof(int32_t) > limits->maxPushConstantsSize)
            return "enough push constants (maxPushConstantsSize)";
    }
    return NULL;
}

static Candidate examine(const Gpu *gpu, const VkPhysicalDevice *handles, uint32_t number)
{
    Candidate candidate = {handles[number], .kind = gpu_kinds, .number = number};
    gpu->vk.GetPhysicalDeviceProperties(candidate.handle, &candidate.properties);
    while (candidate.kind->type != candidate.properties.deviceType &&
           candidate.kind->type != VK_PHYSICAL_DEVICE_TYPE_CPU)
        candidate.kind++;
    candidate.lack = lack_of(gpu, &candidate);
    return candidate;
}

/* Three digits and more are a part of a name, such as "4090". */
static bool is_wanted(const Candidate *candidate, const char *wanted)
{
    if (!wanted)
        return true;
    size_t digits = strspn(wanted, "0123456789");
    if (digits && digits <= 2 && !wanted[digits])
        return strtoul(wanted, NULL, 10) == candidate->number;
    for (const char *rest = candidate->properties.deviceName; *rest; rest++)
        if (strncasecmp(rest, wanted, strlen(wanted)) == 0)
            return true;
    return false;
}

static int report_candidates(const Gpu *gpu, const VkPhysicalDevice *handles, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        Candidate candidate = examine(gpu, handles, i);
        report(gpu->session, 0, "\n  %u: %s, %s", i, candidate.properties.deviceName,
               candidate.kind->name);
        if (candidate.lack)
            report(gpu->session, 0, "; it lacks %s", candidate.lack);
    }
    return ONNXCC_ERROR_DEVICE;
}

static bool is_software(const Candidate *candidate)
{
    return candidate->kind->type == VK_PHYSICAL_DEVICE_TYPE_CPU;
}

/* A software driver never stands in for a real GPU that cannot run the model. */
static bool is_better(const Candidate *candidate, const Candidate *best)
{
    if (is_software(candidate) != is_software(best))
        return is_software(best);
    if (!candidate->lack != !best->lack)
        return !candidate->lack;
    return candidate->kind < best->kind;
}

static int choose(Gpu *gpu, Candidate *best, const char *wanted)
{
    VkPhysicalDevice handles[MOST_GPUS];
    uint32_t count = MOST_GPUS;
    VkResult result = gpu->vk.EnumeratePhysicalDevices(gpu->instance, &count, handles);
    if (result < 0 && result != VK_ERROR_INITIALIZATION_FAILED)
        return gpu_check(gpu, result, "list the GPUs");
    if (result < 0 || !count)
        return report(gpu->session, ONNXCC_ERROR_DEVICE,
                      "Vulkan finds no GPU; install the driver for this machine's");

    for (uint32_t i = 0; i < count; i++) {
        Candidate candidate = examine(gpu, handles, i);
        if (is_wanted(&candidate, wanted) && (!best->handle || is_better(&candidate, best)))
            *best = candidate;
    }
    if (best->handle && !best->lack)
        return ONNXCC_OK;
    if (best->handle)
        report(gpu->session, 0, "GPU %u cannot run the model; there are:", best->number);
    else
        report(gpu->session, 0, "no GPU matches \"%s\"; there are:", wanted);
    return report_candidates(gpu, handles, count);
}

static void adopt(Gpu *gpu, const Candidate *chosen)
{
    VkPhysicalDeviceMaintenance3Properties more = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &more};
    gpu->vk.GetPhysicalDeviceProperties2(chosen->handle, &all);
    gpu->vk.GetPhysicalDeviceMemoryProperties(chosen->handle, &gpu->memory);
    gpu->properties = chosen->properties;
    gpu->float_controls = float_controls_of(gpu, chosen->handle);
    gpu->queue_family = chosen->queue_family;
    gpu->timestamp_bits = chosen->timestamp_bits;
    gpu->most_allocation_bytes = more.maxMemoryAllocationSize;
    /* Shaders index with 32-bit signed integers. */
    uint64_t range = gpu->properties.limits.maxStorageBufferRange;
    gpu->most_binding_bytes = range < INT32_MAX ? range : INT32_MAX;
    gpu->description = (onnxcc_gpu){sizeof(onnxcc_gpu), gpu->properties.deviceName,
                                    chosen->kind->name, (int32_t)chosen->number};
}

static int create_device(Gpu *gpu, VkPhysicalDevice handle)
{
    float priority = 1;
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = gpu->queue_family, .queueCount = 1,
                                     .pQueuePriorities = &priority};
    VkPhysicalDeviceFeatures features = {.shaderFloat64 = gpu->plan->uses_f64 != 0};
    const char *extension = VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME;
    VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = gpu->float_controls.sType != 0,
                               .ppEnabledExtensionNames = &extension,
                               .pEnabledFeatures = &features};
    VkDevice device;
    VkResult result = gpu->vk.CreateDevice(handle, &info, NULL, &device);
    if (result != VK_SUCCESS)
        return gpu_check(gpu, result, "create a device");
    gpu->device = device;
#define X(name) gpu->vk.name = (PFN_vk##name)gpu->vk.GetDeviceProcAddr(device, "vk" #name);
    DEVICE_FUNCTIONS(X)
#undef X
    gpu->vk.GetDeviceQueue(device, gpu->queue_family, 0, &gpu->queue);
    return ONNXCC_OK;
}

int gpu_open(Gpu *gpu, const char *wanted)
{
    Candidate chosen = {0};
    int status = create_instance(gpu);
    if (!status)
        status = choose(gpu, &chosen, wanted);
    if (status || !chosen.handle)
        return status;
    adopt(gpu, &chosen);
    return create_device(gpu, chosen.handle);
}

void gpu_close(Gpu *gpu)
{
    if (gpu->device)
        gpu->vk.DestroyDevice(gpu->device, NULL);
    if (gpu->instance)
        gpu->vk.DestroyInstance(gpu->instance, NULL);
    if (gpu->loader)
        dlclose(gpu->loader);
}
