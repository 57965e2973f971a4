/* The checks that the entry function makes before it launches kernels, and their messages. */
#include "codegen/lower/entry/frame.h"

#include <inttypes.h>

/* A slot from which the host can read a number of a message. */
static int slot_for(Entry *entry, Dim number, int *stored_count)
{
    const Atom *symbol = dim_as_symbol(number);
    if (symbol && frame_slot_of(entry, symbol))
        return frame_slot_of(entry, symbol);
    if (*stored_count == entry->number_slots.count)
        LIST_PUSH(entry->arena, &entry->number_slots, frame_take_slots(entry, 1));
    int slot = entry->number_slots.items[(*stored_count)++];
    frame_set(entry, slot, number);
    return slot;
}

static void fail_with(Entry *entry, const Complaint *complaint)
{
    Arena *arena = entry->lowering->arena;
    ProgramError error = {ERROR_SHAPE};
    Text message = {.arena = arena};
    for (int i = 0, stored = 0; i < complaint->phrases.count; i++) {
        const Phrase *phrase = &complaint->phrases.items[i];
        text_put(&message, without_braces(entry->arena, phrase->text));
        if (i == complaint->phrases.count - 1)
            break;
        if (dim_is_constant(phrase->number)) {
            dim_print(&message, phrase->number);
            continue;
        }
        text_put(&message, "{}");
        LIST_PUSH(arena, &error.slots, slot_for(entry, phrase->number, &stored));
    }
    error.message = text_string(&message);
    LIST_PUSH(arena, &entry->program->errors, error);
    k_return(entry->b, entry->program->errors.count);
}

/* Returns false if there is no fallback, and the run must fail. */
static bool fall_back(Entry *entry)
{
    if (entry->fallback_phase)
        k_return(entry->b, -2 * entry->fallback_phase);
    return entry->fallback_phase != 0;
}

static void fail_if(Entry *entry, Expr condition, Complaint complaint)
{
    K_IF(entry->b, condition)
        if (!fall_back(entry))
            fail_with(entry, &complaint);
}

static void fail_sizes_if(Entry *entry, Expr condition, Shape sizes, const char *problem)
{
    fail_if(entry, condition, complain_of_sizes(entry->critic, sizes, problem));
}

/* A symbol that stands for what a slot holds, in a message. */
static Dim number_in(Entry *entry, int slot)
{
    Dim number = dim_symbol(entry->graph->symbols, "number", (Range){INT64_MIN, INT64_MAX});
    frame_assign(entry, dim_as_symbol(number), slot);
    return number;
}

/* "BEFORE the slot's value AFTER" */
static Complaint around_slot(Entry *entry, const char *before, int slot, const char *after)
{
    Complaint complaint = {dim(1)};
    LIST_PUSH(entry->arena, &complaint.phrases, (Phrase){before, number_in(entry, slot)});
    LIST_PUSH(entry->arena, &complaint.phrases, (Phrase){after});
    return complaint;
}

static Expr is_outside(Builder *b, Expr value, Range range)
{
    Expr is_below = k_binary(b, K_LESS, value, k_integer(b, value->type.element, range.min));
    Expr is_above = k_binary(b, K_LESS, k_integer(b, value->type.element, range.max), value);
    return k_binary(b, K_OR, is_below, is_above);
}

/* The first axis that is step * symbol gives that symbol its value. */
static void read_axis(Entry *entry, const Port *input, int axis, int slot)
{
    Builder *b = entry->b;
    Dim extent = input->value->shape.dims[axis];
    const Atom *symbol = dim_stepped_symbol(extent);
    if (!symbol || frame_slot_of(entry, symbol))
        return;
    int64_t multiple = extent.sum->terms->coefficient;
    Range range = dim_range(extent);
    Expr given = frame_get(entry, slot), step = k_dim(b, dim(multiple));
    Expr is_between = k_binary(b, K_NOT_EQUAL, k_binary(b, K_REM, given, step), k_dim(b, dim(0)));
    const char *before = arena_format(entry->arena, "input '%s' has ", input->name);
    const char *after = arena_format(entry->arena, " along axis %d, but the model allows %s", axis,
                                     extents_string(entry->arena, range, multiple));
    fail_if(entry, k_binary(b, K_OR, is_outside(b, given, range), is_between),
            around_slot(entry, before, slot, after));
    frame_save(entry, symbol, k_div(b, given, step));
}

static void check_axis(Entry *entry, const Port *input, int axis, int slot)
{
    Expr expected = k_dim(entry->b, input->value->shape.dims[axis]);
    fail_if(entry, k_binary(entry->b, K_NOT_EQUAL, frame_get(entry, slot), expected),
            complain_of_axis(entry->critic, input, axis, number_in(entry, slot)));
}

static void visit_input_axes(Entry *entry, void (*visit)(Entry *, const Port *, int, int))
{
    for (int i = 0; i < entry->program->inputs.count; i++) {
        const Port *port = &entry->graph->inputs.items[i];
        for (int axis = 0; axis < port->value->shape.rank; axis++)
            visit(entry, port, axis, entry->program->inputs.items[i].dims_slot + axis);
    }
}

void check_inputs(Entry *entry)
{
    visit_input_axes(entry, read_axis);
    visit_input_axes(entry, check_axis);
}

static Expr fails(Builder *b, const Effect *check)
{
    Expr left = k_dim(b, check->left), right = k_dim(b, check->right), one = k_dim(b, dim(1));
    Expr differs = k_binary(b, check->kind == EFFECT_AT_MOST ? K_LESS : K_NOT_EQUAL, right, left);
    if (check->kind != EFFECT_BROADCAST)
        return differs;
    differs = k_binary(b, K_AND, differs, k_binary(b, K_NOT_EQUAL, left, one));
    return k_binary(b, K_AND, differs, k_binary(b, K_NOT_EQUAL, right, one));
}

static void complain(Entry *entry, const Effect *check)
{
    Complaints complaints = complain_of_check(entry->critic, check);
    /* Firmware gets only a code, so it need not tell the sentences apart. */
    for (int i = 0; i < complaints.count - 1 && !entry->program->target.favours_size; i++)
        K_IF(entry->b, k_dim_less(entry->b, dim(0), complaints.items[i].applies))
            fail_with(entry, &complaints.items[i]);
    fail_with(entry, &complaints.items[complaints.count - 1]);
}

void check_effect(Entry *entry, const Effect *check)
{
    K_IF(entry->b, fails(entry->b, check))
        if (!fall_back(entry))
            complain(entry, check);
}

void define_size(Entry *entry, const Graph *g, const Effect *effect)
{
    Builder *b = entry->b;
    Place place = lowering_place(entry->lowering, g, effect->value);
    Range range = dim_range(effect->left);
    Expr value;
    k_fetch(b, &value, frame_bind_storage(entry, storage_owner(place.storage), place.start));
    int slot = frame_take_slots(entry, 1);
    Expr narrowed = k_convert(b, value, entry->program->target.index_type);
    k_store(b, entry->frame, dim(slot), narrowed);
    const char *before = arena_format(
        entry->arena, "%s: %s must be from %" PRId64 " to %" PRId64 ", but is ",
        origin_string(entry->arena, effect->origin), effect->what, range.min, range.max);
    fail_if(entry, is_outside(b, value, range), around_slot(entry, before, slot, ""));
    const Atom *symbol = dim_as_symbol(effect->left);
    if (symbol)
        frame_save(entry, symbol, narrowed);
}

static int64_t most_bytes(const Entry *entry)
{
    return entry->lowering->grouping.target->index_type == TYPE_I64 ? LARGEST_BYTES : 1 << 30;
}

/* An extent such as the product of two dynamic sizes can itself wrap; its estimate cannot. */
static Expr extent_as_float(Builder *b, Dim extent)
{
    Expr exact = k_convert(b, k_dim(b, extent), TYPE_F32);
    int64_t most = k_target(b)->index_type == TYPE_I64 ? INT64_MAX - 1 : INT32_MAX;
    return dim_range(extent).max > most ? k_binary(b, K_MAX, exact, k_approximate(b, extent))
                                        : exact;
}

/* A size that could wrap the index type is first multiplied out in floating point. */
static void check_overflow(Entry *entry, const Storages *storages, Table *checked)
{
    Builder *b = entry->b;
    int64_t limit = most_bytes(entry);
    for (int i = 0; i < storages->count; i++) {
        const Storage *storage = storages->items[i];
        if (storage->phase != entry->phase)
            continue;
        Dim bytes = storage_bytes(storage);
        if (dim_is_constant(bytes) || dim_range(bytes).max <= limit || map_get(checked, bytes.sum))
            continue;
        map_put(checked, bytes.sum, storage);
        Expr product = k_number(b, TYPE_F32, type_bytes(storage->type));
        for (int j = 0; j < storage->shape.rank; j++)
            product = k_mul(b, product, extent_as_float(b, storage->shape.dims[j]));
        fail_sizes_if(entry, k_binary(b, K_LESS, k_like(b, product, (double)limit), product),
                      storage->shape,
                      arena_format(entry->arena, "a tensor of %s is too large",
                                   origin_string(entry->arena, storage->origin)));
    }
}

void check_sizes(Entry *entry)
{
    Table checked = {.arena = entry->arena};
    check_overflow(entry, &entry->lowering->grouping.outputs, &checked);
    check_overflow(entry, &entry->lowering->grouping.workspace, &checked);
}

/* Scratch can be larger than any tensor, as when a very short image is staged with padding. */
void check_scratch(Entry *entry, int first_step, int end_step)
{
    Builder *b = entry->b;
    Expr none = k_number(b, TYPE_F32, 0), most = none;
    if (entry->program->target.index_type == TYPE_I64)
        return;
    for (int i = first_step; i < end_step; i++) {
        Dim bytes = entry->calls[i].scratch_bytes;
        if (dim_range(bytes).max > most_bytes(entry))
            k_let(b, &most, "scratch", k_binary(b, K_MAX, most, k_approximate(b, bytes)));
    }
    if (most != none)
        fail_sizes_if(entry, k_binary(b, K_LESS, k_like(b, most, (double)most_bytes(entry)), most),
                      SCALAR_SHAPE, "these inputs need more than 1 GiB of scratch for each thread");
}

/*
 * Detects overflow in 32-bit offsets. Each is at most one checked size above another, so the first
 * one to wrap is negative.
 */
void check_offsets(Entry *entry)
{
    Builder *b = entry->b;
    if (entry->program->target.index_type == TYPE_I64)
        return;
    Expr zero = k_dim(b, dim(0)), signs = zero;
    for (int i = 0; i < entry->memory->offsets.count; i++) {
        const NamedOffset *offset = &entry->memory->offsets.items[i];
        if (offset->phase == entry->phase && dim_range(offset->value).max > DIM_LIMIT)
            k_let(b, &signs, "signs", k_binary(b, K_OR, signs, k_dim(b, offset->value)));
    }
    if (signs != zero)
        fail_sizes_if(entry, k_binary(b, K_LESS, signs, zero), SCALAR_SHAPE,
                      "these inputs need more than 2 GiB of workspace");
}
