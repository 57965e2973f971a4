/* A pipeline for each shader, and a descriptor set for each launch. */
#include "runtime/vulkan/gpu.h"

static uint32_t push_constant_bytes(const GpuPlan *plan)
{
    uint32_t most = 1;
    for (int32_t i = 0; i < plan->shader_count; i++)
        most = plan->shaders[i].parameter_count > most ? plan->shaders[i].parameter_count : most;
    return most * (uint32_t)sizeof(int32_t);
}

/* Shaders with as many bindings share their layouts. */
static VkResult provide_layouts(Pipelines *pipelines, uint32_t count)
{
    const Gpu *gpu = pipelines->gpu;
    if (pipelines->layouts[count])
        return VK_SUCCESS;
    VkDescriptorSetLayoutBinding bindings[GPU_BINDINGS];
    for (uint32_t i = 0; i < count; i++)
        bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                     VK_SHADER_STAGE_COMPUTE_BIT};
    VkDescriptorSetLayoutCreateInfo set = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                           .bindingCount = count, .pBindings = bindings};
    VkResult result =
        gpu->vk.CreateDescriptorSetLayout(gpu->device, &set, NULL, &pipelines->set_layouts[count]);
    if (result != VK_SUCCESS)
        return result;
    VkPushConstantRange constants = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                     push_constant_bytes(gpu->plan)};
    VkPipelineLayoutCreateInfo info = {
        VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1,
        .pSetLayouts = &pipelines->set_layouts[count], .pushConstantRangeCount = 1,
        .pPushConstantRanges = &constants};
    return gpu->vk.CreatePipelineLayout(gpu->device, &info, NULL, &pipelines->layouts[count]);
}

static VkResult create_module(const Gpu *gpu, const Shader *shader, VkShaderModule *module)
{
    uint32_t *words = calloc(shader->word_count + FLOAT_MODE_WORDS, sizeof *words);
    if (!words)
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    VkShaderModuleCreateInfo code = {
        VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
        .codeSize = shader_with_float_modes(gpu, shader, words) * sizeof *words, .pCode = words};
    VkResult result = gpu->vk.CreateShaderModule(gpu->device, &code, NULL, module);
    free(words);
    return result;
}

static VkResult create_pipeline(Pipelines *pipelines, int32_t number, VkPipelineCache cache)
{
    const Gpu *gpu = pipelines->gpu;
    const Shader *shader = &gpu->plan->shaders[number];
    VkShaderModule module = VK_NULL_HANDLE;
    VkResult result = provide_layouts(pipelines, shader->binding_count);
    if (result == VK_SUCCESS)
        result = create_module(gpu, shader, &module);
    if (result != VK_SUCCESS)
        return result;
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module, .pName = shader->name},
        .layout = pipelines->layouts[shader->binding_count]};
    ThreadState callers = thread_state_clean();
    result = gpu->vk.CreateComputePipelines(gpu->device, cache, 1, &info, NULL,
                                            &pipelines->by_shader[number]);
    thread_state_restore(&callers);
    gpu->vk.DestroyShaderModule(gpu->device, module, NULL);
    return result;
}

static int compile_shaders(Pipelines *pipelines, const char *cache_path)
{
    Gpu *gpu = pipelines->gpu;
    PipelineCache cache = {0};
    int status = cache_path ? cache_load(gpu, &cache, cache_path) : ONNXCC_OK;
    for (int32_t i = 0; !status && i < gpu->plan->shader_count; i++)
        status = gpu_check(gpu, create_pipeline(pipelines, i, cache.handle), "compile a shader");
    if (!status && cache_path)
        status = cache_save(gpu, &cache, cache_path);
    gpu->vk.DestroyPipelineCache(gpu->device, cache.handle, NULL);
    return status;
}

static VkResult allocate_sets(Pipelines *pipelines)
{
    const Gpu *gpu = pipelines->gpu;
    const GpuPlan *plan = gpu->plan;
    if (!plan->launch_count)
        return VK_SUCCESS;
    uint32_t count = (uint32_t)plan->launch_count;
    VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, count * GPU_BINDINGS};
    VkDescriptorPoolCreateInfo pool = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = count, .poolSizeCount = 1, .pPoolSizes = &size};
    VkResult result = gpu->vk.CreateDescriptorPool(gpu->device, &pool, NULL, &pipelines->pool);
    for (uint32_t i = 0; result == VK_SUCCESS && i < count; i++) {
        const Shader *shader = &plan->shaders[plan->launches[i].shader];
        VkDescriptorSetAllocateInfo info = {
            VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, .descriptorPool = pipelines->pool,
            .descriptorSetCount = 1, .pSetLayouts = &pipelines->set_layouts[shader->binding_count]};
        result = gpu->vk.AllocateDescriptorSets(gpu->device, &info, &pipelines->by_launch[i].set);
    }
    return result;
}

int pipelines_create(Pipelines *pipelines, Gpu *gpu, const char *cache_path)
{
    const GpuPlan *plan = gpu->plan;
    pipelines->gpu = gpu;
    pipelines->by_shader = gpu_calloc(gpu, (size_t)plan->shader_count, sizeof(VkPipeline));
    if (pipelines->by_shader)
        pipelines->by_launch =
            gpu_calloc(gpu, (size_t)plan->launch_count, sizeof(struct LaunchSet));
    if (!pipelines->by_launch)
        return ONNXCC_ERROR_MEMORY;
    int status = compile_shaders(pipelines, cache_path);
    return status ? status : gpu_check(gpu, allocate_sets(pipelines), "allocate descriptor sets");
}

void pipelines_destroy(Pipelines *pipelines)
{
    const Gpu *gpu = pipelines->gpu;
    if (!gpu)
        return;
    gpu->vk.DestroyDescriptorPool(gpu->device, pipelines->pool, NULL);
    for (int32_t i = 0; pipelines->by_shader && i < gpu->plan->shader_count; i++)
        gpu->vk.DestroyPipeline(gpu->device, pipelines->by_shader[i], NULL);
    for (int i = 0; i <= GPU_BINDINGS; i++) {
        gpu->vk.DestroyPipelineLayout(gpu->device, pipelines->layouts[i], NULL);
        gpu->vk.DestroyDescriptorSetLayout(gpu->device, pipelines->set_layouts[i], NULL);
    }
    free(pipelines->by_launch);
    free((void *)pipelines->by_shader);
}

/* This spoils the command buffers that bind the set, but those are of an earlier generation. */
static void update_set(const Gpu *gpu, struct LaunchSet *set, const Regions *regions,
                       const int32_t *numbers, uint32_t count)
{
    VkDescriptorBufferInfo buffers[GPU_BINDINGS];
    VkWriteDescriptorSet writes[GPU_BINDINGS];
    for (uint32_t i = 0; i < count; i++) {
        const Region *region = &regions->items[numbers[i]];
        buffers[i] = (VkDescriptorBufferInfo){region->buffer.handle, region->offset, region->range};
        writes[i] = (VkWriteDescriptorSet){VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                           .dstSet = set->set,
                                           .dstBinding = i,
                                           .descriptorCount = 1,
                                           .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                           .pBufferInfo = &buffers[i]};
    }
    gpu->vk.UpdateDescriptorSets(gpu->device, count, writes, 0, NULL);
    set->generation = regions->generation;
}

void pipelines_dispatch(const Pipelines *pipelines, VkCommandBuffer commands,
                        const Regions *regions, uint32_t launch, uint32_t groups,
                        const uint32_t *arguments)
{
    const Gpu *gpu = pipelines->gpu;
    const GpuLaunch *planned = &gpu->plan->launches[launch];
    const Shader *shader = &gpu->plan->shaders[planned->shader];
    struct LaunchSet *set = &pipelines->by_launch[launch];
    if (set->generation != regions->generation)
        update_set(gpu, set, regions, planned->regions, shader->binding_count);

    VkPipelineLayout layout = pipelines->layouts[shader->binding_count];
    VkPipelineBindPoint compute = VK_PIPELINE_BIND_POINT_COMPUTE;
    gpu->vk.CmdBindPipeline(commands, compute, pipelines->by_shader[planned->shader]);
    gpu->vk.CmdBindDescriptorSets(commands, compute, layout, 0, 1, &set->set, 0, NULL);
    gpu->vk.CmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                             shader->parameter_count * (uint32_t)sizeof *arguments, arguments);
    gpu->vk.CmdDispatch(commands, groups, 1, 1);
}
