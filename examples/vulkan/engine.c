#include "engine.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <vulkan/vulkan.h>

/* No device asks for more alignment, and no kernel for more bindings. */
enum { ALIGNMENT = 256, MOST_BINDINGS = 8 };
enum { MOST_EXTENSIONS = 512 };

typedef struct Kernel {
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipeline pipeline;
} Kernel;

struct Engine {
    const char *path;
    json_t *plan;
    VkInstance instance;
    VkPhysicalDevice physical;
    VkDevice device;
    uint32_t family;

    /* The plan's buffers are ranges of this one. */
    VkBuffer buffer;
    VkDeviceMemory memory;
    char *mapped;
    VkDescriptorBufferInfo *ranges;
    uint32_t *status;
    uint64_t *stream; /* And after it the count of runs. NULL unless the model draws. */

    Kernel *kernels;
    VkDescriptorPool descriptors;
    VkDescriptorSet *sets; /* One for each launch */
    VkCommandPool pool;
    VkCommandBuffer *submissions;
    size_t submission_count;
};

static void require(int condition, const char *subject, const char *complaint)
{
    if (condition)
        return;
    fprintf(stderr, "%s: %s\n", subject, complaint);
    exit(1);
}

#define VK(function, ...) require(function(__VA_ARGS__) >= 0, #function, "failed")

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    require(memory != NULL, "calloc", "out of memory");
    return memory;
}

static size_t number(const json_t *object, const char *key)
{
    return (size_t)json_integer_value(json_object_get(object, key));
}

static const char *string(const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "";
}

static size_t length(const json_t *object, const char *key)
{
    return json_array_size(json_object_get(object, key));
}

static json_t *item(const json_t *object, const char *key, size_t index)
{
    return json_array_get(json_object_get(object, key), index);
}

static uint32_t number_at(const json_t *object, const char *key, size_t index)
{
    return (uint32_t)json_integer_value(item(object, key, index));
}

/* `key` is "module" or "weights". */
static void *read_file(const Engine *engine, const char *key)
{
    const json_t *entry = json_object_get(engine->plan, key);
    const char *slash = strrchr(engine->path, '/');
    char path[4096];
    snprintf(path, sizeof path, "%.*s%s", slash ? (int)(slash + 1 - engine->path) : 0, engine->path,
             string(entry, "file"));
    size_t size = number(entry, "bytes");
    void *bytes = allocate(size, 1);
    FILE *file = fopen(path, "rb");
    require(file && fread(bytes, 1, size + 1, file) == size, path, "missing, or not this plan's");
    fclose(file);
    return bytes;
}

static int is_among(const char *name, const VkExtensionProperties *offered, uint32_t count)
{
    while (count && strcmp(offered[count - 1].extensionName, name) != 0)
        count--;
    return count > 0;
}

/* The loader hides a driver that is not wholly Vulkan, such as MoltenVK, unless it is asked. */
static void create_instance(Engine *engine)
{
    VkExtensionProperties offered[MOST_EXTENSIONS];
    uint32_t count = MOST_EXTENSIONS;
    VK(vkEnumerateInstanceExtensionProperties, NULL, &count, offered);
    const char *portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
    uint32_t can_ask = is_among(portability, offered, count);
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .apiVersion = VK_API_VERSION_1_1};
    VkInstanceCreateInfo instance = {
        VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .flags = can_ask ? VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR : 0,
        .pApplicationInfo = &application, .enabledExtensionCount = can_ask,
        .ppEnabledExtensionNames = &portability};
    VK(vkCreateInstance, &instance, NULL, &engine->instance);
}

/* Takes the first device, and its first queue that computes. */
static void create_device(Engine *engine)
{
    uint32_t count = 1;
    VK(vkEnumeratePhysicalDevices, engine->instance, &count, &engine->physical);
    require(count > 0, "Vulkan", "there is no device");

    VkQueueFamilyProperties families[16];
    count = sizeof families / sizeof *families;
    vkGetPhysicalDeviceQueueFamilyProperties(engine->physical, &count, families);
    while (engine->family < count && !(families[engine->family].queueFlags & VK_QUEUE_COMPUTE_BIT))
        engine->family++;
    require(engine->family < count, "Vulkan", "the device cannot compute");

    VkPhysicalDeviceFeatures features = {0};
    for (size_t i = 0; i < length(engine->plan, "features"); i++) {
        const char *feature = json_string_value(item(engine->plan, "features", i));
        require(strcmp(feature, "shaderFloat64") == 0, feature, "unknown feature");
        features.shaderFloat64 = VK_TRUE;
    }
    const char *extensions[8];
    size_t extension_count = length(engine->plan, "extensions");
    require(extension_count < sizeof extensions / sizeof *extensions, "extensions", "too many");
    for (size_t i = 0; i < extension_count; i++)
        extensions[i] = json_string_value(item(engine->plan, "extensions", i));
    VkExtensionProperties offered[MOST_EXTENSIONS];
    count = MOST_EXTENSIONS;
    VK(vkEnumerateDeviceExtensionProperties, engine->physical, NULL, &count, offered);
    if (is_among("VK_KHR_portability_subset", offered, count))
        extensions[extension_count++] = "VK_KHR_portability_subset";
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = engine->family, .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo device = {
        VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,  .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queue,           .enabledExtensionCount = (uint32_t)extension_count,
        .ppEnabledExtensionNames = extensions, .pEnabledFeatures = &features};
    VK(vkCreateDevice, engine->physical, &device, NULL, &engine->device);
}

static void create_mapped_buffer(Engine *engine, VkDeviceSize size)
{
    VkBufferCreateInfo buffer = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size,
                                 .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    VK(vkCreateBuffer, engine->device, &buffer, NULL, &engine->buffer);
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(engine->device, engine->buffer, &needs);
    VkPhysicalDeviceMemoryProperties offer;
    vkGetPhysicalDeviceMemoryProperties(engine->physical, &offer);

    /* Vulkan promises such a type. */
    uint32_t wanted = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) || wanted & ~offer.memoryTypes[type].propertyFlags)
        type++;
    VkMemoryAllocateInfo memory = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                   .allocationSize = needs.size, .memoryTypeIndex = type};
    VK(vkAllocateMemory, engine->device, &memory, NULL, &engine->memory);
    VK(vkBindBufferMemory, engine->device, engine->buffer, engine->memory, 0);
    VK(vkMapMemory, engine->device, engine->memory, 0, size, 0, (void **)&engine->mapped);
}

static void create_buffers(Engine *engine)
{
    VkPhysicalDeviceProperties properties;
    vkGetPhysicalDeviceProperties(engine->physical, &properties);
    size_t count = length(engine->plan, "buffers"), total = 0;
    engine->ranges = allocate(count, sizeof *engine->ranges);
    for (size_t i = 0; i < count; i++) {
        size_t bytes = number(item(engine->plan, "buffers", i), "bytes");
        require(bytes <= properties.limits.maxStorageBufferRange, properties.deviceName,
                "a buffer of the model is too large to bind");
        engine->ranges[i] = (VkDescriptorBufferInfo){.offset = total, .range = bytes};
        total += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    }
    create_mapped_buffer(engine, total);

    char *weights = read_file(engine, "weights");
    for (size_t i = 0; i < count; i++) {
        const json_t *buffer = item(engine->plan, "buffers", i);
        char *start = engine->mapped + engine->ranges[i].offset;
        engine->ranges[i].buffer = engine->buffer;
        if (strcmp(string(buffer, "kind"), "weights") == 0)
            memcpy(start, weights + number(buffer, "offset"), number(buffer, "bytes"));
        if (strcmp(string(buffer, "kind"), "status") == 0)
            engine->status = (uint32_t *)start;
        if (strcmp(string(buffer, "kind"), "stream") == 0)
            engine->stream = (uint64_t *)start;
    }
    free(weights);
}

static Kernel create_kernel(VkDevice device, VkShaderModule module, const json_t *description)
{
    Kernel kernel;
    VkDescriptorSetLayoutBinding bindings[MOST_BINDINGS];
    for (uint32_t i = 0; i < MOST_BINDINGS; i++)
        bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                     VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    VkDescriptorSetLayoutCreateInfo set = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                           .bindingCount = length(description, "bindings"),
                                           .pBindings = bindings};
    VK(vkCreateDescriptorSetLayout, device, &set, NULL, &kernel.set_layout);

    VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                 number(description, "push_constant_bytes")};
    VkPipelineLayoutCreateInfo layout = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .setLayoutCount = 1, .pSetLayouts = &kernel.set_layout,
                                         .pushConstantRangeCount = range.size > 0,
                                         .pPushConstantRanges = &range};
    VK(vkCreatePipelineLayout, device, &layout, NULL, &kernel.layout);

    VkComputePipelineCreateInfo pipeline = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module,
                  .pName = string(description, "entry")},
        .layout = kernel.layout};
    VK(vkCreateComputePipelines, device, VK_NULL_HANDLE, 1, &pipeline, NULL, &kernel.pipeline);
    return kernel;
}

static void create_kernels(Engine *engine)
{
    uint32_t *words = read_file(engine, "module");
    VkShaderModuleCreateInfo code = {
        VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
        .codeSize = number(json_object_get(engine->plan, "module"), "bytes"), .pCode = words};
    VkShaderModule module;
    VK(vkCreateShaderModule, engine->device, &code, NULL, &module);
    size_t count = length(engine->plan, "kernels");
    engine->kernels = allocate(count, sizeof *engine->kernels);
    for (size_t i = 0; i < count; i++)
        engine->kernels[i] =
            create_kernel(engine->device, module, item(engine->plan, "kernels", i));
    vkDestroyShaderModule(engine->device, module, NULL);
    free(words);
}

static void create_sets(Engine *engine)
{
    uint32_t count = length(engine->plan, "launches");
    VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, (count + 1) * MOST_BINDINGS};
    VkDescriptorPoolCreateInfo pool = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = count + 1, .poolSizeCount = 1,
                                       .pPoolSizes = &size};
    VK(vkCreateDescriptorPool, engine->device, &pool, NULL, &engine->descriptors);
    engine->sets = allocate(count, sizeof *engine->sets);
    for (size_t i = 0; i < count; i++) {
        const json_t *launch = item(engine->plan, "launches", i);
        VkDescriptorSetAllocateInfo set = {
            VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, .descriptorPool = engine->descriptors,
            .descriptorSetCount = 1,
            .pSetLayouts = &engine->kernels[number(launch, "kernel")].set_layout};
        VK(vkAllocateDescriptorSets, engine->device, &set, &engine->sets[i]);
        for (uint32_t binding = 0; binding < length(launch, "buffers"); binding++) {
            VkWriteDescriptorSet write = {
                VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                .dstSet = engine->sets[i],
                .dstBinding = binding,
                .descriptorCount = 1,
                .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                .pBufferInfo = &engine->ranges[number_at(launch, "buffers", binding)]};
            vkUpdateDescriptorSets(engine->device, 1, &write, 0, NULL);
        }
    }
}

static void record_dispatch(const Engine *engine, VkCommandBuffer commands, const json_t *dispatch)
{
    size_t launch = number(dispatch, "launch");
    Kernel kernel = engine->kernels[number(item(engine->plan, "launches", launch), "kernel")];
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel.pipeline);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel.layout, 0, 1,
                            &engine->sets[launch], 0, NULL);
    for (uint32_t i = 0; i < length(dispatch, "push_constants"); i++)
        vkCmdPushConstants(commands, kernel.layout, VK_SHADER_STAGE_COMPUTE_BIT, 4 * i, 4,
                           &(uint32_t){number_at(dispatch, "push_constants", i)});
    vkCmdDispatch(commands, number_at(dispatch, "groups", 0), number_at(dispatch, "groups", 1),
                  number_at(dispatch, "groups", 2));

    VkMemoryBarrier barrier = {
        VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
        .dstAccessMask =
            VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_HOST_READ_BIT};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                         VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                         &barrier, 0, NULL, 0, NULL);
}

static void record(Engine *engine)
{
    VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .queueFamilyIndex = engine->family};
    VK(vkCreateCommandPool, engine->device, &pool, NULL, &engine->pool);
    VkCommandBufferAllocateInfo one = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                       .commandPool = engine->pool, .commandBufferCount = 1};
    VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    size_t count = length(engine->plan, "dispatches");
    engine->submissions = (VkCommandBuffer *)allocate(count, sizeof(VkCommandBuffer));
    for (size_t next = 0; next < count; engine->submission_count++) {
        VkCommandBuffer *commands = &engine->submissions[engine->submission_count];
        size_t share = number_at(engine->plan, "submissions", engine->submission_count);
        VK(vkAllocateCommandBuffers, engine->device, &one, commands);
        VK(vkBeginCommandBuffer, *commands, &begin);
        /* A plan need not list its submissions. */
        for (size_t end = share ? next + share : count; next < end; next++)
            record_dispatch(engine, *commands, item(engine->plan, "dispatches", next));
        VK(vkEndCommandBuffer, *commands);
    }
}

void engine_seed(Engine *engine, uint64_t seed)
{
    if (engine->stream)
        memcpy(engine->stream, (uint64_t[]){seed, 0}, 2 * sizeof seed);
}

Engine *engine_open(const char *plan_path)
{
    json_error_t error;
    Engine *engine = allocate(1, sizeof *engine);
    engine->path = plan_path;
    engine->plan = json_load_file(plan_path, 0, &error);
    require(engine->plan != NULL, plan_path, error.text);
    size_t version = number(engine->plan, "version");
    require(strcmp(string(engine->plan, "format"), "onnxcc-plan") == 0 &&
                (version == 1 || version == 2),
            plan_path, "not a plan of version 1 or 2");
    create_instance(engine);
    create_device(engine);
    create_buffers(engine);
    create_kernels(engine);
    create_sets(engine);
    record(engine);
    uint64_t seed = 0;
    require(!engine->stream || getentropy(&seed, sizeof seed) == 0, "getentropy", "failed");
    engine_seed(engine, seed);
    return engine;
}

void *engine_tensor(const Engine *engine, const char *name, size_t *bytes)
{
    size_t inputs = length(engine->plan, "inputs");
    for (size_t i = 0;; i++) {
        const json_t *tensor = i < inputs ? item(engine->plan, "inputs", i)
                                          : item(engine->plan, "outputs", i - inputs);
        require(tensor != NULL, name, "the model has no such input or output");
        if (strcmp(string(tensor, "name"), name) == 0) {
            *bytes = number(tensor, "bytes");
            return engine->mapped + engine->ranges[number(tensor, "buffer")].offset;
        }
    }
}

const char *engine_run(Engine *engine)
{
    if (engine->status)
        *engine->status = 0;
    VkQueue queue;
    vkGetDeviceQueue(engine->device, engine->family, 0, &queue);
    for (size_t i = 0; i < engine->submission_count; i++) {
        VkSubmitInfo submit = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                               .pCommandBuffers = &engine->submissions[i]};
        VK(vkQueueSubmit, queue, 1, &submit, VK_NULL_HANDLE);
        VK(vkQueueWaitIdle, queue);
    }
    /* Any new stream would do. This step is the one that onnxcc's own sessions take. */
    if (engine->stream) {
        engine->stream[0] += 0x9e3779b97f4a7c15;
        engine->stream[1]++;
    }
    for (size_t i = 0; engine->status && i < length(engine->plan, "errors"); i++)
        if (number(item(engine->plan, "errors", i), "status") == *engine->status)
            return string(item(engine->plan, "errors", i), "message");
    return NULL;
}

void engine_close(Engine *engine)
{
    VkDevice device = engine->device;
    vkDestroyCommandPool(device, engine->pool, NULL);
    vkDestroyDescriptorPool(device, engine->descriptors, NULL);
    for (size_t i = 0; i < length(engine->plan, "kernels"); i++) {
        vkDestroyPipeline(device, engine->kernels[i].pipeline, NULL);
        vkDestroyPipelineLayout(device, engine->kernels[i].layout, NULL);
        vkDestroyDescriptorSetLayout(device, engine->kernels[i].set_layout, NULL);
    }
    vkDestroyBuffer(device, engine->buffer, NULL);
    vkFreeMemory(device, engine->memory, NULL);
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(engine->instance, NULL);
    json_decref(engine->plan);
    free((void *)engine->submissions);
    free(engine->sets);
    free(engine->kernels);
    free(engine->ranges);
    free(engine);
}
