#include "codegen/wasm/compatibility.h"

#ifdef BINARYEN_108
#define IN_MEMORY
#else
#define IN_MEMORY , "0"
#endif

enum { UNALIGNED = 1 };

Code wasm_load(BinaryenModuleRef module, Location at, int bytes, bool is_signed, BinaryenType type)
{
    return BinaryenLoad(module, bytes, is_signed, at.offset, UNALIGNED, type, at.address IN_MEMORY);
}

Code wasm_store(BinaryenModuleRef module, Location at, int bytes, Code value, BinaryenType type)
{
    return BinaryenStore(module, bytes, at.offset, UNALIGNED, at.address, value, type IN_MEMORY);
}

Code wasm_load_vector(BinaryenModuleRef module, BinaryenOp op, Location at)
{
    return BinaryenSIMDLoad(module, op, at.offset, UNALIGNED, at.address IN_MEMORY);
}

Code wasm_access_lane(BinaryenModuleRef module, BinaryenOp op, Location at, int lane, Code vector)
{
    return BinaryenSIMDLoadStoreLane(module, op, at.offset, UNALIGNED, (uint8_t)lane, at.address,
                                     vector IN_MEMORY);
}

Code wasm_select(BinaryenModuleRef module, Code if_true, Code if_false, Code condition)
{
#ifdef BINARYEN_108
    return BinaryenSelect(module, condition, if_true, if_false, BinaryenTypeAuto());
#else
    return BinaryenSelect(module, condition, if_true, if_false);
#endif
}

void wasm_import_memory(BinaryenModuleRef module, int pages, int most_pages, int address,
                        const Text *data)
{
    const char *bytes = text_string(data);
    BinaryenIndex size = (BinaryenIndex)data->length, count = size > 0;
    Code offset = BinaryenConst(module, BinaryenLiteralInt32(address));
    bool is_passive = false;
#ifdef BINARYEN_108
    BinaryenSetMemory(module, pages, most_pages, NULL, &bytes, &is_passive, &offset, &size, count,
                      true);
#else
    BinaryenSetMemory(module, pages, most_pages, NULL, NULL, &bytes, &is_passive, &offset, &size,
                      count, true, false, "0");
#endif
    BinaryenAddMemoryImport(module, "0", "env", "memory", true);
}
