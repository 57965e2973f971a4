/*
 * Relaxed SIMD without a second module. A multiply-add is written
 *
 *     a b f32x4.mul c f32x4.add
 *
 * which every engine takes. Where there is relaxed SIMD, the loader overwrites the first opcode
 * with nops and the second with f32x4.relaxed_madd. So binaryen need not know that instruction.
 */
#include "codegen/wasm/printer.h"

Code wasm_multiply_add(WasmModule *module, Code a, Code b, Code c)
{
    Code product = BinaryenBinary(module->binaryen, BinaryenMulVecF32x4(), a, b);
    Code sum = BinaryenBinary(module->binaryen, BinaryenAddVecF32x4(), product, c);
    LIST_PUSH(module->arena, &module->multiply_adds, (MultiplyAdd){product, sum});
    return sum;
}

/*
 * binaryen does not tell where it writes an instruction. So each pair gets other opcodes, the
 * module is written again, and the bytes that differ are the places. A SIMD opcode's prefix
 * precedes each.
 */
Offsets wasm_find_multiply_adds(const WasmModule *module, const Text *binary)
{
    for (int i = 0; i < module->multiply_adds.count; i++) {
        MultiplyAdd pair = module->multiply_adds.items[i];
        if (BinaryenBinaryGetLeft(pair.sum) != pair.product)
            continue;
        BinaryenBinarySetOp(pair.product, BinaryenDivVecF32x4());
        BinaryenBinarySetOp(pair.sum, BinaryenSubVecF32x4());
    }
    Offsets offsets = {0};
    Text marked = module->multiply_adds.count ? wasm_write(module) : *binary;
    ASSERT(marked.length == binary->length);
    for (size_t i = 0; i < marked.length; i++)
        if (marked.bytes[i] != binary->bytes[i])
            LIST_PUSH(module->arena, &offsets, i - 1);
    return offsets;
}
