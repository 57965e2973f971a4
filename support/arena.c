#include "support/arena.h"

#include "support/diagnostic.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Under AddressSanitizer each allocation is a chunk of its own, so that overruns are seen. */
#if defined(__SANITIZE_ADDRESS__)
enum { CHUNK_BYTES = 0 };
#else
enum { CHUNK_BYTES = 1 << 16 };
#endif

typedef struct Chunk {
    struct Chunk *previous;
    alignas(max_align_t) unsigned char bytes[];
} Chunk;

typedef struct Deferred {
    struct Deferred *previous;
    void (*release)(void *resource);
    void *resource;
} Deferred;

/* Many arenas hold only a few things for a moment, so chunks start small, and double. */
enum { FIRST_CHUNK_BYTES = CHUNK_BYTES / 32 };

struct Arena {
    Deferred *deferred;
    Chunk *chunks;
    unsigned char *next;
    size_t left, last_chunk_bytes;
};

static void *allocate_zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        out_of_memory(bytes);
    return memory;
}

Arena *arena_create(void)
{
    return allocate_zeroed(sizeof(Arena));
}

void arena_destroy(Arena *arena)
{
    if (!arena)
        return;
    for (Deferred *deferred = arena->deferred; deferred; deferred = deferred->previous)
        deferred->release(deferred->resource);
    while (arena->chunks) {
        Chunk *previous = arena->chunks->previous;
        free(arena->chunks);
        arena->chunks = previous;
    }
    free(arena);
}

static unsigned char *add_chunk(Arena *arena, size_t bytes)
{
    Chunk *chunk = allocate_zeroed(sizeof(Chunk) + bytes);
    chunk->previous = arena->chunks;
    arena->chunks = chunk;
    return chunk->bytes;
}

void *arena_allocate(Arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        out_of_memory(SIZE_MAX);
    if (bytes >= CHUNK_BYTES / 4)
        return add_chunk(arena, bytes);

    bytes = (bytes / alignof(max_align_t) + (bytes % alignof(max_align_t) || !bytes)) *
            alignof(max_align_t);
    if (bytes > arena->left) {
        size_t wanted = 2 * (bytes > arena->last_chunk_bytes ? bytes : arena->last_chunk_bytes);
        wanted = wanted > FIRST_CHUNK_BYTES ? wanted : FIRST_CHUNK_BYTES;
        arena->left = arena->last_chunk_bytes = wanted < CHUNK_BYTES ? wanted : CHUNK_BYTES;
        arena->next = add_chunk(arena, arena->left);
    }
    void *memory = arena->next;
    arena->next += bytes;
    arena->left -= bytes;
    return memory;
}

void *arena_copy(Arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = arena_allocate(arena, count, size);
    if (count)
        memcpy(copy, items, count * size);
    return copy;
}

void arena_defer(Arena *arena, void (*release)(void *resource), void *resource)
{
    Deferred *deferred = ARENA_NEW(arena, Deferred);
    *deferred = (Deferred){arena->deferred, release, resource};
    arena->deferred = deferred;
}

void arena_visit_deferred(Arena *arena, void (*release)(void *), void (*visit)(void *resource))
{
    for (Deferred *deferred = arena->deferred; deferred; deferred = deferred->previous)
        if (deferred->release == release)
            visit(deferred->resource);
}

void *list_grow(Arena *arena, void *items, int count, int *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    *capacity = count < 4 ? 8 : 2 * count;
    void *larger = arena_allocate(arena, (size_t)*capacity, size);
    if (count)
        memcpy(larger, items, (size_t)count * size);
    return larger;
}
