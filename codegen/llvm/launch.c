/* Launches: a plain call of the kernel, or a closure of its arguments handed to the pool. */
#include "codegen/llvm/printer.h"
#include "codegen/query.h"
#include "runtime/plan.h"
#include "support/integers.h"

static LLVMValueRef segment_parameter(const Printer *printer, SegmentParameter parameter)
{
    return LLVMGetParam(printer->function, parameter);
}

static LLVMValueRef emit_byte_address(const Module *module, LLVMValueRef base, LLVMValueRef offset)
{
    return emit_element_address(module, element_type(module, TYPE_U8), base, offset);
}

static LLVMValueRef emit_tensor_address(const Printer *printer, int position)
{
    const Module *module = printer->module;
    LLVMValueRef entry =
        emit_element_address(module, module->pointer, segment_parameter(printer, SEGMENT_TENSORS),
                             constant_index(module, position));
    return LLVMBuildLoad2(module->builder, module->pointer, entry, "");
}

static LLVMValueRef emit_region(const Printer *printer, Binding binding)
{
    const Module *module = printer->module;
    const Program *program = module->program;
    switch (binding.region) {
    case REGION_INPUT:
        return emit_tensor_address(printer, binding.number);
    case REGION_OUTPUT:
        return emit_tensor_address(printer, program->inputs.count + binding.number);
    case REGION_STREAM:
        return emit_tensor_address(printer, program->inputs.count + program->outputs.count);
    case REGION_WEIGHTS:
        return emit_byte_address(
            module, segment_parameter(printer, SEGMENT_WEIGHTS),
            constant_index(module, program->weights.items[binding.number].offset));
    case REGION_WORKSPACE:
        return segment_parameter(printer, SEGMENT_WORKSPACE);
    }
    BUG("unknown region");
}

static LLVMValueRef print_binding(Printer *printer, Binding binding)
{
    LLVMValueRef region = emit_region(printer, binding);
    return emit_byte_address(printer->module, region, print_expression(printer, binding.offset));
}

LLVMValueRef print_fetch(Printer *printer, Binding source)
{
    if (printer->module->program->target.device)
        return print_gpu_fetch(printer, source);
    return LLVMBuildLoad2(printer->builder, printer->module->i64, print_binding(printer, source),
                          "");
}

static bool is_scratch(const Function *kernel, int argument)
{
    return argument < kernel->buffers.count && kernel->buffers.items[argument]->is_scratch;
}

/* A closure has a word for each of the kernel's buffers and parameters. */
static LLVMValueRef emit_closure_word(const Module *module, LLVMValueRef closure, int argument)
{
    return emit_element_address(module, module->i64, closure, constant_index(module, argument));
}

/* The kernel as a TaskRange of runtime/pool.h. */
static LLVMValueRef task_range_of(Module *module, const Function *kernel)
{
    LLVMValueRef range = map_get(&module->task_ranges, kernel);
    if (range)
        return range;
    enum { CLOSURE, BEGIN, END, SCRATCH };
    LLVMBasicBlockRef interrupted = LLVMGetInsertBlock(module->builder);
    LLVMTypeRef types[] = {module->pointer, module->i64, module->i64, module->pointer};
    range = begin_internal(module, arena_format(module->arena, "%s.tasks", kernel->name),
                           LLVMFunctionType(module->i32, types, COUNT_OF(types), false));

    LLVMValueRef function = map_get(&module->kernels, kernel);
    int count = kernel_argument_count(kernel);
    LLVMValueRef *arguments = ARENA_ARRAY(module->arena, LLVMValueRef, count);
    for (int i = 0; i < count - 2; i++) {
        if (is_scratch(kernel, i)) {
            arguments[i] = LLVMGetParam(range, SCRATCH);
            continue;
        }
        LLVMValueRef word = emit_closure_word(module, LLVMGetParam(range, CLOSURE), i);
        arguments[i] =
            LLVMBuildLoad2(module->builder, LLVMTypeOf(LLVMGetParam(function, i)), word, "");
    }
    arguments[count - 2] = LLVMGetParam(range, BEGIN);
    arguments[count - 1] = LLVMGetParam(range, END);
    LLVMBuildRet(module->builder, emit_call(module, function, arguments));

    LLVMPositionBuilderAtEnd(module->builder, interrupted);
    map_put(&module->task_ranges, kernel, range);
    return range;
}

/* All the launches of a segment reuse one closure, as large as any kernel needs. */
static LLVMValueRef closure_of(Printer *printer)
{
    const Module *module = printer->module;
    if (printer->closure)
        return printer->closure;
    int64_t words = 0;
    for (int i = 0; i < module->program->kernels.count; i++)
        words = larger(words, kernel_argument_count(module->program->kernels.items[i]));
    printer->closure = emit_local(module, LLVMArrayType2(module->i64, words), "closure");
    return printer->closure;
}

static LLVMValueRef watch_of(const Printer *printer, const Launch *launch)
{
    return launch->writes_states ? LLVMConstNull(printer->module->pointer)
                                 : segment_parameter(printer, SEGMENT_WATCH);
}

static void emit_return_on_failure(const Module *module, LLVMValueRef status)
{
    emit_return_if(module, LLVMBuildIsNotNull(module->builder, status, ""), status);
}

/* Before a kernel that the pool does not see. A loop of those may go on for any time. */
static void emit_watch_check(const Printer *printer, const Launch *launch)
{
    const Module *module = printer->module;
    LLVMTypeRef types[] = {module->pointer, module->i64};
    LLVMValueRef check = runtime_function(
        module, "watch_check", LLVMFunctionType(module->i32, types, COUNT_OF(types), false));
    LLVMValueRef arguments[] = {watch_of(printer, launch), constant_index(module, POOL_MIN_WORK)};
    emit_return_on_failure(module, emit_call(module, check, arguments));
}

static LLVMValueRef emit_pool_launch(Printer *printer, const Launch *launch,
                                     LLVMValueRef *arguments, LLVMValueRef tasks)
{
    Module *module = printer->module;
    LLVMValueRef closure = closure_of(printer);
    for (int i = 0; i < kernel_argument_count(launch->kernel) - 2; i++)
        if (!is_scratch(launch->kernel, i))
            LLVMBuildStore(module->builder, arguments[i], emit_closure_word(module, closure, i));

    LLVMTypeRef pointer = module->pointer;
    LLVMTypeRef types[] = {pointer, pointer, pointer, module->i64, module->i64, pointer, pointer};
    LLVMValueRef pool_launch = runtime_function(
        module, "pool_launch", LLVMFunctionType(module->i32, types, COUNT_OF(types), false));
    LLVMValueRef range = task_range_of(module, launch->kernel);
    LLVMValueRef work = print_expression(printer, launch->work);
    module->uses_threads = true;
    return emit_call(module, pool_launch,
                     (LLVMValueRef[]){segment_parameter(printer, SEGMENT_POOL), range, closure,
                                      tasks, work, segment_parameter(printer, SEGMENT_SCRATCH),
                                      watch_of(printer, launch)});
}

static bool is_below(Expr value, int64_t limit)
{
    return value->op == K_CONSTANT && value->constant.integer < limit;
}

static bool may_be_shared(const Module *module, const Launch *launch)
{
    return module->machine->has_sessions && launch->work &&
           !is_below(launch->work, POOL_MIN_WORK) && !is_below(launch->tasks, 2);
}

static void print_call(Printer *printer, const Launch *launch, LLVMValueRef tasks)
{
    const Module *module = printer->module;
    const Function *kernel = launch->kernel;
    LLVMValueRef *arguments =
        ARENA_ARRAY(module->arena, LLVMValueRef, kernel_argument_count(kernel));
    LLVMValueRef *next = arguments;
    for (int i = 0; i < kernel->buffers.count; i++)
        *next++ = is_scratch(kernel, i) ? segment_parameter(printer, SEGMENT_SCRATCH)
                                        : print_binding(printer, launch->bindings[i]);
    for (int i = 0; i < kernel->parameters.count; i++)
        *next++ = print_expression(printer, launch->arguments[i]);
    next[0] = constant_index(module, 0);
    next[1] = tasks;

    if (may_be_shared(module, launch)) {
        emit_return_on_failure(module, emit_pool_launch(printer, launch, arguments, tasks));
        return;
    }
    if (module->machine->has_sessions && !launch->writes_states)
        emit_watch_check(printer, launch);
    LLVMValueRef status = emit_call(module, map_get(&module->kernels, kernel), arguments);
    if (query_may_fail(kernel))
        emit_return_on_failure(module, status);
}

static void print_timed_call(Printer *printer, const Launch *launch, LLVMValueRef tasks)
{
    const Module *module = printer->module;
    LLVMTypeRef types[] = {module->pointer, module->i64};
    LLVMTypeRef begin = LLVMFunctionType(module->i64, NULL, 0, false);
    LLVMTypeRef end = LLVMFunctionType(LLVMVoidTypeInContext(module->context), types, 2, false);
    LLVMValueRef start = emit_call(module, runtime_function(module, "profile_begin", begin), NULL);
    print_call(printer, launch, tasks);
    LLVMValueRef time = emit_byte_address(
        module, module->profile, constant_index(module, launch->number * sizeof(LaunchTime)));
    emit_call(module, runtime_function(module, "profile_end", end), (LLVMValueRef[]){time, start});
}

/* A kernel without tasks is not called at all, since what precedes its loop may read a buffer. */
void print_launch(Printer *printer, const Launch *launch)
{
    const Module *module = printer->module;
    if (module->program->target.device) {
        print_gpu_launch(printer, launch);
        return;
    }
    LLVMValueRef tasks = print_expression(printer, launch->tasks);
    LLVMValueRef has_tasks =
        LLVMBuildICmp(module->builder, LLVMIntSGT, tasks, constant_index(module, 0), "");
    LLVMBasicBlockRef call = add_block(module, launch->kernel->name);
    LLVMBasicBlockRef after = add_block(module, "after");
    LLVMBuildCondBr(module->builder, has_tasks, call, after);
    LLVMPositionBuilderAtEnd(module->builder, call);
    (module->profile ? print_timed_call : print_call)(printer, launch, tasks);
    LLVMBuildBr(module->builder, after);
    LLVMPositionBuilderAtEnd(module->builder, after);
}
