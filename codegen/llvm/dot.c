/* Widening dot products. LLVM selects few of these instructions by itself, so they are
 * intrinsics. */
#include "codegen/llvm/printer.h"

/* The same bits, as a vector of narrower integers. */
static LLVMValueRef as_parts(const Module *module, LLVMValueRef words, int lanes, Type part)
{
    LLVMTypeRef type = LLVMVectorType(element_type(module, part), lanes * 4 / type_bytes(part));
    return LLVMBuildBitCast(module->builder, words, type, "");
}

static LLVMValueRef emit_x86_halves_dot(const Module *module, int lanes, LLVMValueRef *x)
{
    const char *name = lanes == 16  ? "llvm.x86.avx512.pmaddubs.w.512"
                       : lanes == 8 ? "llvm.x86.avx2.pmadd.ub.sw"
                                    : "llvm.x86.ssse3.pmadd.ub.sw.128";
    LLVMValueRef left = as_parts(module, x[0], lanes, TYPE_I8);
    LLVMValueRef bytes[] = {left, as_parts(module, x[1], lanes, TYPE_I8)};
    LLVMValueRef pairs = emit_intrinsic(module, name, NULL, 0, bytes);
    LLVMValueRef sum =
        LLVMBuildAdd(module->builder, pairs, as_parts(module, x[2], lanes, TYPE_I16), "");
    return LLVMBuildBitCast(module->builder, sum, LLVMTypeOf(x[2]), "");
}

static LLVMValueRef emit_x86_dot(const Module *module, KernelOp op, int lanes, LLVMValueRef *x)
{
    if (op == K_DOT_U4)
        return emit_x86_halves_dot(module, lanes, x);
    if (op == K_DOT_U8) {
        const char *name = arena_format(module->arena, "llvm.x86.avx512.vpdpbusd.%d", 32 * lanes);
        return emit_intrinsic(module, name, NULL, 0, (LLVMValueRef[]){x[2], x[0], x[1]});
    }
    const char *name = lanes == 16  ? "llvm.x86.avx512.pmaddw.d.512"
                       : lanes == 8 ? "llvm.x86.avx2.pmadd.wd"
                                    : "llvm.x86.sse2.pmadd.wd";
    LLVMValueRef left = as_parts(module, x[0], lanes, TYPE_I16);
    LLVMValueRef halves[] = {left, as_parts(module, x[1], lanes, TYPE_I16)};
    return LLVMBuildAdd(module->builder, emit_intrinsic(module, name, NULL, 0, halves), x[2], "");
}

/* The low or high i16 of each lane. A splat stays a splat, so NEON can multiply by element. */
static LLVMValueRef neon_halves(const Module *module, LLVMValueRef words, bool is_splat, int half)
{
    if (is_splat) {
        uint8_t pick = (uint8_t)half, picks[] = {pick, pick, pick, pick};
        return emit_shuffle(module, as_parts(module, words, 4, TYPE_I16), NULL, picks, 4);
    }
    LLVMValueRef shift = emit_splat(module, constant_i32(module, 16 * half), 4);
    return LLVMBuildTrunc(module->builder, LLVMBuildLShr(module->builder, words, shift, ""),
                          value_type(module, (KType){TYPE_I16, 4}), "");
}

static LLVMValueRef emit_neon_dot(const Module *module, Expr dot, LLVMValueRef *x)
{
    LLVMTypeRef type = value_type(module, dot->type);
    if (dot->op == K_DOT_I8) {
        LLVMValueRef right = as_parts(module, x[1], 4, TYPE_I8);
        LLVMValueRef arguments[] = {x[2], right, as_parts(module, x[0], 4, TYPE_I8)};
        return emit_intrinsic(module, "llvm.aarch64.neon.sdot",
                              (LLVMTypeRef[]){type, LLVMTypeOf(right)}, 2, arguments);
    }
    LLVMValueRef sum = x[2];
    for (int half = 0; half < 2; half++) {
        LLVMValueRef right = neon_halves(module, x[1], false, half);
        LLVMValueRef factors[] = {right,
                                  neon_halves(module, x[0], dot->operands[0]->op == K_SPLAT, half)};
        LLVMValueRef product = emit_intrinsic(module, "llvm.aarch64.neon.smull", &type, 1, factors);
        sum = LLVMBuildAdd(module->builder, sum, product, "");
    }
    return sum;
}

LLVMValueRef emit_dot(const Module *module, Expr dot, LLVMValueRef *operands)
{
    if (module->machine->x86_level)
        return emit_x86_dot(module, dot->op, dot->type.lanes, operands);
    return emit_neon_dot(module, dot, operands);
}

LLVMValueRef emit_spread_bytes(const Module *module, Expr spread, LLVMValueRef words)
{
    LLVMBuilderRef builder = module->builder;
    int lanes = spread->type.lanes;
    LLVMValueRef halves = as_parts(module, words, lanes, TYPE_I16);
    LLVMValueRef eights = as_parts(
        module, emit_splat(module, constant_i32(module, 8 << 16 | 8), lanes), lanes, TYPE_I16);
    if (spread->op == K_EVEN_BYTES)
        halves = LLVMBuildShl(builder, halves, eights, "");
    return LLVMBuildBitCast(builder, LLVMBuildAShr(builder, halves, eights, ""), LLVMTypeOf(words),
                            "");
}
