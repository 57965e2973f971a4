/*
 * Inside a model, a string is an index. These functions convert at its boundary, in sessions and in
 * the header's own PREFIX_run. They need no libc, and allocate nothing.
 */
#ifndef ONNXCC_LOOKUP_H
#define ONNXCC_LOOKUP_H

#include <stdint.h>

/* That the inputs of one run may hold in all. */
#define ONNXCC_MOST_STRINGS 0x10000000

/* The strings that a model holds. String 0 is the empty one. */
typedef struct onnxcc_string_table {
    const char *bytes;      /* Each string, with a NUL after it */
    const int32_t *offsets; /* Where each starts, and where the last ends */
    const int32_t *slots;   /* A hash table of indices plus 1, in which 0 is a free slot */
    int32_t count;
    uint32_t slot_count;
} onnxcc_string_table;

/* The strings of one run. Each that the table lacks gets an index of its own, past the table's. */
typedef struct onnxcc_lookup {
    const onnxcc_string_table *table;
    const char **unknown;
    int32_t *indices; /* The room that is left for those of inputs */
    int32_t *slots;   /* A hash table of the unknown strings, which the first of them clears */
    int32_t unknown_count;
    uint32_t slot_count;
} onnxcc_lookup;

/* FNV-1a, with the high bits folded into the low ones that choose a slot. */
static inline uint32_t onnxcc_string_hash(const char *text)
{
    uint32_t hash = 2166136261U;
    while (*text)
        hash = (hash ^ (unsigned char)*text++) * 16777619U;
    return hash ^ hash >> 16;
}

static inline int onnxcc_strings_equal(const char *a, const char *b)
{
    while (*a && *a == *b) {
        a++;
        b++;
    }
    return *a == *b;
}

/* A power of two, which leaves a hash table of so many strings at most half full. */
static inline uint32_t onnxcc_slot_count(uint32_t strings)
{
    uint32_t count = 2;
    while (count < 2 * strings)
        count *= 2;
    return count;
}

/* What a lookup needs for inputs of so many strings in all. A pointer takes at most 8 bytes. */
static inline uint64_t onnxcc_lookup_bytes(uint32_t strings)
{
    return (uint64_t)strings * (8 + sizeof(int32_t)) + onnxcc_slot_count(strings) * sizeof(int32_t);
}

static inline onnxcc_lookup onnxcc_lookup_begin(const onnxcc_string_table *table, void *memory,
                                                uint32_t strings)
{
    onnxcc_lookup lookup;
    lookup.table = table;
    lookup.unknown = (const char **)memory;
    lookup.indices = (int32_t *)memory + strings * (8 / sizeof(int32_t));
    lookup.slots = lookup.indices + strings;
    lookup.unknown_count = 0;
    lookup.slot_count = onnxcc_slot_count(strings);
    return lookup;
}

static inline const char *onnxcc_lookup_text(const onnxcc_lookup *lookup, int32_t index)
{
    const onnxcc_string_table *table = lookup->table;
    return index < table->count ? table->bytes + table->offsets[index]
                                : lookup->unknown[index - table->count];
}

/* The slot that holds the string, or else the free one where it belongs. */
static inline uint32_t onnxcc_lookup_probe(const onnxcc_lookup *lookup, const int32_t *slots,
                                           uint32_t slot_count, const char *text, uint32_t hash)
{
    uint32_t slot = hash & (slot_count - 1);
    while (slots[slot] && !onnxcc_strings_equal(onnxcc_lookup_text(lookup, slots[slot] - 1), text))
        slot = (slot + 1) & (slot_count - 1);
    return slot;
}

static inline int32_t onnxcc_lookup_index(onnxcc_lookup *lookup, const char *text)
{
    const onnxcc_string_table *table = lookup->table;
    uint32_t hash = onnxcc_string_hash(text);
    uint32_t slot = onnxcc_lookup_probe(lookup, table->slots, table->slot_count, text, hash);
    if (table->slots[slot])
        return table->slots[slot] - 1;
    /* The volatile keeps a compiler from calling memset. */
    for (slot = 0; !lookup->unknown_count && slot < lookup->slot_count; slot++)
        ((volatile int32_t *)lookup->slots)[slot] = 0;
    slot = onnxcc_lookup_probe(lookup, lookup->slots, lookup->slot_count, text, hash);
    if (!lookup->slots[slot]) {
        lookup->unknown[lookup->unknown_count++] = text;
        lookup->slots[slot] = table->count + lookup->unknown_count;
    }
    return lookup->slots[slot] - 1;
}

/* The indices of an input's strings. */
static inline int32_t *onnxcc_lookup_input(onnxcc_lookup *lookup, const char *const *texts,
                                           int32_t count)
{
    int32_t *indices = lookup->indices, i;
    for (i = 0; i < count; i++)
        indices[i] = onnxcc_lookup_index(lookup, texts[i]);
    lookup->indices += count;
    return indices;
}

/* Turns the indices at the start of an output into its pointers, from the last to the first. */
static inline void onnxcc_lookup_output(const onnxcc_lookup *lookup, const char **texts,
                                        int32_t count)
{
    while (count-- > 0) {
        const unsigned char *bytes = (unsigned char *)texts + (uintptr_t)count * sizeof(int32_t);
        int32_t index;
        unsigned i;
        for (i = 0; i < sizeof index; i++)
            ((unsigned char *)&index)[i] = bytes[i];
        texts[count] = onnxcc_lookup_text(lookup, index);
    }
}

#endif
