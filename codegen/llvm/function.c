/* Kernels and segments, and their statements. Mutable variables are left for LLVM to promote. */
#include "codegen/llvm/printer.h"

#include <string.h>

enum { UNKNOWN_TRIPS = 64, MAX_ODDS = 256 };

static void print_block(Printer *printer, const Block *block);

static void set_name(LLVMValueRef value, const char *name)
{
    LLVMSetValueName2(value, name, strlen(name));
}

static void declare(Printer *printer, const Variable *variable, LLVMValueRef value)
{
    if (is_in_memory(printer, variable)) {
        LLVMValueRef local = emit_local(printer->module, LLVMTypeOf(value), variable->hint);
        LLVMBuildStore(printer->builder, value, local);
        value = local;
    } else if (LLVMIsAInstruction(value)) {
        set_name(value, variable->hint);
    }
    printer->variables[variable->id] = value;
}

/* Blocks are laid out in the order in which they are entered. */
static void enter(const Printer *printer, LLVMBasicBlockRef block)
{
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(printer->builder));
    LLVMPositionBuilderAtEnd(printer->builder, block);
}

/* A guess at a loop's limit, good only for telling short loops from long ones. */
static int64_t likely_limit(const Printer *printer, Expr limit)
{
    if (limit->op == K_CONSTANT)
        return limit->constant.integer;
    if (limit->op == K_VARIABLE && printer->definitions[limit->variable->id])
        return likely_limit(printer, printer->definitions[limit->variable->id]);
    if (limit->op != K_MIN && limit->op != K_MAX)
        return UNKNOWN_TRIPS;
    int64_t a = likely_limit(printer, limit->operands[0]);
    int64_t b = likely_limit(printer, limit->operands[1]);
    return (limit->op == K_MIN) == (a < b) ? a : b;
}

/* Adds branch weights. Without them LLVM takes all loops to be equally long, and so the deepest to
 * be the hottest. It would spill a GEMM's accumulators to keep the constants of its epilogue's
 * loops. */
static void emit_loop_branch(const Printer *printer, LLVMValueRef counter, LLVMValueRef limit,
                             LLVMBasicBlockRef body, LLVMBasicBlockRef after, int64_t odds)
{
    const Module *module = printer->module;
    LLVMValueRef is_inside = LLVMBuildICmp(printer->builder, LLVMIntSLT, counter, limit, "");
    LLVMValueRef branch = LLVMBuildCondBr(printer->builder, is_inside, body, after);
    odds = odds < 1 ? 1 : odds < MAX_ODDS ? odds : MAX_ODDS;
    LLVMValueRef weights[] = {
        LLVMMDStringInContext(module->context, "branch_weights", strlen("branch_weights")),
        constant_i32(module, odds), constant_i32(module, 1)};
    LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(module->context, "prof", strlen("prof")),
                    LLVMMDNodeInContext(module->context, weights, COUNT_OF(weights)));
}

/* With the test at the bottom, which is the form that LLVM's loop passes want. */
static void print_for(Printer *printer, const Statement *loop)
{
    const Module *module = printer->module;
    LLVMBuilderRef builder = printer->builder;
    LLVMValueRef first = print_expression(printer, loop->value);
    LLVMValueRef limit = print_expression(printer, loop->limit);
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder);
    LLVMBasicBlockRef body = add_block(module, "loop"), after = add_block(module, "after");
    emit_loop_branch(printer, first, limit, body, after, UNKNOWN_TRIPS);

    enter(printer, body);
    LLVMValueRef counter = LLVMBuildPhi(builder, LLVMTypeOf(first), "");
    LLVMAddIncoming(counter, &first, &before, 1);
    declare(printer, loop->variable, counter);
    print_block(printer, loop->body);

    LLVMValueRef step = LLVMConstInt(LLVMTypeOf(first), loop->step, true);
    LLVMValueRef next = LLVMBuildNSWAdd(builder, counter, step, "");
    LLVMBasicBlockRef last = LLVMGetInsertBlock(builder);
    LLVMAddIncoming(counter, &next, &last, 1);
    int64_t trips = likely_limit(printer, loop->limit) / loop->step;
    emit_loop_branch(printer, next, limit, body, after, trips - 1);
    enter(printer, after);
}

static void print_if(Printer *printer, const Statement *statement)
{
    const Module *module = printer->module;
    LLVMValueRef condition = print_expression(printer, statement->value);
    LLVMBasicBlockRef then = add_block(module, "then"), after = add_block(module, "after");
    LLVMBasicBlockRef otherwise = statement->otherwise ? add_block(module, "else") : after;
    LLVMBuildCondBr(printer->builder, condition, then, otherwise);

    enter(printer, then);
    print_block(printer, statement->body);
    LLVMBuildBr(printer->builder, after);
    if (statement->otherwise) {
        enter(printer, otherwise);
        print_block(printer, statement->otherwise);
        LLVMBuildBr(printer->builder, after);
    }
    enter(printer, after);
}

static void print_statement(Printer *printer, const Statement *statement)
{
    const Module *module = printer->module;
    switch (statement->kind) {
    case S_DECLARE:
        declare(printer, statement->variable, print_expression(printer, statement->value));
        if (statement->variable->kind == VARIABLE_LET)
            printer->definitions[statement->variable->id] = statement->value;
        break;
    case S_ASSIGN:
        LLVMBuildStore(printer->builder, print_expression(printer, statement->value),
                       printer->variables[statement->variable->id]);
        break;
    case S_STORE:
        print_store(printer, statement->access, statement->value);
        break;
    case S_PREFETCH:
        print_prefetch(printer, statement->access);
        break;
    case S_FOR:
        print_for(printer, statement);
        break;
    case S_IF:
        print_if(printer, statement);
        break;
    case S_RETURN:
        LLVMBuildRet(printer->builder, print_expression(printer, statement->value));
        enter(printer, add_block(module, "unreachable"));
        break;
    case S_LAUNCH:
        print_launch(printer, statement->launch);
        break;
    case S_BARRIER:
        BUG("a barrier on a CPU");
    case S_FETCH:
        declare(printer, statement->variable, print_fetch(printer, statement->source));
        break;
    }
}

static void print_block(Printer *printer, const Block *block)
{
    for (int i = 0; i < block->count; i++)
        print_statement(printer, &block->items[i]);
}

/* The function's buffers are the first of its LLVM parameters. */
static Printer begin_function(Module *module, const Function *function, LLVMTypeRef *types,
                              int type_count)
{
    Printer printer = {
        .module = module,
        .builder = module->builder,
        .buffers = ARENA_ARRAY(module->arena, LLVMValueRef, function->buffers.count),
        .variables = ARENA_ARRAY(module->arena, LLVMValueRef, function->variable_count),
        .definitions = ARENA_ARRAY(module->arena, Expr, function->variable_count),
    };
    printer.function = begin_internal(module, function->name,
                                      LLVMFunctionType(module->i32, types, type_count, false));
    for (int i = 0; i < function->buffers.count; i++) {
        printer.buffers[i] = LLVMGetParam(printer.function, i);
        set_name(printer.buffers[i], function->buffers.items[i]->hint);
        add_attribute(module, printer.function, i + 1, "noalias");
    }
    return printer;
}

static void print_body(Printer *printer, const Function *function)
{
    print_block(printer, &function->body);
    LLVMBuildRet(printer->builder, constant_i32(printer->module, 0));
}

static void bind_parameter(Printer *printer, const Variable *variable, int position)
{
    if (!variable)
        return;
    printer->variables[variable->id] = LLVMGetParam(printer->function, position);
    set_name(printer->variables[variable->id], variable->hint);
}

int kernel_argument_count(const Function *kernel)
{
    return kernel->buffers.count + kernel->parameters.count + 2;
}

void print_kernel(Module *module, const Function *kernel)
{
    int count = kernel_argument_count(kernel);
    LLVMTypeRef *types = ARENA_ARRAY(module->arena, LLVMTypeRef, count);
    for (int i = 0; i < count; i++)
        types[i] = i < kernel->buffers.count ? module->pointer : module->index;

    Printer printer = begin_function(module, kernel, types, count);
    for (int i = 0; i < kernel->parameters.count; i++)
        bind_parameter(&printer, kernel->parameters.items[i], kernel->buffers.count + i);
    bind_parameter(&printer, kernel->begin, count - 2);
    bind_parameter(&printer, kernel->end, count - 1);
    print_body(&printer, kernel);
    map_put(&module->kernels, kernel, printer.function);
}

LLVMValueRef print_segment(Module *module, const Function *segment)
{
    static const char *const names[SEGMENT_PARAMETER_COUNT] = {
        "frame", "tensors", "weights", "workspace", "scratch", "pool", "watch"};
    LLVMTypeRef types[SEGMENT_PARAMETER_COUNT];
    for (int i = 0; i < SEGMENT_PARAMETER_COUNT; i++)
        types[i] = module->pointer;

    Printer printer = begin_function(module, segment, types, SEGMENT_PARAMETER_COUNT);
    printer.is_segment = true;
    for (int i = 0; i < SEGMENT_PARAMETER_COUNT; i++)
        set_name(LLVMGetParam(printer.function, i), names[i]);
    /* A segment can be very long, and takes next to none of a run's time. */
    add_attribute(module, printer.function, LLVMAttributeFunctionIndex, "noinline");
    add_attribute(module, printer.function, LLVMAttributeFunctionIndex, "optnone");
    print_body(&printer, segment);
    return printer.function;
}
