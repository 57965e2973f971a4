/* The reader of .npy files. The numbers that it takes must survive being written and read again. */
#include "cli/data/npy.h"
#include "tests/libfuzzer/target.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena *arena = arena_create();
    Diagnostic diagnostic = {.arena = arena};
    Bytes bytes = {data, size};
    Tensor first, second;
    StringTable *strings = string_table_create(arena);
    if (npy_recognize(bytes) && npy_decode(&first, strings, bytes, arena, &diagnostic) &&
        first.type != TYPE_STRING) {
        Text written = {.arena = arena};
        bool is_whole =
            npy_encode(&written, &first, strings, &diagnostic) &&
            npy_decode(&second, strings, (Bytes){(const uint8_t *)written.bytes, written.length},
                       arena, &diagnostic);
        ASSERT(is_whole && first.type == second.type && shape_equal(first.shape, second.shape));
        ASSERT(memcmp(first.elements, second.elements, tensor_bytes(&first)) == 0);
    }
    arena_destroy(arena);
    return 0;
}
