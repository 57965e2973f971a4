#include "codegen/lower/entry/frame.h"

int frame_take_slots(Entry *entry, int count)
{
    entry->program->frame_slots += count;
    return entry->program->frame_slots - count;
}

Expr frame_get(Entry *entry, int slot)
{
    return k_load(entry->b, entry->frame, dim(slot), 1);
}

void frame_set(Entry *entry, int slot, Dim value)
{
    k_store(entry->b, entry->frame, dim(slot), k_dim(entry->b, value));
}

void frame_begin(Entry *entry)
{
    entry->b = k_begin(entry->lowering->arena, entry->graph->symbols, &entry->program->target);
    entry->frame = k_buffer(entry->b, "frame", entry->program->target.index_type);
    k_read_frame(entry->b, entry->frame, &entry->slots);
}

void frame_assign(Entry *entry, const Atom *leaf, int slot)
{
    map_put(&entry->slots, leaf, ARENA_COPY(entry->arena, int, &slot, 1));
}

static int add_slot(Entry *entry, const Atom *leaf)
{
    int slot = frame_take_slots(entry, 1);
    frame_assign(entry, leaf, slot);
    return slot;
}

void frame_save(Entry *entry, const Atom *symbol, Expr value)
{
    int slot = add_slot(entry, symbol);
    entry->symbol_count++;
    k_let(entry->b, &value, "size", value);
    k_bind(entry->b, symbol, value);
    frame_set(entry, slot, dim_of_atom(symbol));
}

int frame_slot_of(const Entry *entry, const Atom *symbol)
{
    const int *slot = map_get(&entry->slots, symbol);
    return slot ? *slot : 0;
}

/*
 * With few phases, each recomputes its aliases, which keeps the frame small. With many, that code
 * would grow quadratically.
 */
void frame_remember(Entry *entry)
{
    enum { FEW_PHASES = 8 };
    if (entry->memory->workspace_bytes.count <= FEW_PHASES)
        return;
    Atoms computed = k_computed_aliases(entry->b);
    for (int i = 0; i < computed.count; i++) {
        const Atom *alias = computed.items[i];
        if (frame_slot_of(entry, alias))
            continue;
        Expr value = k_dim(entry->b, dim_of_atom(alias));
        k_store(entry->b, entry->frame, dim(add_slot(entry, alias)), value);
        LIST_PUSH(entry->arena, &entry->remembered, alias);
    }
}

static void forget_after(Entry *entry, int count)
{
    while (entry->remembered.count > count)
        map_put(&entry->slots, entry->remembered.items[--entry->remembered.count], NULL);
}

void frame_open_loop(Entry *entry, const Loop *loop)
{
    /* The loop that grows the states changes older sizes, so saved aliases go stale. */
    for (int i = 0; i < loop->sizes.count; i++)
        if (frame_slot_of(entry, loop->sizes.items[i].symbol))
            forget_after(entry, 0);
    LIST_PUSH(entry->arena, &entry->remembered_outside, entry->remembered.count);
}

void frame_close_loop(Entry *entry)
{
    forget_after(entry, entry->remembered_outside.items[--entry->remembered_outside.count]);
}

Binding frame_bind_storage(Entry *entry, const Storage *storage, Dim first)
{
    Dim offset = dim_madd(first, dim(type_bytes(storage->type)), storage->offset);
    return (Binding){storage->region, storage->number, k_dim(entry->b, offset)};
}
