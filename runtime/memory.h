/* The memory that a session owns. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { MEMORY_ALIGNMENT = 64 };

/* A zeroed block is empty. */
typedef struct Memory {
    char *bytes;
    size_t capacity;
    void *mapping; /* If it came straight from the system */
} Memory;

/* Only ever grows the block. A failure leaves it as it was if `keeps_contents`, or else empty. */
bool memory_reserve(Memory *memory, size_t size, bool keeps_contents);
void memory_release(Memory *memory);
/* Maps constant data in one step, in huge pages if its file system has them. */
void memory_prefault(const void *bytes, size_t size);
