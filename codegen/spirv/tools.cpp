#include "codegen/spirv/tools.h"

#include <spirv-tools/linker.hpp>
#include <spirv-tools/optimizer.hpp>

static spvtools::MessageConsumer messages_to(ToolOutput output)
{
    return [output](spv_message_level_t, const char *, const spv_position_t &, const char *text) {
        output.take_message(output.context, text);
    };
}

/*
 * Kernel IR has been simplified already, and every driver inlines and optimizes again. What remains
 * is to turn glslang's variables into values, which halves the module.
 */
bool tools_optimize(const uint32_t *words, size_t count, ToolOutput output)
{
    spvtools::Optimizer optimizer(SPV_ENV_VULKAN_1_1);
    optimizer.SetMessageConsumer(messages_to(output));
    optimizer.RegisterPass(spvtools::CreateStripDebugInfoPass())
        .RegisterPass(spvtools::CreateLocalAccessChainConvertPass())
        .RegisterPass(spvtools::CreateSSARewritePass())
        .RegisterPass(spvtools::CreateAggressiveDCEPass(/* preserve_interface */ true));
    spvtools::OptimizerOptions options;
    options.set_run_validator(false);
    options.set_preserve_bindings(true);
    std::vector<uint32_t> optimized;
    if (!optimizer.Run(words, count, &optimized, options))
        return false;
    output.take_module(output.context, optimized.data(), optimized.size());
    return true;
}

bool tools_link(const uint32_t *const *words, const size_t *counts, size_t modules,
                ToolOutput output)
{
    spvtools::Context context(SPV_ENV_VULKAN_1_1);
    context.SetMessageConsumer(messages_to(output));
    std::vector<uint32_t> linked;
    if (spvtools::Link(context, words, counts, modules, &linked) != SPV_SUCCESS)
        return false;
    output.take_module(output.context, linked.data(), linked.size());
    return true;
}
