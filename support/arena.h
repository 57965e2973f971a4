/* Memory that is released all at once, and the growable list that lives in it. */
#pragma once

#include <stddef.h>

typedef struct Arena Arena;

Arena *arena_create(void);
void arena_destroy(Arena *arena);

/* Zeroed and aligned for any type. Running out of memory ends the process with status 4. */
void *arena_allocate(Arena *arena, size_t count, size_t size);
void *arena_copy(Arena *arena, const void *items, size_t count, size_t size);
/* Has arena_destroy release something that the arena did not allocate, latest first. */
void arena_defer(Arena *arena, void (*release)(void *resource), void *resource);
/* Calls `visit` on each resource that waits for this `release`. */
void arena_visit_deferred(Arena *arena, void (*release)(void *), void (*visit)(void *resource));

#define ARENA_NEW(arena, Type) ((Type *)arena_allocate(arena, 1, sizeof(Type)))
#define ARENA_ARRAY(arena, Type, count) \
    ((Type *)arena_allocate(arena, (size_t)(count), sizeof(Type)))
#define ARENA_COPY(arena, Type, items, count) \
    ((Type *)arena_copy(arena, items, (size_t)(count), sizeof(Type)))

/* A zeroed list is empty. Pushing may move the items. */
#define LIST(Type)    \
    struct {          \
        Type *items;  \
        int count;    \
        int capacity; \
    }

void *list_grow(Arena *arena, void *items, int count, int *capacity, size_t size);

/* The item must not itself push onto the list. */
#define LIST_PUSH(arena, list, ...)                                                               \
    do {                                                                                          \
        (list)->items = list_grow(arena, (void *)(list)->items, (list)->count, &(list)->capacity, \
                                  sizeof *(list)->items);                                         \
        (list)->items[(list)->count] = (__VA_ARGS__);                                             \
        (list)->count++;                                                                          \
    } while (0)

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))
