#include "support/string_table.h"

#include <string.h>

typedef struct Entry {
    Bytes text;
    int32_t index;
} Entry;

static bool same_text(const void *item, const void *other)
{
    Bytes a = ((const Entry *)item)->text, b = ((const Entry *)other)->text;
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

StringTable *string_table_create(Arena *arena)
{
    StringTable *table = ARENA_NEW(arena, StringTable);
    table->entries.arena = arena;
    string_table_intern(table, (Bytes){0});
    return table;
}

StringTable *string_table_copy(const StringTable *table, Arena *arena)
{
    StringTable *copy = string_table_create(arena);
    for (int i = 0; i < table->texts.count; i++)
        string_table_intern(copy, table->texts.items[i]);
    return copy;
}

int32_t string_table_intern(StringTable *table, Bytes text)
{
    Arena *arena = table->entries.arena;
    Entry entry = {{text.data ? text.data : (const unsigned char *)"", text.size},
                   table->texts.count};
    uint64_t hash = hash_bytes(0, entry.text.data, text.size);
    const Entry *found = set_find(&table->entries, hash, &entry, same_text);
    if (found)
        return found->index;
    entry.text.data = memcpy(arena_allocate(arena, text.size + 1, 1), entry.text.data, text.size);
    set_add(&table->entries, hash, ARENA_COPY(arena, Entry, &entry, 1));
    LIST_PUSH(arena, &table->texts, entry.text);
    return entry.index;
}

int32_t *string_table_translate(StringTable *to, const StringTable *from, const int32_t *indices,
                                int64_t count, Arena *arena)
{
    int32_t *translated = ARENA_ARRAY(arena, int32_t, count);
    for (int64_t i = 0; i < count; i++)
        translated[i] = string_table_intern(to, from->texts.items[indices[i]]);
    return translated;
}
