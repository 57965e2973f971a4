#include "runtime/memory.h"

#include "runtime/guard.h"
#include "runtime/system/system.h"

/* From a quarter of a huge page up, a block would overflow the first level of the TLB. */
enum { HUGE_PAGE = 2 << 20, MIN_HUGE_BYTES = HUGE_PAGE / 4, LARGEST_SMALL_PAGE = 64 << 10 };

static size_t round_up(size_t size, size_t multiple)
{
    return (size + multiple - 1) & ~(multiple - 1);
}

static char *align_up(const void *address, size_t alignment)
{
    return (char *)address + (-(uintptr_t)address & (alignment - 1));
}

static Memory allocate(size_t size)
{
    if (size < MIN_HUGE_BYTES) {
        size_t capacity = round_up(size ? size : 1, MEMORY_ALIGNMENT);
        return (Memory){.bytes = system_allocate(MEMORY_ALIGNMENT, capacity), .capacity = capacity};
    }
    size_t capacity = round_up(size, HUGE_PAGE);
    void *mapping = system_map(capacity + HUGE_PAGE, true);
    if (!mapping)
        return (Memory){0};
    Memory memory = {align_up(mapping, HUGE_PAGE), capacity, mapping, capacity + HUGE_PAGE};
    system_advise(memory.bytes, capacity, ADVISE_HUGE_PAGES);
    return memory;
}

/* Gives back each huge page once it is copied, so that a large cache is never in memory twice. */
static void move_contents(const Memory *to, const Memory *from)
{
    for (size_t done = 0; from->bytes && done < from->capacity; done += HUGE_PAGE) {
        size_t rest = from->capacity - done;
        char *piece = (char *)from->bytes + done;
        memcpy((char *)to->bytes + done, piece, rest < HUGE_PAGE ? rest : HUGE_PAGE);
        if (from->mapping && rest >= HUGE_PAGE && piece == align_up(piece, HUGE_PAGE))
            system_advise(piece, HUGE_PAGE, ADVISE_DISCARD);
    }
}

bool memory_reserve(Memory *memory, size_t size, bool keeps_contents, int32_t guard)
{
    if (memory->bytes && size <= memory->capacity)
        return true;
    if (!keeps_contents)
        memory_release(memory);
    if (size > PTRDIFF_MAX)
        return false;
    /* A guarded block has no spare room, so a large one that grows on each trip goes without. */
    bool is_guarded = guard && !(memory->bytes && size >= MIN_HUGE_BYTES);
    Memory grown = is_guarded ? guard_allocate(size, 1, guard) : allocate(size);
    if (!grown.bytes)
        return false;
    move_contents(&grown, memory);
    memory_release(memory);
    *memory = grown;
    return true;
}

void memory_release(Memory *memory)
{
    if (memory->mapping)
        system_unmap(memory->mapping, memory->mapped_bytes);
    else
        system_free(memory->bytes);
    *memory = (Memory){0};
}

void memory_prefault(const void *bytes, size_t size)
{
    if (size < MIN_HUGE_BYTES)
        return;
    char *start = align_up(bytes, LARGEST_SMALL_PAGE);
    size -= (size_t)(start - (const char *)bytes);
    system_advise(start, size, ADVISE_HUGE_PAGES);
    system_advise(start, size, ADVISE_READ_SOON);
}
