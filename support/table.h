/* Hash tables. They cannot be iterated, so their order never reaches an output. */
#pragma once

#include "support/arena.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct TableEntry TableEntry;

/* Start one as `Table table = {.arena = arena}`. Use one family of functions on each table. */
typedef struct Table {
    Arena *arena;
    TableEntry *entries;
    size_t count, capacity;
} Table;

uint64_t hash_integer(uint64_t seed, uint64_t value);
uint64_t hash_pointer(uint64_t seed, const void *pointer);
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t length);

/* A set of items with their own equality, for interning. */
typedef bool (*SameItem)(const void *item, const void *other);
const void *set_find(const Table *table, uint64_t hash, const void *item, SameItem same);
void set_add(Table *table, uint64_t hash, const void *item);

/* Maps by pointer identity, and by string contents. An absent key gives NULL. */
void *map_get(const Table *table, const void *key);
void map_put(Table *table, const void *key, const void *value);
void *names_get(const Table *table, const char *name);
void names_put(Table *table, const char *name, const void *value);
