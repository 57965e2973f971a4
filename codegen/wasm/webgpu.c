/* What the loader needs to run a program on WebGPU: Dispatches of runtime/js/plan.d.ts. */
#include "codegen/query.h"
#include "codegen/shader/shader.h"
#include "codegen/wasm/printer.h"
#include "support/escape.h"

#include <inttypes.h>

static const char *boolean(bool value)
{
    return value ? "true" : "false";
}

static void separate(Text *json)
{
    if (json->bytes[json->length - 1] != '[')
        text_put(json, ",");
}

static void print_shader(Text *json, const Function *kernel)
{
    Text code = {json->arena};
    shader_print(&code, kernel, SHADER_WGSL);
    separate(json);
    text_printf(json, "{\"name\":\"%s\",\"code\":%s,\"writes\":[", kernel->name,
                escape_json(json->arena, text_string(&code)));
    for (int i = 0; i < kernel->buffers.count; i++) {
        if (kernel->buffers.items[i]->is_scratch)
            continue;
        separate(json);
        text_put(json, boolean(kernel->buffers.items[i]->is_written));
    }
    text_printf(json, "],\"hasStatus\":%s,\"parameters\":%d}", boolean(shader_has_status(kernel)),
                kernel->parameters.count);
}

static void print_launch(Text *json, const Program *program, const LaunchRecord *launch)
{
    separate(json);
    text_printf(json, "{\"shader\":%d,\"regions\":[", query_kernel_number(program, launch->kernel));
    for (int i = 0; i < launch->kernel->buffers.count; i++) {
        if (launch->kernel->buffers.items[i]->is_scratch)
            continue;
        separate(json);
        text_printf(json, "[%d,%d]", (int)launch->bindings[i].region, launch->bindings[i].number);
    }
    text_put(json, "]}");
}

static void print_weights(Text *json, const Weights *weights)
{
    separate(json);
    text_printf(json, "{\"name\":%s,\"offset\":%" PRId64 ",\"bytes\":%" PRId64 "}",
                escape_json(json->arena, weights->name), weights->offset, weights->byte_count);
}

static bool check_types(const Program *program, Diagnostic *diagnostic)
{
    for (int i = 0; i < program->launches.count; i++) {
        const LaunchRecord *launch = &program->launches.items[i];
        if (shader_uses_f64(launch->kernel))
            return fail(diagnostic, STATUS_REFUSED,
                        "%s computes in f64, which WebGPU lacks; convert the model to f32, or run "
                        "it in WebAssembly",
                        launch->nodes.count ? launch->nodes.items[0] : "the model");
    }
    return true;
}

bool webgpu_print_dispatches(Text *json, const Program *program, Diagnostic *diagnostic)
{
    if (!check_types(program, diagnostic))
        return false;
    text_put(json, "{\"shaders\":[");
    for (int i = 0; i < program->kernels.count; i++)
        print_shader(json, program->kernels.items[i]);
    text_put(json, "],\"launches\":[");
    for (int i = 0; i < program->launches.count; i++)
        print_launch(json, program, &program->launches.items[i]);
    text_put(json, "],\"weights\":[");
    for (int i = 0; i < program->weights.count; i++)
        print_weights(json, &program->weights.items[i]);
    text_put(json, "],\"arenaSlots\":[");
    for (int i = 0; i < program->arenas.count; i++)
        text_printf(json, "%s%d", i ? "," : "", program->arenas.items[i].bytes_slot);
    text_put(json, "]}");
    return true;
}
