#include "support/table.h"

#include <string.h>

struct TableEntry {
    uint64_t hash;
    const void *key, *value;
};

uint64_t hash_integer(uint64_t seed, uint64_t value)
{
    uint64_t mixed = (seed + 0x632be59bd9b4e019U) * 0x9e3779b97f4a7c15U ^ value;
    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93U;
    return mixed ^ mixed >> 29;
}

uint64_t hash_pointer(uint64_t seed, const void *pointer)
{
    return hash_integer(seed, (uintptr_t)pointer);
}

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length; done += sizeof(uint64_t)) {
        uint64_t word = 0;
        size_t size = length - done < sizeof word ? length - done : sizeof word;
        memcpy(&word, (const char *)bytes + done, size);
        seed = hash_integer(seed, word);
    }
    return hash_integer(seed, length);
}

/* The entry that holds `key`, or the empty one where it belongs. */
static TableEntry *probe(const Table *table, uint64_t hash, const void *key, SameItem same)
{
    for (size_t i = (size_t)hash;; i++) {
        TableEntry *entry = &table->entries[i & (table->capacity - 1)];
        if (!entry->key || (entry->hash == hash && same(entry->key, key)))
            return entry;
    }
}

static bool same_pointer(const void *key, const void *other)
{
    return key == other;
}

static bool same_string(const void *key, const void *other)
{
    return strcmp(key, other) == 0;
}

static void make_room(Table *table)
{
    if (2 * table->count < table->capacity)
        return;
    Table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : 16;
    table->entries = ARENA_ARRAY(table->arena, TableEntry, table->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].key)
            *probe(table, old.entries[i].hash, old.entries[i].key, same_pointer) = old.entries[i];
}

static void put(Table *table, TableEntry entry, SameItem same)
{
    make_room(table);
    TableEntry *slot = probe(table, entry.hash, entry.key, same);
    table->count += !slot->key;
    *slot = entry;
}

static void *get(const Table *table, uint64_t hash, const void *key, SameItem same)
{
    return table->count ? (void *)probe(table, hash, key, same)->value : NULL;
}

const void *set_find(const Table *table, uint64_t hash, const void *item, SameItem same)
{
    return get(table, hash, item, same);
}

void set_add(Table *table, uint64_t hash, const void *item)
{
    put(table, (TableEntry){hash, item, item}, same_pointer);
}

void *map_get(const Table *table, const void *key)
{
    return get(table, hash_pointer(0, key), key, same_pointer);
}

void map_put(Table *table, const void *key, const void *value)
{
    put(table, (TableEntry){hash_pointer(0, key), key, value}, same_pointer);
}

void *names_get(const Table *table, const char *name)
{
    return get(table, hash_bytes(0, name, strlen(name)), name, same_string);
}

void names_put(Table *table, const char *name, const void *value)
{
    put(table, (TableEntry){hash_bytes(0, name, strlen(name)), name, value}, same_string);
}
