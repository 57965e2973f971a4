/* Numbers the distinct strings that it is given, in order. A string may hold any bytes, even NUL.
 */
#pragma once

#include "support/file.h"
#include "support/table.h"

/* Index 0 is always the empty string, so zeroed memory holds valid indices. */
typedef struct StringTable {
    LIST(Bytes) texts; /* Each has a NUL after it */
    Table entries;
} StringTable;

StringTable *string_table_create(Arena *arena);
/* A table that starts with the same strings at the same indices. */
StringTable *string_table_copy(const StringTable *table, Arena *arena);
/* The string's index. A new string is copied into the table's arena. */
int32_t string_table_intern(StringTable *table, Bytes text);
/* The indices in `to` of the strings that have these indices in `from`. */
int32_t *string_table_translate(StringTable *to, const StringTable *from, const int32_t *indices,
                                int64_t count, Arena *arena);
