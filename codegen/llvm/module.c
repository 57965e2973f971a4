#include "codegen/llvm/printer.h"

#include <llvm-c/Target.h>
#include <string.h>

LLVMTypeRef element_type(const Module *module, Type type)
{
    if (type == TYPE_F16)
        return LLVMHalfTypeInContext(module->context);
    if (type == TYPE_F32)
        return LLVMFloatTypeInContext(module->context);
    if (type == TYPE_F64)
        return LLVMDoubleTypeInContext(module->context);
    ASSERT(!type_is_float(type));
    return LLVMIntTypeInContext(module->context, type == TYPE_BOOL ? 1 : 8 * type_bytes(type));
}

LLVMTypeRef value_type(const Module *module, KType type)
{
    LLVMTypeRef element = element_type(module, type.element);
    return type.lanes == 1 ? element : LLVMVectorType(element, type.lanes);
}

LLVMValueRef constant_i32(const Module *module, int64_t value)
{
    return LLVMConstInt(module->i32, value, true);
}

LLVMValueRef constant_index(const Module *module, int64_t value)
{
    return LLVMConstInt(module->index, value, true);
}

LLVMValueRef constant_global(const Module *module, LLVMValueRef value)
{
    LLVMValueRef global = LLVMAddGlobal(module->llvm, LLVMTypeOf(value), "");
    LLVMSetInitializer(global, value);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    return global;
}

LLVMValueRef constant_struct(const Module *module, size_t size, LLVMValueRef *fields, int count)
{
    LLVMValueRef value = LLVMConstStructInContext(module->context, fields, count, false);
    ASSERT(LLVMABISizeOfType(LLVMGetModuleDataLayout(module->llvm), LLVMTypeOf(value)) == size);
    return value;
}

LLVMValueRef constant_array(const Module *module, LLVMValueRef *items, int count)
{
    if (count <= 0)
        return LLVMConstNull(module->pointer);
    return constant_global(module, LLVMConstArray2(LLVMTypeOf(items[0]), items, count));
}

LLVMValueRef constant_string(const Module *module, const char *string)
{
    return constant_global(
        module, LLVMConstStringInContext2(module->context, string, strlen(string), false));
}

LLVMValueRef runtime_function(const Module *module, const char *name, LLVMTypeRef type)
{
    LLVMValueRef function = LLVMGetNamedFunction(module->llvm, name);
    if (!function)
        function = LLVMAddFunction(module->llvm, name, type);
    LLVMSetVisibility(function, LLVMHiddenVisibility);
    return function;
}

void add_attribute(const Module *module, LLVMValueRef function, int index, const char *name)
{
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddAttributeAtIndex(function, index, LLVMCreateEnumAttribute(module->context, kind, 0));
}

static void add_module_flag(const Module *module, const char *name)
{
    LLVMAddModuleFlag(module->llvm, LLVMModuleFlagBehaviorOverride, name, strlen(name),
                      LLVMValueAsMetadata(constant_i32(module, 1)));
}

/* One object without the note would turn the protection off for all that it is linked into. */
void protect_module(const Module *module)
{
    switch (machine_protection(module->machine)) {
    case PROTECTION_NONE:
        break;
    case PROTECTION_CET:
        add_module_flag(module, "cf-protection-branch");
        add_module_flag(module, "cf-protection-return");
        break;
    case PROTECTION_BTI:
        add_module_flag(module, "branch-target-enforcement");
        add_module_flag(module, "sign-return-address");
        add_module_flag(module, "guarded-control-stack");
        break;
    }
}

static void protect_function(const Module *module, LLVMValueRef function)
{
    /* On AArch64 the module's flags only make the note. */
    if (machine_protection(module->machine) == PROTECTION_BTI) {
        LLVMAddTargetDependentFunctionAttr(function, "branch-target-enforcement", "");
        LLVMAddTargetDependentFunctionAttr(function, "sign-return-address", "non-leaf");
    }
    /* No red zone: on bare metal, an interrupt writes its frame right below the stack pointer. */
    if (module->machine->system == SYSTEM_NONE)
        add_attribute(module, function, LLVMAttributeFunctionIndex, "noredzone");
}

/* Windows requires a table for each function, and Apple a chain of frame pointers. */
static void allow_stack_walks(const Module *module, LLVMValueRef function)
{
    enum { ASYNCHRONOUS = 2 };
    unsigned table = LLVMGetEnumAttributeKindForName("uwtable", strlen("uwtable"));
    if (module->machine->system == SYSTEM_WINDOWS)
        LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                                LLVMCreateEnumAttribute(module->context, table, ASYNCHRONOUS));
    if (machine_is_apple(module->machine))
        LLVMAddTargetDependentFunctionAttr(function, "frame-pointer", "non-leaf");
}

LLVMValueRef begin_exported(Module *module, const char *name, LLVMTypeRef type)
{
    LLVMValueRef function = LLVMAddFunction(module->llvm, name, type);
    add_attribute(module, function, LLVMAttributeFunctionIndex, "nounwind");
    protect_function(module, function);
    allow_stack_walks(module, function);
    LLVMPositionBuilderAtEnd(module->builder,
                             LLVMAppendBasicBlockInContext(module->context, function, "start"));
    return function;
}

LLVMValueRef begin_internal(Module *module, const char *name, LLVMTypeRef type)
{
    const Machine *machine = module->machine;
    LLVMValueRef function =
        begin_exported(module, arena_format(module->arena, "%s.%s", module->scope, name), type);
    LLVMSetLinkage(function, LLVMInternalLinkage);
    LLVMAddTargetDependentFunctionAttr(function, "no-builtins", "");
    if (machine->architecture->picks_features) {
        LLVMAddTargetDependentFunctionAttr(function, "tune-cpu", machine->cpu);
        LLVMAddTargetDependentFunctionAttr(
            function, "target-features", machine_features(machine, module->program, module->arena));
    }
    /* Tuned for Intel's CPUs, LLVM would otherwise split each vector in two. */
    if (machine->x86_level == 4) {
        LLVMAddTargetDependentFunctionAttr(function, "prefer-vector-width", "512");
        LLVMAddTargetDependentFunctionAttr(function, "min-legal-vector-width", "512");
    }
    return function;
}

static LLVMValueRef current_function(const Module *module)
{
    return LLVMGetBasicBlockParent(LLVMGetInsertBlock(module->builder));
}

LLVMBasicBlockRef add_block(const Module *module, const char *name)
{
    return LLVMAppendBasicBlockInContext(module->context, current_function(module), name);
}

LLVMValueRef emit_local(const Module *module, LLVMTypeRef type, const char *name)
{
    LLVMBasicBlockRef here = LLVMGetInsertBlock(module->builder);
    LLVMBasicBlockRef start = LLVMGetEntryBasicBlock(current_function(module));
    LLVMPositionBuilder(module->builder, start, LLVMGetFirstInstruction(start));
    LLVMValueRef local = LLVMBuildAlloca(module->builder, type, name);
    LLVMPositionBuilderAtEnd(module->builder, here);
    return local;
}

LLVMValueRef emit_element_address(const Module *module, LLVMTypeRef element, LLVMValueRef base,
                                  LLVMValueRef index)
{
    if (LLVMIsNull(index))
        return base;
    return LLVMBuildGEP2(module->builder, element, base, &index, 1, "");
}

LLVMValueRef emit_call(const Module *module, LLVMValueRef function, LLVMValueRef *arguments)
{
    return LLVMBuildCall2(module->builder, LLVMGlobalGetValueType(function), function, arguments,
                          LLVMCountParams(function), "");
}

LLVMValueRef emit_intrinsic(const Module *module, const char *name, LLVMTypeRef *overloads,
                            int overload_count, LLVMValueRef *arguments)
{
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    ASSERT(id != 0);
    return emit_call(module,
                     LLVMGetIntrinsicDeclaration(module->llvm, id, overloads, overload_count),
                     arguments);
}

static LLVMValueRef as_vector(const Module *module, LLVMValueRef value)
{
    if (LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind)
        return value;
    LLVMValueRef empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(value), 1));
    return LLVMBuildInsertElement(module->builder, empty, value, constant_i32(module, 0), "");
}

LLVMValueRef emit_shuffle(const Module *module, LLVMValueRef first, LLVMValueRef second,
                          const uint8_t *picks, int lanes)
{
    LLVMValueRef mask[MAX_LANES];
    for (int lane = 0; lane < lanes; lane++)
        mask[lane] = constant_i32(module, picks[lane]);
    first = as_vector(module, first);
    second = second ? as_vector(module, second) : LLVMGetPoison(LLVMTypeOf(first));
    LLVMValueRef result =
        LLVMBuildShuffleVector(module->builder, first, second, LLVMConstVector(mask, lanes), "");
    return lanes > 1
               ? result
               : LLVMBuildExtractElement(module->builder, result, constant_i32(module, 0), "");
}

LLVMValueRef emit_splat(const Module *module, LLVMValueRef scalar, int lanes)
{
    static const uint8_t zeros[MAX_LANES];
    if (lanes == 1)
        return scalar;
    /* This is the form of a broadcast that LLVM's patterns know. */
    LLVMValueRef empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), lanes));
    LLVMValueRef first =
        LLVMBuildInsertElement(module->builder, empty, scalar, constant_i32(module, 0), "");
    return emit_shuffle(module, first, NULL, zeros, lanes);
}

void emit_return_if(const Module *module, LLVMValueRef condition, LLVMValueRef result)
{
    LLVMBasicBlockRef leave = add_block(module, "leave"), stay = add_block(module, "stay");
    LLVMBuildCondBr(module->builder, condition, leave, stay);
    LLVMPositionBuilderAtEnd(module->builder, leave);
    LLVMBuildRet(module->builder, result);
    LLVMPositionBuilderAtEnd(module->builder, stay);
}
