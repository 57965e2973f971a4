/* The calls of binaryen's C API that differ between release 108 and releases from 120 on. */
#pragma once

#include "support/text.h"

#include <binaryen-c.h>

typedef BinaryenExpressionRef Code;

/* The bytes at address + offset, which need not be aligned. */
typedef struct Location {
    Code address;
    uint32_t offset;
} Location;

Code wasm_load(BinaryenModuleRef module, Location at, int bytes, bool is_signed, BinaryenType type);
Code wasm_store(BinaryenModuleRef module, Location at, int bytes, Code value, BinaryenType type);
Code wasm_load_vector(BinaryenModuleRef module, BinaryenOp op, Location at);
Code wasm_access_lane(BinaryenModuleRef module, BinaryenOp op, Location at, int lane, Code vector);
/* The condition is computed last. */
Code wasm_select(BinaryenModuleRef module, Code if_true, Code if_false, Code condition);
/* Imports env.memory, which is shared, and has `data` copied to `address`. */
void wasm_import_memory(BinaryenModuleRef module, int pages, int most_pages, int address,
                        const Text *data);
