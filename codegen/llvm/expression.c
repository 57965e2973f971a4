/* Expressions. No instruction has a fast-math flag, so LLVM neither fuses nor reorders them. */
#include "codegen/llvm/printer.h"

static LLVMValueRef print_constant(const Module *module, KType type, Scalar value)
{
    LLVMTypeRef element = element_type(module, type.element);
    LLVMValueRef scalar = type_is_float(type.element) ? LLVMConstReal(element, value.real)
                                                      : LLVMConstInt(element, value.integer, true);
    return emit_splat(module, scalar, type.lanes);
}

static LLVMValueRef print_variable(const Printer *printer, const Variable *variable)
{
    LLVMValueRef value = printer->variables[variable->id];
    ASSERT(value);
    if (!is_in_memory(printer, variable))
        return value;
    return LLVMBuildLoad2(printer->builder, value_type(printer->module, variable->type), value, "");
}

static LLVMValueRef emit_vector(const Module *module, KType type, LLVMValueRef *elements)
{
    if (type.lanes == 1)
        return elements[0];
    LLVMValueRef vector = LLVMGetPoison(value_type(module, type));
    for (int lane = 0; lane < type.lanes; lane++)
        vector = LLVMBuildInsertElement(module->builder, vector, elements[lane],
                                        constant_i32(module, lane), "");
    return vector;
}

static LLVMValueRef emit_convert(const Module *module, LLVMValueRef value, Type from, KType to)
{
    LLVMBuilderRef builder = module->builder;
    LLVMTypeRef type = value_type(module, to);
    if (type_is_float(from) && type_is_float(to.element))
        return LLVMBuildFPCast(builder, value, type, "");
    if (type_is_float(from)) {
        LLVMOpcode opcode = type_class(to.element) == CLASS_SIGNED ? LLVMFPToSI : LLVMFPToUI;
        return LLVMBuildCast(builder, opcode, value, type, "");
    }
    bool is_signed = type_class(from) == CLASS_SIGNED;
    if (type_is_float(to.element))
        return LLVMBuildCast(builder, is_signed ? LLVMSIToFP : LLVMUIToFP, value, type, "");
    return LLVMBuildIntCast2(builder, value, type, is_signed, "");
}

static LLVMValueRef emit_convert_half(const Module *module, LLVMValueRef value, KType to)
{
    LLVMBuilderRef builder = module->builder;
    LLVMTypeRef halves = value_type(module, (KType){TYPE_F16, to.lanes});
    LLVMTypeRef bits = value_type(module, (KType){TYPE_U16, to.lanes});
    if (to.element == TYPE_F32) {
        value = LLVMBuildBitCast(builder, LLVMBuildTrunc(builder, value, bits, ""), halves, "");
        return LLVMBuildFPExt(builder, value, value_type(module, to), "");
    }
    value = LLVMBuildBitCast(builder, LLVMBuildFPTrunc(builder, value, halves, ""), bits, "");
    return LLVMBuildZExt(builder, value, value_type(module, to), "");
}

/* Picks the form of an instruction that suits its operands. */
static int by_class(Type type, int if_float, int if_signed, int if_unsigned)
{
    return type_is_float(type)                ? if_float
           : type_class(type) == CLASS_SIGNED ? if_signed
                                              : if_unsigned;
}

static LLVMValueRef emit_compare(const Module *module, Type type, int predicate, LLVMValueRef a,
                                 LLVMValueRef b)
{
    if (type_is_float(type))
        return LLVMBuildFCmp(module->builder, (LLVMRealPredicate)predicate, a, b, "");
    return LLVMBuildICmp(module->builder, (LLVMIntPredicate)predicate, a, b, "");
}

static LLVMValueRef emit_less(const Module *module, Type type, LLVMValueRef a, LLVMValueRef b)
{
    return emit_compare(module, type, by_class(type, LLVMRealOLT, LLVMIntSLT, LLVMIntULT), a, b);
}

static LLVMValueRef emit_binary(const Module *module, int opcode, LLVMValueRef *x)
{
    return LLVMBuildBinOp(module->builder, (LLVMOpcode)opcode, x[0], x[1], "");
}

static LLVMValueRef emit_math(const Module *module, const char *name, LLVMValueRef *x)
{
    LLVMTypeRef type = LLVMTypeOf(x[0]);
    return emit_intrinsic(module, name, &type, 1, x);
}

/* `x` holds the values of the operands. */
static LLVMValueRef emit_operation(const Module *module, Expr expression, LLVMValueRef *x)
{
    LLVMBuilderRef builder = module->builder;
    Type type = expression->operands[0]->type.element;
    switch (expression->op) {
    case K_CONSTANT:
    case K_VARIABLE:
    case K_LOAD:
    case K_DOT_ACROSS: /* Only generated C has these three. */
    case K_NEAREST:
    case K_RESCALE:
        break;
    case K_SPLAT:
        return emit_splat(module, x[0], expression->type.lanes);
    case K_VECTOR:
        return emit_vector(module, expression->type, x);
    case K_SHUFFLE:
        return emit_shuffle(module, x[0], x[1], expression->picks, expression->type.lanes);
    case K_CONVERT:
        return emit_convert(module, x[0], type, expression->type);
    case K_BITCAST:
        return LLVMBuildBitCast(builder, x[0], value_type(module, expression->type), "");
    case K_TO_HALF:
    case K_FROM_HALF:
        return emit_convert_half(module, x[0], expression->type);
    case K_NEG:
        return (type_is_float(type) ? LLVMBuildFNeg : LLVMBuildNeg)(builder, x[0], "");
    case K_ABS:
        return emit_math(module, "llvm.fabs", x);
    case K_SQRT:
        return emit_math(module, "llvm.sqrt", x);
    case K_FLOOR:
        return emit_math(module, "llvm.floor", x);
    case K_CEIL:
        return emit_math(module, "llvm.ceil", x);
    case K_ROUND:
        return emit_math(module, "llvm.roundeven", x);
    case K_FMA:
        return emit_math(module, "llvm.fma", x);
    case K_NOT:
        return LLVMBuildNot(builder, x[0], "");
    case K_AND:
        return emit_binary(module, LLVMAnd, x);
    case K_OR:
        return emit_binary(module, LLVMOr, x);
    case K_XOR:
        return emit_binary(module, LLVMXor, x);
    case K_ADD:
        return emit_binary(module, by_class(type, LLVMFAdd, LLVMAdd, LLVMAdd), x);
    case K_SUB:
        return emit_binary(module, by_class(type, LLVMFSub, LLVMSub, LLVMSub), x);
    case K_MUL:
        return emit_binary(module, by_class(type, LLVMFMul, LLVMMul, LLVMMul), x);
    case K_DIV:
        return emit_binary(module, by_class(type, LLVMFDiv, LLVMSDiv, LLVMUDiv), x);
    case K_REM:
        return emit_binary(module, type_class(type) == CLASS_SIGNED ? LLVMSRem : LLVMURem, x);
    case K_SHIFT_LEFT:
        return emit_binary(module, LLVMShl, x);
    case K_SHIFT_RIGHT:
        return emit_binary(module, type_class(type) == CLASS_SIGNED ? LLVMAShr : LLVMLShr, x);
    case K_MIN:
        return LLVMBuildSelect(builder, emit_less(module, type, x[0], x[1]), x[0], x[1], "");
    case K_MAX:
        return LLVMBuildSelect(builder, emit_less(module, type, x[1], x[0]), x[0], x[1], "");
    case K_DOT_I16:
    case K_DOT_I8:
    case K_DOT_U8:
    case K_DOT_U4:
        return emit_dot(module, expression, x);
    case K_PERMUTE:
        return emit_intrinsic(module,
                              expression->type.lanes == 16 ? "llvm.x86.avx512.permvar.sf.512"
                                                           : "llvm.x86.avx2.permps",
                              NULL, 0, (LLVMValueRef[]){x[0], x[1]});
    case K_EVEN_BYTES:
    case K_ODD_BYTES:
        return emit_spread_bytes(module, expression, x[0]);
    case K_EQUAL:
        return emit_compare(module, type, by_class(type, LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ), x[0],
                            x[1]);
    case K_NOT_EQUAL:
        return emit_compare(module, type, by_class(type, LLVMRealUNE, LLVMIntNE, LLVMIntNE), x[0],
                            x[1]);
    case K_LESS:
        return emit_less(module, type, x[0], x[1]);
    case K_LESS_EQUAL:
        return emit_compare(module, type, by_class(type, LLVMRealOLE, LLVMIntSLE, LLVMIntULE), x[0],
                            x[1]);
    case K_SELECT:
        return LLVMBuildSelect(builder, x[0], x[1], x[2], "");
    }
    BUG("%s is not an operation on values", kernel_op_name(expression->op));
}

LLVMValueRef print_expression(Printer *printer, Expr expression)
{
    if (expression->op == K_CONSTANT)
        return print_constant(printer->module, expression->type, expression->constant);
    if (expression->op == K_VARIABLE)
        return print_variable(printer, expression->variable);
    if (expression->op == K_LOAD)
        return print_load(printer, expression->access, expression->type);

    LLVMValueRef operands[MAX_LANES] = {0};
    for (int i = 0; i < expression->operand_count; i++)
        operands[i] = print_expression(printer, expression->operands[i]);
    return emit_operation(printer->module, expression, operands);
}
