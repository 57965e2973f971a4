/* Kernels and segments, and their statements. */
#include "codegen/query.h"
#include "codegen/wasm/printer.h"

enum { KERNEL_BEGIN, KERNEL_END, KERNEL_SCRATCH, KERNEL_PARAMETER_COUNT };
enum { FRAME, TENSORS, WEIGHTS, WORKSPACE, SCRATCH, SEGMENT_PARAMETER_COUNT };
enum { WORD_BYTES = 4 };

typedef LIST(Code) Sequence;

static void append(const WasmPrinter *printer, Sequence *sequence, Code code)
{
    LIST_PUSH(printer->module->arena, sequence, code);
}

static Code block_of(const WasmPrinter *printer, Sequence sequence)
{
    return BinaryenBlock(printer->binaryen, NULL, sequence.items, sequence.count,
                         BinaryenTypeAuto());
}

static Code get_i32(const WasmPrinter *printer, int local)
{
    return BinaryenLocalGet(printer->binaryen, local, BinaryenTypeInt32());
}

static Code set_variable(WasmPrinter *printer, const Variable *variable, Code value)
{
    ASSERT(variable->id < printer->locals.count && printer->locals.items);
    printer->locals.items[variable->id] = wasm_type(variable->type);
    return BinaryenLocalSet(printer->binaryen, wasm_local_of(printer, variable), value);
}

static Code add(const WasmPrinter *printer, Code a, Code b)
{
    return BinaryenBinary(printer->binaryen, BinaryenAddInt32(), a, b);
}

static Code less(const WasmPrinter *printer, Code a, Code b)
{
    return BinaryenBinary(printer->binaryen, BinaryenLtSInt32(), a, b);
}

static Code load_word(const WasmPrinter *printer, Code address, int number)
{
    return wasm_load(printer->binaryen, (Location){address, number * WORD_BYTES}, WORD_BYTES, false,
                     BinaryenTypeInt32());
}

/* Launches */

static Code print_region(const WasmPrinter *printer, Binding binding)
{
    const Program *program = printer->module->program;
    switch (binding.region) {
    case REGION_INPUT:
        return load_word(printer, get_i32(printer, TENSORS), binding.number);
    case REGION_OUTPUT:
        return load_word(printer, get_i32(printer, TENSORS),
                         program->inputs.count + binding.number);
    case REGION_STREAM:
        return load_word(printer, get_i32(printer, TENSORS),
                         program->inputs.count + program->outputs.count);
    case REGION_WEIGHTS:
        return add(printer, get_i32(printer, WEIGHTS),
                   wasm_i32(printer, program->weights.items[binding.number].offset));
    case REGION_WORKSPACE:
        return get_i32(printer, WORKSPACE);
    }
    BUG("unknown region");
}

static Code print_binding(WasmPrinter *printer, Binding binding)
{
    return add(printer, print_region(printer, binding), wasm_expression(printer, binding.offset));
}

static Code pass_argument(const WasmPrinter *printer, int number, Code value)
{
    return wasm_store(printer->binaryen, (Location){wasm_i32(printer, 0), number * WORD_BYTES},
                      WORD_BYTES, value, BinaryenTypeInt32());
}

/* A launch that threads could speed up goes through the host. */
static Code print_call(WasmPrinter *printer, const Launch *launch, Code tasks)
{
    WasmModule *module = printer->module;
    if (!launch->work) {
        Code arguments[] = {wasm_i32(printer, 0), tasks, get_i32(printer, SCRATCH)};
        return BinaryenCall(printer->binaryen, launch->kernel->name, arguments, COUNT_OF(arguments),
                            BinaryenTypeInt32());
    }
    module->uses_threads = true;
    int number = query_kernel_number(module->program, launch->kernel);
    Code arguments[] = {wasm_i32(printer, number), tasks, wasm_expression(printer, launch->work)};
    return BinaryenCall(printer->binaryen, "launch", arguments, COUNT_OF(arguments),
                        BinaryenTypeInt32());
}

static Code print_cpu_launch(WasmPrinter *printer, const Launch *launch)
{
    BinaryenModuleRef binaryen = printer->binaryen;
    const Function *kernel = launch->kernel;
    Sequence call = {0};
    for (int i = 0; i < kernel->buffers.count; i++)
        if (!kernel->buffers.items[i]->is_scratch)
            append(printer, &call,
                   pass_argument(printer, i, print_binding(printer, launch->bindings[i])));
    for (int i = 0; i < kernel->parameters.count; i++)
        append(printer, &call,
               pass_argument(printer, kernel->buffers.count + i,
                             wasm_expression(printer, launch->arguments[i])));

    /* The frame's parameter has been copied by now, so its local is reused for the status. */
    const int status = FRAME;
    Code result = print_call(printer, launch, wasm_expression(printer, launch->tasks));
    append(printer, &call,
           BinaryenIf(binaryen, BinaryenLocalTee(binaryen, status, result, BinaryenTypeInt32()),
                      BinaryenReturn(binaryen, get_i32(printer, status)), NULL));
    return block_of(printer, call);
}

static Code print_dispatch(WasmPrinter *printer, const Launch *launch)
{
    Sequence call = {0};
    for (int i = 0; i < launch->kernel->parameters.count; i++)
        append(printer, &call,
               pass_argument(printer, i, wasm_expression(printer, launch->arguments[i])));
    Code arguments[] = {wasm_i32(printer, launch->number), wasm_expression(printer, launch->tasks),
                        wasm_expression(printer, launch->work)};
    append(printer, &call,
           BinaryenCall(printer->binaryen, "dispatch", arguments, COUNT_OF(arguments),
                        BinaryenTypeNone()));
    return block_of(printer, call);
}

/* A kernel without tasks is not called at all, since what precedes its loop may read a buffer. */
static Code print_launch(WasmPrinter *printer, const Launch *launch)
{
    Code call = printer->module->program->target.device ? print_dispatch(printer, launch)
                                                        : print_cpu_launch(printer, launch);
    Code has_tasks = less(printer, wasm_i32(printer, 0), wasm_expression(printer, launch->tasks));
    return BinaryenIf(printer->binaryen, has_tasks, call, NULL);
}

/* Statements */

static void print_block(WasmPrinter *printer, Sequence *sequence, const Block *block);

static Code print_body(WasmPrinter *printer, const Block *block)
{
    Sequence sequence = {0};
    print_block(printer, &sequence, block);
    return block_of(printer, sequence);
}

/* With the test at the bottom, so that a trip takes one branch. */
static void print_for(WasmPrinter *printer, Sequence *sequence, const Statement *loop)
{
    BinaryenModuleRef binaryen = printer->binaryen;
    const char *label = arena_format(printer->module->arena, "loop%d", printer->label_count++);
    int counter = wasm_local_of(printer, loop->variable);
    append(printer, sequence,
           set_variable(printer, loop->variable, wasm_expression(printer, loop->value)));

    Sequence trip = {0};
    print_block(printer, &trip, loop->body);
    Code next = add(printer, get_i32(printer, counter), wasm_i32(printer, loop->step));
    next = BinaryenLocalTee(binaryen, counter, next, BinaryenTypeInt32());
    Code goes_on = less(printer, next, wasm_expression(printer, loop->limit));
    append(printer, &trip, BinaryenBreak(binaryen, label, goes_on, NULL));

    Code starts = less(printer, get_i32(printer, counter), wasm_expression(printer, loop->limit));
    append(
        printer, sequence,
        BinaryenIf(binaryen, starts, BinaryenLoop(binaryen, label, block_of(printer, trip)), NULL));
}

static Code print_if(WasmPrinter *printer, const Statement *statement)
{
    Code condition = wasm_expression(printer, statement->value);
    Code body = print_body(printer, statement->body);
    Code otherwise = statement->otherwise ? print_body(printer, statement->otherwise) : NULL;
    return BinaryenIf(printer->binaryen, condition, body, otherwise);
}

static Code print_fetch(WasmPrinter *printer, Binding source)
{
    if (!printer->module->program->target.device)
        return wasm_load(printer->binaryen, (Location){print_binding(printer, source)},
                         sizeof(int64_t), false, BinaryenTypeInt64());
    Code arguments[] = {wasm_i32(printer, source.region), wasm_i32(printer, source.number),
                        wasm_expression(printer, source.offset)};
    return BinaryenCall(printer->binaryen, "fetch", arguments, COUNT_OF(arguments),
                        BinaryenTypeInt64());
}

static void print_statement(WasmPrinter *printer, Sequence *sequence, const Statement *statement)
{
    Code code = NULL;
    switch (statement->kind) {
    case S_DECLARE:
    case S_ASSIGN:
        code =
            set_variable(printer, statement->variable, wasm_expression(printer, statement->value));
        break;
    case S_STORE:
        code = wasm_print_store(printer, statement->access, statement->value);
        break;
    case S_PREFETCH:
        return;
    case S_FOR:
        print_for(printer, sequence, statement);
        return;
    case S_IF:
        code = print_if(printer, statement);
        break;
    case S_RETURN:
        code = BinaryenReturn(printer->binaryen, wasm_expression(printer, statement->value));
        break;
    case S_LAUNCH:
        code = print_launch(printer, statement->launch);
        break;
    case S_BARRIER:
        BUG("a barrier on a CPU");
    case S_FETCH:
        code = set_variable(printer, statement->variable, print_fetch(printer, statement->source));
        break;
    }
    append(printer, sequence, code);
}

static void print_block(WasmPrinter *printer, Sequence *sequence, const Block *block)
{
    for (int i = 0; i < block->count; i++)
        print_statement(printer, sequence, &block->items[i]);
}

/* Functions */

static WasmPrinter begin_function(WasmModule *module, const Function *function, int parameter_count)
{
    WasmPrinter printer = {module, module->binaryen, parameter_count};
    for (int i = 0; i < function->variable_count; i++)
        wasm_new_local(&printer, BinaryenTypeInt32());
    return printer;
}

static void bind(WasmPrinter *printer, Sequence *sequence, const Variable *variable, Code value)
{
    if (variable)
        append(printer, sequence, set_variable(printer, variable, value));
}

static void end_function(WasmPrinter *printer, Sequence *sequence, const Function *function)
{
    print_block(printer, sequence, &function->body);
    append(printer, sequence, wasm_i32(printer, 0));
    BinaryenType parameters[SEGMENT_PARAMETER_COUNT];
    for (int i = 0; i < printer->parameter_count; i++)
        parameters[i] = BinaryenTypeInt32();
    BinaryenAddFunction(printer->binaryen, function->name,
                        BinaryenTypeCreate(parameters, printer->parameter_count),
                        BinaryenTypeInt32(), printer->locals.items, printer->locals.count,
                        block_of(printer, *sequence));
}

void wasm_print_kernel(WasmModule *module, const Function *kernel)
{
    WasmPrinter state = begin_function(module, kernel, KERNEL_PARAMETER_COUNT), *printer = &state;
    Sequence sequence = {0};
    bind(printer, &sequence, kernel->begin, get_i32(printer, KERNEL_BEGIN));
    bind(printer, &sequence, kernel->end, get_i32(printer, KERNEL_END));
    for (int i = 0; i < kernel->buffers.count; i++) {
        const Buffer *buffer = kernel->buffers.items[i];
        bind(printer, &sequence, buffer->address,
             buffer->is_scratch ? get_i32(printer, KERNEL_SCRATCH)
                                : load_word(printer, wasm_i32(printer, 0), i));
    }
    for (int i = 0; i < kernel->parameters.count; i++)
        bind(printer, &sequence, kernel->parameters.items[i],
             load_word(printer, wasm_i32(printer, 0), kernel->buffers.count + i));
    end_function(printer, &sequence, kernel);
}

void wasm_print_segment(WasmModule *module, const Function *segment)
{
    WasmPrinter printer = begin_function(module, segment, SEGMENT_PARAMETER_COUNT);
    Sequence sequence = {0};
    bind(&printer, &sequence, segment->buffers.items[0]->address, get_i32(&printer, FRAME));
    end_function(&printer, &sequence, segment);
}
