#include "runtime/guard.h"

#include "runtime/onnxcc.h"
#include "runtime/system/system.h"

/* A multiple of every system's page. */
enum { GUARD_BYTES = 64 << 10 };

size_t guard_stride(size_t size)
{
    return (size + GUARD_BYTES - 1) / GUARD_BYTES * GUARD_BYTES + GUARD_BYTES;
}

Memory guard_allocate(size_t size, size_t count, int32_t guard)
{
    size_t stride = guard_stride(size), room = stride - GUARD_BYTES;
    if (stride > PTRDIFF_MAX / count)
        return (Memory){0};
    size_t mapped_bytes = GUARD_BYTES + count * stride;
    char *mapping = system_map(mapped_bytes, false);
    if (!mapping)
        return (Memory){0};
    size_t slack = guard == ONNXCC_GUARD_END ? room - size : 0;
    Memory memory = {mapping + GUARD_BYTES + slack, size, mapping, mapped_bytes};
    for (size_t i = 0; i < count; i++) {
        char *block = memory.bytes + i * stride;
        if (!system_open_pages(block - slack, room)) {
            system_unmap(mapping, mapped_bytes);
            return (Memory){0};
        }
        memset(block, 0xff, size);
    }
    return memory;
}
