/* PREFIX_run: the host of ir/kernel/program.h, for one thread and the caller's memory. */
#include "codegen/header.h"
#include "codegen/llvm/printer.h"
#include "runtime/cpu.h"

typedef struct Entry {
    const Module *module;
    const Program *program;
    LLVMValueRef
        shapes; /* The dimensions of all the tensors in a row, then the open ranks, as int64_t */
    LLVMValueRef arguments[SEGMENT_PARAMETER_COUNT];
} Entry;

static LLVMValueRef emit_missing_features(const Module *module)
{
    FeatureSet features = machine_needs(module->machine, module->program);
    if (!features || !module->machine->has_sessions)
        return constant_i32(module, 0);
    LLVMTypeRef i32 = module->i32;
    LLVMValueRef check =
        runtime_function(module, "cpu_missing_features", LLVMFunctionType(i32, &i32, 1, false));
    return emit_call(module, check, (LLVMValueRef[]){constant_i32(module, features)});
}

LLVMBasicBlockRef emit_cpu_check(const Module *module)
{
    LLVMValueRef fits = LLVMBuildIsNull(module->builder, emit_missing_features(module), "");
    LLVMBasicBlockRef here = add_block(module, "fits"), otherwise = add_block(module, "lacks");
    LLVMBuildCondBr(module->builder, fits, here, otherwise);
    LLVMPositionBuilderAtEnd(module->builder, here);
    return otherwise;
}

static LLVMValueRef emit_slot(const Entry *entry, int slot)
{
    const Module *module = entry->module;
    return emit_element_address(module, module->index, entry->arguments[SEGMENT_FRAME],
                                constant_index(module, slot));
}

static LLVMValueRef emit_next_dimension(Entry *entry)
{
    const Module *module = entry->module;
    LLVMValueRef address = entry->shapes;
    entry->shapes = emit_element_address(module, module->i64, address, constant_index(module, 1));
    return address;
}

static void emit_input_shape(Entry *entry, const ProgramTensor *input, bool has_default)
{
    const Module *module = entry->module;
    LLVMBuilderRef builder = module->builder;
    for (int axis = 0; axis < input->rank; axis++) {
        Range range = input->axes[axis].range;
        LLVMValueRef size =
            has_default ? LLVMConstInt(module->i64, range.min, true)
                        : LLVMBuildLoad2(builder, module->i64, emit_next_dimension(entry), "");
        LLVMValueRef excess =
            LLVMBuildSub(builder, size, LLVMConstInt(module->i64, range.min, true), "");
        LLVMValueRef span = LLVMConstInt(module->i64, range.max - range.min, true);
        emit_return_if(module, LLVMBuildICmp(builder, LLVMIntUGT, excess, span, ""),
                       constant_i32(module, ONNXCC_ERROR_SHAPE));
        size = LLVMBuildTruncOrBitCast(builder, size, module->index, "");
        LLVMBuildStore(builder, size, emit_slot(entry, input->dims_slot + axis));
    }
}

static void emit_report(Entry *entry, int slot)
{
    const Module *module = entry->module;
    LLVMValueRef size = LLVMBuildLoad2(module->builder, module->index, emit_slot(entry, slot), "");
    size = LLVMBuildSExtOrBitCast(module->builder, size, module->i64, "");
    LLVMBuildStore(module->builder, size, emit_next_dimension(entry));
}

static void emit_output_shapes(Entry *entry)
{
    const ProgramTensor *outputs = entry->program->outputs.items;
    for (int i = 0; i < entry->program->outputs.count; i++)
        for (int axis = 0; axis < outputs[i].rank; axis++)
            emit_report(entry, outputs[i].dims_slot + axis);
    for (int i = 0; i < entry->program->outputs.count; i++)
        if (outputs[i].rank_slot)
            emit_report(entry, outputs[i].rank_slot);
}

/* From a segment's last result, which is 0 or the number of an error, to the caller's code. */
static LLVMValueRef emit_code(const Module *module, LLVMValueRef result)
{
    const Program *program = module->program;
    char *codes = ARENA_ARRAY(module->arena, char, program->errors.count + 1);
    for (int i = 0; i < program->errors.count; i++)
        codes[i + 1] = (char)header_error_code(program->errors.items[i].kind);
    LLVMValueRef table = constant_global(
        module, LLVMConstStringInContext2(module->context, codes, program->errors.count + 1, true));
    LLVMTypeRef byte = element_type(module, TYPE_U8);
    LLVMValueRef code = LLVMBuildLoad2(module->builder, byte,
                                       emit_element_address(module, byte, table, result), "");
    return LLVMBuildZExt(module->builder, code, module->i32, "");
}

/* Calls segments until one does not name another, and gives its result. */
static LLVMValueRef emit_segment_loop(Entry *entry)
{
    const Module *module = entry->module;
    LLVMBuilderRef builder = module->builder;
    LLVMValueRef first = constant_i32(module, 0);
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder);
    LLVMBasicBlockRef loop = add_block(module, "loop"), after = add_block(module, "after");
    LLVMBuildBr(builder, loop);

    LLVMPositionBuilderAtEnd(builder, loop);
    LLVMValueRef number = LLVMBuildPhi(builder, module->i32, "number");
    LLVMValueRef table = constant_global(
        module, LLVMConstArray2(module->pointer, module->segments, entry->program->segments.count));
    LLVMValueRef segment = LLVMBuildLoad2(
        builder, module->pointer, emit_element_address(module, module->pointer, table, number), "");
    LLVMValueRef result =
        LLVMBuildCall2(builder, LLVMGlobalGetValueType(module->segments[0]), segment,
                       entry->arguments, SEGMENT_PARAMETER_COUNT, "result");
    LLVMValueRef next = LLVMBuildNeg(builder, result, "");
    LLVMAddIncoming(number, (LLVMValueRef[]){first, next}, (LLVMBasicBlockRef[]){before, loop}, 2);
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, result, first, ""), loop, after);

    LLVMPositionBuilderAtEnd(builder, after);
    return result;
}

static LLVMValueRef emit_bounded_run(Entry *entry)
{
    const Module *module = entry->module;
    const Program *program = entry->program;
    LLVMTypeRef frame = LLVMArrayType2(module->index, program->frame_slots);
    entry->arguments[SEGMENT_FRAME] = emit_local(module, frame, "frame");
    /* Zeroes the frame with a store, since memset would need a libc. */
    LLVMBuildStore(module->builder, LLVMConstNull(frame), entry->arguments[SEGMENT_FRAME]);

    int required = program_required_count(program);
    for (int i = 0; i < program->inputs.count; i++)
        emit_input_shape(entry, &program->inputs.items[i], i >= required);
    LLVMValueRef result = emit_segment_loop(entry);
    emit_output_shapes(entry);
    return result;
}

static LLVMValueRef emit_array(const Module *module, LLVMTypeRef type, const LLVMValueRef *elements,
                               int count, const char *name)
{
    LLVMValueRef array = emit_local(module, LLVMArrayType2(type, count), name);
    for (int i = 0; i < count; i++)
        LLVMBuildStore(module->builder, elements[i],
                       emit_element_address(module, type, array, constant_index(module, i)));
    return array;
}

/* The input's default, unless `overrides` has a pointer for it. That may itself be NULL or null. */
static LLVMValueRef emit_default(const Module *module, LLVMValueRef overrides, int number)
{
    LLVMBuilderRef builder = module->builder;
    int required = program_required_count(module->program);
    const ProgramTensor *input = &module->program->inputs.items[required + number];
    LLVMValueRef usual = constant_bytes(module, input->form.default_elements, input->max_bytes);
    if (!overrides)
        return usual;
    LLVMValueRef none = constant_global(module, LLVMConstNull(module->pointer));
    LLVMValueRef member =
        emit_element_address(module, module->pointer, overrides, constant_index(module, number));
    member = LLVMBuildSelect(builder, LLVMBuildIsNull(builder, overrides, ""), none, member, "");
    LLVMValueRef given = LLVMBuildLoad2(builder, module->pointer, member, "");
    return LLVMBuildSelect(builder, LLVMBuildIsNull(builder, given, ""), usual, given, "");
}

/* Gathers the defaults, and the parameters between the shapes and the workspace, into a table. */
static LLVMValueRef emit_tensors(const Module *module, LLVMValueRef function, bool takes_overrides)
{
    const Program *program = module->program;
    int count = program->inputs.count + program->outputs.count + program->draws;
    LLVMValueRef *tensors = ARENA_ARRAY(module->arena, LLVMValueRef, count);
    LLVMValueRef overrides = takes_overrides ? LLVMGetParam(function, 0) : NULL;
    int required = program_required_count(program), next = takes_overrides + !program->is_fixed;
    for (int i = 0; i < count; i++)
        tensors[i] = i >= required && i < program->inputs.count
                         ? emit_default(module, overrides, i - required)
                         : LLVMGetParam(function, next++);
    if (program->draws) {
        LLVMValueRef words[] = {tensors[count - 1], tensors[count - 1]};
        tensors[count - 1] = emit_array(module, module->i64, words, COUNT_OF(words), "stream");
    }
    return emit_array(module, module->pointer, tensors, count, "tensors");
}

static void emit_run(const Module *module, LLVMValueRef function, bool takes_overrides)
{
    const Program *program = module->program;
    Entry entry = {
        .module = module, .program = program, .shapes = LLVMGetParam(function, takes_overrides)};
    LLVMValueRef workspace = LLVMGetLastParam(function);
    entry.arguments[SEGMENT_FRAME] = entry.arguments[SEGMENT_POOL] =
        entry.arguments[SEGMENT_WATCH] = LLVMConstNull(module->pointer);
    entry.arguments[SEGMENT_TENSORS] = emit_tensors(module, function, takes_overrides);
    entry.arguments[SEGMENT_WEIGHTS] = module->weights;
    entry.arguments[SEGMENT_WORKSPACE] = workspace;
    entry.arguments[SEGMENT_SCRATCH] =
        emit_element_address(module, element_type(module, TYPE_U8), workspace,
                             constant_index(module, program->max_workspace_bytes));

    LLVMValueRef result = program->is_fixed
                              ? emit_call(module, module->segments[1], entry.arguments)
                              : emit_bounded_run(&entry);
    LLVMBuildRet(module->builder, emit_code(module, result));
}

static void print_run(Module *modules, int count, bool takes_overrides)
{
    Module *module = modules;
    const Program *program = module->program;
    int parameters = takes_overrides + !program->is_fixed + program_required_count(program) +
                     program->outputs.count + program->draws + 1;
    LLVMTypeRef *types = ARENA_ARRAY(module->arena, LLVMTypeRef, parameters);
    for (int i = 0; i < parameters; i++)
        types[i] = module->pointer;
    if (program->draws)
        types[parameters - 2] = module->i64;
    LLVMValueRef function = begin_exported(
        module, header_run_name(program, module->prefix, takes_overrides, module->arena),
        LLVMFunctionType(module->i32, types, parameters, false));
    for (int i = 0; i < count; i++) {
        LLVMBasicBlockRef otherwise = emit_cpu_check(&modules[i]);
        emit_run(&modules[i], function, takes_overrides);
        LLVMPositionBuilderAtEnd(module->builder, otherwise);
    }
    LLVMBuildRet(module->builder, constant_i32(module, ONNXCC_ERROR_CPU));
}

void print_entry(Module *modules, int count)
{
    print_run(modules, count, false);
    if (header_has_overrides(modules->program))
        print_run(modules, count, true);
    if (!program_has_strings(modules->program))
        return;
    begin_exported(modules, arena_format(modules->arena, "%s_strings", modules->prefix),
                   LLVMFunctionType(modules->pointer, NULL, 0, false));
    LLVMBuildRet(modules->builder, modules->strings.table);
}
