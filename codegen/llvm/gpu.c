/* A model for a GPU: its segments call the runtime, which finds the rest in a GpuPlan. */
#include "codegen/llvm/printer.h"
#include "codegen/query.h"
#include "codegen/shader/shader.h"
#include "runtime/plan.h"
#include "support/integers.h"

static int first_weights_region(const Program *program)
{
    return program->inputs.count + program->outputs.count + program->arenas.count;
}

static int status_region(const Program *program)
{
    return first_weights_region(program) + program->weights.count;
}

static int region_number(const Program *program, Binding binding)
{
    switch (binding.region) {
    case REGION_INPUT:
        return binding.number;
    case REGION_OUTPUT:
        return program->inputs.count + binding.number;
    case REGION_WORKSPACE:
        return program->inputs.count + program->outputs.count + binding.number;
    case REGION_WEIGHTS:
        return first_weights_region(program) + binding.number;
    case REGION_STREAM:
        return status_region(program) + 1;
    }
    BUG("unknown region");
}

/* All the launches of a segment reuse one array of arguments, as large as any kernel needs. */
static LLVMValueRef arguments_of(Printer *printer)
{
    const Module *module = printer->module;
    if (printer->closure)
        return printer->closure;
    int64_t most = 1;
    for (int i = 0; i < module->program->kernels.count; i++)
        most = larger(most, module->program->kernels.items[i]->parameters.count);
    printer->closure = emit_local(module, LLVMArrayType2(module->i32, most), "arguments");
    return printer->closure;
}

void print_gpu_launch(Printer *printer, const Launch *launch)
{
    const Module *module = printer->module;
    LLVMValueRef arguments = arguments_of(printer);
    for (int i = 0; i < launch->kernel->parameters.count; i++) {
        LLVMValueRef value = print_expression(printer, launch->arguments[i]);
        value = LLVMBuildTruncOrBitCast(module->builder, value, module->i32, "");
        LLVMBuildStore(
            module->builder, value,
            emit_element_address(module, module->i32, arguments, constant_index(module, i)));
    }
    LLVMTypeRef types[] = {module->pointer, module->i32, module->i64,
                           module->i64,     module->i32, module->pointer};
    LLVMTypeRef type =
        LLVMFunctionType(LLVMVoidTypeInContext(module->context), types, COUNT_OF(types), false);
    LLVMValueRef groups = print_expression(printer, launch->tasks);
    LLVMValueRef work = print_expression(printer, launch->work);
    emit_call(module, runtime_function(module, "gpu_launch", type),
              (LLVMValueRef[]){LLVMGetParam(printer->function, SEGMENT_WORKSPACE),
                               constant_i32(module, launch->number), groups, work,
                               constant_i32(module, launch->writes_states), arguments});
}

LLVMValueRef print_gpu_fetch(Printer *printer, Binding source)
{
    const Module *module = printer->module;
    LLVMTypeRef types[] = {module->pointer, module->i32, module->i64};
    LLVMTypeRef type = LLVMFunctionType(module->i64, types, COUNT_OF(types), false);
    LLVMValueRef offset = print_expression(printer, source.offset);
    return emit_call(module, runtime_function(module, "gpu_fetch", type),
                     (LLVMValueRef[]){LLVMGetParam(printer->function, SEGMENT_WORKSPACE),
                                      constant_i32(module, region_number(module->program, source)),
                                      offset});
}

static int binding_count(const Function *kernel)
{
    int count = shader_has_status(kernel);
    for (int i = 0; i < kernel->buffers.count; i++)
        count += !kernel->buffers.items[i]->is_scratch;
    ASSERT(count <= GPU_BINDINGS);
    return count;
}

/* The words are copied as they are: both architectures with a runtime are little-endian. */
static LLVMValueRef print_shader(const Module *module, const Function *kernel, SpirvModule code)
{
    LLVMValueRef words =
        constant_global(module, LLVMConstStringInContext2(module->context, (const char *)code.words,
                                                          code.count * sizeof *code.words, true));
    LLVMSetAlignment(words, sizeof *code.words);
    LLVMValueRef fields[] = {
        words,
        constant_string(module, kernel->name),
        constant_i32(module, (int64_t)code.count),
        constant_i32(module, binding_count(kernel)),
        constant_i32(module, kernel->parameters.count),
        constant_i32(module, kernel->threads),
    };
    return constant_struct(module, sizeof(Shader), fields, COUNT_OF(fields));
}

static LLVMValueRef print_launch_row(const Module *module, const LaunchRecord *launch)
{
    const Program *program = module->program;
    LLVMValueRef regions[GPU_BINDINGS];
    int count = 0;
    for (int i = 0; i < launch->kernel->buffers.count; i++)
        if (!launch->kernel->buffers.items[i]->is_scratch)
            regions[count++] = constant_i32(module, region_number(program, launch->bindings[i]));
    while (count < GPU_BINDINGS)
        regions[count++] = constant_i32(module, status_region(program));
    LLVMValueRef fields[] = {constant_i32(module, query_kernel_number(program, launch->kernel)),
                             LLVMConstArray2(module->i32, regions, count)};
    return constant_struct(module, sizeof(GpuLaunch), fields, COUNT_OF(fields));
}

static LLVMValueRef print_launch_rows(const Module *module)
{
    const Program *program = module->program;
    LLVMValueRef *rows = ARENA_ARRAY(module->arena, LLVMValueRef, program->launches.count);
    for (int i = 0; i < program->launches.count; i++)
        rows[i] = print_launch_row(module, &program->launches.items[i]);
    return constant_array(module, rows, program->launches.count);
}

static LLVMValueRef print_spans(const Module *module)
{
    const Program *program = module->program;
    LLVMValueRef *spans = ARENA_ARRAY(module->arena, LLVMValueRef, program->weights.count);
    for (int i = 0; i < program->weights.count; i++) {
        LLVMValueRef fields[] = {constant_index(module, program->weights.items[i].offset),
                                 constant_index(module, program->weights.items[i].byte_count)};
        spans[i] = constant_struct(module, sizeof(Span), fields, COUNT_OF(fields));
    }
    return constant_array(module, spans, program->weights.count);
}

static LLVMValueRef print_arena_slots(const Module *module)
{
    const Program *program = module->program;
    LLVMValueRef *slots = ARENA_ARRAY(module->arena, LLVMValueRef, program->arenas.count);
    for (int i = 0; i < program->arenas.count; i++)
        slots[i] = constant_i32(module, program->arenas.items[i].bytes_slot);
    return constant_array(module, slots, program->arenas.count);
}

LLVMValueRef print_gpu_plan(const Module *module)
{
    const Program *program = module->program;
    LLVMValueRef *shaders = ARENA_ARRAY(module->arena, LLVMValueRef, program->kernels.count);
    bool uses_f64 = false;
    for (int i = 0; i < program->kernels.count; i++) {
        shaders[i] = print_shader(module, program->kernels.items[i], module->shaders[i]);
        uses_f64 |= shader_uses_f64(program->kernels.items[i]);
    }
    /* One statement for each global, since the order in which they are made reaches the output. */
    LLVMValueRef fields[11];
    fields[0] = constant_array(module, shaders, program->kernels.count);
    fields[1] = print_launch_rows(module);
    fields[2] = print_spans(module);
    fields[3] = print_arena_slots(module);
    fields[4] = constant_i32(module, program->kernels.count);
    fields[5] = constant_i32(module, program->launches.count);
    fields[6] = constant_i32(module, program->weights.count);
    fields[7] = constant_i32(module, program->arenas.count);
    fields[8] = constant_i32(module, (program->segments.count + 1) / 2);
    fields[9] = constant_i32(module, uses_f64);
    fields[10] = constant_i32(module, program->target.is_exact);
    return constant_global(module,
                           constant_struct(module, sizeof(GpuPlan), fields, COUNT_OF(fields)));
}
