/*
 * The state of building the entry function, and its frame: the array of integer slots that carries
 * sizes from one segment of that function to the next.
 */
#pragma once

#include "codegen/lower/entry/entry.h"
#include "ir/graph/complaint.h"

typedef struct Entry {
    Lowering *lowering;
    Program *program;
    /* Of the routine at hand: */
    const Graph *graph;
    const MemoryPlan *memory;
    const Call *calls;
    Critic *critic;
    int first_phase;    /* The phases of the routines before it come first. */
    int fallback_phase; /* Where a run that fails a check goes on; 0 if it ends there. */

    Arena *arena;           /* The graph's. */
    Table slots;            /* From each symbol or alias that the frame carries to its slot. */
    LIST(int) number_slots; /* For the numbers in a message. */
    int symbol_count;       /* That frame_save has given values. */
    int routine_slot;       /* Tells the commit which routine has run; 0 if it need not know. */
    Atoms remembered;       /* The aliases among them. */
    LIST(int) remembered_outside; /* Per open loop, remembered.count at its start. */
    Table counters; /* From a Loop that is an effect to the symbol that counts its trips. */
    int phase, next_step;
    Builder *b;
    Buffer *frame;
} Entry;

/* Allocates `count` slots, and returns the first. */
int frame_take_slots(Entry *entry, int count);
Expr frame_get(Entry *entry, int slot);
void frame_set(Entry *entry, int slot, Dim value);
/* Starts a segment, which reads from the frame the symbols that it needs. */
void frame_begin(Entry *entry);
/* Makes later segments read a symbol or an alias from this slot. */
void frame_assign(Entry *entry, const Atom *leaf, int slot);
/* Gives a symbol a new slot and this value, for this segment and the later ones. */
void frame_save(Entry *entry, const Atom *symbol, Expr value);
/* Saves the aliases that this segment computed for later segments, if there are many phases. */
void frame_remember(Entry *entry);
/* What is remembered within a loop holds for the rest of that trip only. */
void frame_open_loop(Entry *entry, const Loop *loop);
void frame_close_loop(Entry *entry);
/* 0 if the symbol is not saved. */
int frame_slot_of(const Entry *entry, const Atom *symbol);
Binding frame_bind_storage(Entry *entry, const Storage *storage, Dim first);

/* dispatch.c. `operations` is the work of the whole, in multiply-adds. */
void launch_in_pieces(Builder *b, Launch whole, Dim operations);

/* ports.c */
void describe_ports(Entry *entry, Routines routines);
/* Tells the host the sizes of the outputs that this phase begins to write. */
void report_outputs(Entry *entry);

/* checks.c. The first two also give symbols their values. */
void check_inputs(Entry *entry);
void define_size(Entry *entry, const Graph *g, const Effect *effect);
void check_effect(Entry *entry, const Effect *check);
/* These check that the phase's tensors, scratch and offsets fit the index type. */
void check_sizes(Entry *entry);
void check_scratch(Entry *entry, int first_step, int end_step);
void check_offsets(Entry *entry);
