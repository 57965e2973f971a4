#include "codegen/spirv/plan.h"

#include "codegen/query.h"
#include "codegen/shader/shader.h"
#include "codegen/spirv/spirv.h"
#include "codegen/spirv/unroll.h"
#include "codegen/weight_file.h"
#include "ir/boundary_json.h"
#include "support/file.h"
#include "support/integers.h"
#include "support/json.h"

#include <float.h>

/* A plan gets a later version only if an engine that ignores unknown fields would misrun it. */
enum { FIRST_VERSION = 1, VERSION_WITH_STREAM = 2 };

typedef struct Plan {
    Arena *arena;
    const Program *program;
    /* The buffers are in the order of their regions, and the status, if any, follows them. */
    int first_buffers[REGION_STREAM + 1], status_buffer;
    /* The program, with the defaults of its inputs as further weights. To an engine that knows
     * nothing of defaults they are just that. */
    Program stored;
} Plan;

static int64_t buffer_bytes(int64_t bytes)
{
    return round_up(larger(bytes, 1), GPU_BUFFER_UNIT);
}

static int64_t weight_file_bytes(const Program *program)
{
    int64_t size = 0;
    for (int i = 0; i < program->weights.count; i++) {
        const Weights *weights = &program->weights.items[i];
        size = larger(size, weights->offset + buffer_bytes(weights->byte_count));
    }
    return size;
}

static Program with_defaults_as_weights(const Program *program, Arena *arena)
{
    Program stored = *program;
    stored.weights.capacity = stored.weights.count;
    for (int i = program_required_count(program); i < program->inputs.count; i++) {
        const ProgramTensor *input = &program->inputs.items[i];
        Weights weights = {input->type, input->form.default_elements, input->max_bytes,
                           round_up(weight_file_bytes(&stored), program->target.alignment)};
        LIST_PUSH(arena, &stored.weights, weights);
    }
    return stored;
}

static bool any_kernel(const Program *program, bool (*test)(const Function *))
{
    for (int i = 0; i < program->kernels.count; i++)
        if (test(program->kernels.items[i]))
            return true;
    return false;
}

/* Returns the buffer's description, to which the caller may add. */
static json_t *add_buffer(json_t *buffers, const char *kind, int64_t bytes)
{
    json_t *buffer = json_push(buffers, json_object());
    json_put(buffer, "kind", json_string(kind));
    json_put(buffer, "bytes", json_integer(buffer_bytes(bytes)));
    return buffer;
}

static void add_weights(json_t *buffers, const Weights *weights)
{
    json_t *buffer = add_buffer(buffers, "weights", weights->byte_count);
    json_put(buffer, "offset", json_integer(weights->offset));
}

/* Also numbers the buffers, for the lists that refer to them. */
static json_t *describe_buffers(Plan *plan)
{
    const Program *program = plan->program;
    json_t *buffers = json_array();
    for (int i = 0; i < program_required_count(program); i++)
        add_buffer(buffers, "input", program->inputs.items[i].max_bytes);
    for (int i = program->weights.count; i < plan->stored.weights.count; i++)
        add_weights(buffers, &plan->stored.weights.items[i]);
    plan->first_buffers[REGION_OUTPUT] = (int)json_array_size(buffers);
    for (int i = 0; i < program->outputs.count; i++)
        add_buffer(buffers, "output", program->outputs.items[i].max_bytes);
    plan->first_buffers[REGION_WEIGHTS] = (int)json_array_size(buffers);
    for (int i = 0; i < program->weights.count; i++)
        add_weights(buffers, &program->weights.items[i]);
    plan->first_buffers[REGION_WORKSPACE] = (int)json_array_size(buffers);
    for (int i = 0; i < program->arenas.count; i++)
        add_buffer(buffers, "workspace", program->arenas.items[i].max_bytes);
    plan->first_buffers[REGION_STREAM] = (int)json_array_size(buffers);
    if (program->draws)
        add_buffer(buffers, "stream", STREAM_WORDS * sizeof(uint64_t));
    plan->status_buffer = (int)json_array_size(buffers);
    if (any_kernel(program, shader_has_status))
        add_buffer(buffers, "status", sizeof(uint32_t));
    return buffers;
}

static json_t *describe_tensor(const Plan *plan, const ProgramTensor *tensor, int buffer)
{
    json_t *row = json_object(), *shape = json_array();
    for (int axis = 0; axis < tensor->rank; axis++)
        json_push(shape, json_integer(tensor->axes[axis].range.max));
    json_put(row, "name", json_text(plan->arena, tensor->name));
    json_put(row, "type", json_string(type_name(tensor->type)));
    json_put(row, "shape", shape);
    json_put(row, "bytes", json_integer(tensor->max_bytes));
    json_put(row, "buffer", json_integer(buffer));
    put_port_form(row, plan->arena, tensor->form, plan->program->boundary);
    if (tensor->image)
        json_put(row, "image", json_string(pixel_format_name(tensor->image)));
    if (tensor->quantization.scale) {
        json_put(row, "scale", json_rounded(tensor->quantization.scale, FLT_DECIMAL_DIG));
        json_put(row, "zero_point", json_integer(tensor->quantization.zero));
    }
    return row;
}

static json_t *describe_tensors(const Plan *plan, const ProgramTensor *tensors, int count,
                                int first_buffer)
{
    json_t *rows = json_array();
    for (int i = 0; i < count; i++)
        json_push(rows, describe_tensor(plan, &tensors[i], first_buffer + i));
    return rows;
}

static json_t *describe_kernel(const Function *kernel)
{
    json_t *row = json_object(), *bindings = json_array();
    for (int i = 0; i < kernel->buffers.count; i++) {
        const Buffer *buffer = kernel->buffers.items[i];
        if (!buffer->is_scratch)
            json_push(bindings, json_string(buffer->is_written ? "read_write" : "read"));
    }
    if (shader_has_status(kernel))
        json_push(bindings, json_string("read_write"));
    json_put(row, "entry", json_string(kernel->name));
    json_put(row, "threads", json_integer(kernel->threads));
    json_put(row, "bindings", bindings);
    json_put(row, "push_constant_bytes",
             json_integer((int64_t)kernel->parameters.count * type_bytes(TYPE_I32)));
    return row;
}

static json_t *describe_launch(const Plan *plan, const LaunchRecord *launch)
{
    const Function *kernel = launch->kernel;
    json_t *row = json_object(), *buffers = json_array();
    for (int i = 0; i < kernel->buffers.count; i++) {
        Binding binding = launch->bindings[i];
        if (!kernel->buffers.items[i]->is_scratch)
            json_push(buffers, json_integer(plan->first_buffers[binding.region] + binding.number));
    }
    if (shader_has_status(kernel))
        json_push(buffers, json_integer(plan->status_buffer));
    json_put(row, "kernel", json_integer(query_kernel_number(plan->program, kernel)));
    json_put(row, "buffers", buffers);
    json_put(row, "nodes", json_texts(plan->arena, launch->nodes.items, launch->nodes.count));
    return row;
}

static json_t *describe_dispatch(const Program *program, Dispatch dispatch)
{
    const Function *kernel = program->launches.items[dispatch.launch].kernel;
    json_t *row = json_object(), *groups = json_array(), *constants = json_array();
    json_push(groups, json_integer(dispatch.groups));
    json_push(groups, json_integer(1));
    json_push(groups, json_integer(1));
    for (int i = 0; i < kernel->parameters.count; i++)
        json_push(constants, json_integer(dispatch.arguments[i]));
    json_put(row, "launch", json_integer(dispatch.launch));
    json_put(row, "groups", groups);
    json_put(row, "push_constants", constants);
    return row;
}

/* How many dispatches each has. */
static json_t *describe_submissions(Dispatches dispatches)
{
    json_t *counts = json_array();
    for (int first = 0, end = 0; first < dispatches.count; first = end) {
        int64_t room = GPU_SUBMISSION_WORK - dispatches.items[end++].work;
        while (end < dispatches.count && dispatches.items[end].work <= room)
            room -= dispatches.items[end++].work;
        json_push(counts, json_integer(end - first));
    }
    return counts;
}

/* Errors about shapes are left out, since only the entry checks those. */
static json_t *describe_errors(const Plan *plan)
{
    json_t *rows = json_array();
    for (int i = 0; i < plan->program->errors.count; i++) {
        const ProgramError *error = &plan->program->errors.items[i];
        if (error->kind == ERROR_SHAPE)
            continue;
        json_t *row = json_push(rows, json_object());
        json_put(row, "status", json_integer(~(uint32_t)(i + 1)));
        json_put(row, "message", json_text(plan->arena, error->message));
    }
    return rows;
}

static json_t *describe_file(const Plan *plan, const char *path, int64_t bytes)
{
    json_t *file = json_object();
    json_put(file, "file", json_text(plan->arena, path_name(path)));
    json_put(file, "bytes", json_integer(bytes));
    return file;
}

/* The document of docs/spirv.md. */
static json_t *describe_plan(Plan *plan, PlanFiles files, int64_t module_bytes,
                             Dispatches dispatches)
{
    const Program *program = plan->program;
    json_t *features = json_array(), *extensions = json_array();
    if (any_kernel(program, shader_uses_f64))
        json_push(features, json_string("shaderFloat64"));
    if (program->target.is_exact)
        json_push(extensions, json_string("VK_KHR_shader_float_controls"));

    json_t *root = json_object();
    json_put(root, "format", json_string("onnxcc-plan"));
    json_put(root, "version", json_integer(program->draws ? VERSION_WITH_STREAM : FIRST_VERSION));
    json_put(root, "module", describe_file(plan, files.module, module_bytes));
    json_put(root, "weights", describe_file(plan, files.weights, weight_file_bytes(&plan->stored)));
    json_put(root, "features", features);
    json_put(root, "extensions", extensions);
    json_put(root, "buffers", describe_buffers(plan));
    int required = program_required_count(program);
    json_put(root, "inputs", describe_tensors(plan, program->inputs.items, required, 0));
    if (required < program->inputs.count)
        json_put(root, "overridable_inputs",
                 describe_tensors(plan, program->inputs.items + required,
                                  program->inputs.count - required, required));
    json_put(root, "outputs",
             describe_tensors(plan, program->outputs.items, program->outputs.count,
                              plan->first_buffers[REGION_OUTPUT]));
    if (program_has_strings(program))
        json_put(root, "strings", string_table_json(plan->arena, program->boundary->strings));

    json_t *kernels = json_put(root, "kernels", json_array());
    for (int i = 0; i < program->kernels.count; i++)
        json_push(kernels, describe_kernel(program->kernels.items[i]));
    json_t *launches = json_put(root, "launches", json_array());
    for (int i = 0; i < program->launches.count; i++)
        json_push(launches, describe_launch(plan, &program->launches.items[i]));
    json_t *sequence = json_put(root, "dispatches", json_array());
    for (int i = 0; i < dispatches.count; i++)
        json_push(sequence, describe_dispatch(program, dispatches.items[i]));
    json_put(root, "submissions", describe_submissions(dispatches));
    json_put(root, "errors", describe_errors(plan));
    return root;
}

bool plan_write(PlanFiles files, const Program *program, Arena *arena, Diagnostic *diagnostic)
{
    Dispatches dispatches = {0};
    SpirvModule linked, *modules = ARENA_ARRAY(arena, SpirvModule, program->kernels.count);
    if (!unroll_dispatches(&dispatches, program, arena, diagnostic) ||
        !spirv_compile(modules, program, arena, diagnostic) ||
        !spirv_link(&linked, modules, program->kernels.count, arena, diagnostic))
        return false;
    size_t module_bytes = linked.count * sizeof *linked.words;

    Plan plan = {arena, program, .stored = with_defaults_as_weights(program, arena)};
    Text text = {.arena = arena};
    json_print(&text, describe_plan(&plan, files, (int64_t)module_bytes, dispatches));

    return file_write(files.module, linked.words, module_bytes, diagnostic) &&
           file_write(files.plan, text.bytes, text.length, diagnostic) &&
           weight_file_write(files.weights, &plan.stored, weight_file_bytes(&plan.stored),
                             diagnostic);
}
