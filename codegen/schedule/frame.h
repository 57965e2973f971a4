/* The entry function as it is being built, and the sizes that it keeps in the frame. */
#pragma once

#include "codegen/schedule/entry.h"

/* A symbol that the frame carries from one segment to the next. */
typedef struct Saved {
    const Atom *symbol;
    int slot;
    const char *source; /* Where its value comes from, for messages. */
} Saved;

typedef struct Entry {
    Lowering *lowering;
    Program *program;
    const Graph *graph;
    const MemoryPlan *memory;
    const Call *calls;
    Arena *arena; /* The graph's. */
    LIST(Saved) saved;
    Table counters; /* From a Loop that is an effect to the symbol that counts its trips. */
    int phase, next_step;
    Builder *b;
    Buffer *frame;
} Entry;

/* Gives the first. */
int frame_take_slots(Entry *entry, int count);
Expr frame_get(Entry *entry, int slot);
void frame_set(Entry *entry, int slot, Dim value);
/* Gives a symbol its value in this segment; frame_save does so for the later ones too. */
void frame_bind(Entry *entry, const Atom *symbol, const char *hint, Expr value);
void frame_save(Entry *entry, const Atom *symbol, const char *source, Expr value);
/* 0 if the symbol is not saved. */
int frame_slot_of(const Entry *entry, const Atom *symbol);
Binding frame_bind_storage(Entry *entry, const Storage *storage, Dim first);

/* checks.c. The first two also give symbols their values. */
void check_inputs(Entry *entry);
void define_size(Entry *entry, const Graph *g, const Effect *effect);
void check_effect(Entry *entry, const Effect *effect);
/* That the phase's tensors, its kernels' scratch and its offsets fit the index type. */
void check_sizes(Entry *entry);
void check_scratch(Entry *entry, int first_step, int end_step);
void check_offsets(Entry *entry);
