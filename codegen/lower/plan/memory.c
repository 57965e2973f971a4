/*
 * Storages are packed at their typical sizes, largest first. That decides only which lies below
 * which; the offsets follow from the true sizes, so one plan holds for every shape.
 *
 * With banks of RAM, each is packed on its own, and the busiest storages choose first.
 *
 * On a GPU each storage instead has an arena (a device buffer) to itself while it lives. So no
 * buffer is larger than the largest tensor, which is all that a device's limits must allow, and no
 * two bindings alias.
 */
#include "codegen/lower/plan/memory.h"

#include "codegen/lower/plan/reads.h"
#include "support/integers.h"

#include <stdlib.h>

/* A storage, as the packing sees it. */
typedef struct Box {
    Storage *storage;
    int rank;             /* Breaks ties, so that sorting has one result. */
    int64_t size, bottom; /* In bytes, at typical sizes. */
    Dim top;
    double traffic; /* Accesses for each byte, where there are banks. */
} Box;

/*
 * A storage lies above those of lower levels that are live with it, since their offsets are
 * computed before its size is known. A carriage's block comes before the rest of its phase.
 */
static int level_of(const Storage *storage)
{
    return 2 * storage->phase - (storage->carriage && storage->carriage->block == storage);
}

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_first_step(const void *left, const void *right)
{
    const Box *a = *(Box *const *)left, *b = *(Box *const *)right;
    int order = compare(a->storage->first_step, b->storage->first_step);
    return order ? order : compare(a->rank, b->rank);
}

static int by_level_then_size(const void *left, const void *right)
{
    const Box *a = *(Box *const *)left, *b = *(Box *const *)right;
    int order = compare(level_of(a->storage), level_of(b->storage));
    order = order ? order : compare(b->size, a->size);
    return order ? order : by_first_step(left, right);
}

static int by_level_then_step(const void *left, const void *right)
{
    const Box *a = *(Box *const *)left, *b = *(Box *const *)right;
    int order = compare(level_of(a->storage), level_of(b->storage));
    return order ? order : by_first_step(left, right);
}

static int by_bottom(const void *left, const void *right)
{
    const Box *a = *(Box *const *)left, *b = *(Box *const *)right;
    int order = compare(a->bottom, b->bottom);
    return order ? order : compare(a->rank, b->rank);
}

static void sort_boxes(Box **boxes, int count, int (*order)(const void *, const void *))
{
    if (count)
        qsort((void *)boxes, (size_t)count, sizeof(Box *), order);
}

/* The steps and the bytes that a packed box takes. */
typedef struct Area {
    int first_step, last_step, level;
    int64_t bottom, top;
} Area;

static bool meet(const Area *a, const Area *b)
{
    return a->first_step <= b->last_step && b->first_step <= a->last_step;
}

/* First fit: places the box in the lowest gap that its level allows. Keeps `areas` sorted. */
static void pack(Box *box, Area *areas, int count)
{
    Area own = {box->storage->first_step, box->storage->last_step, level_of(box->storage)};
    for (int i = 0; i < count; i++)
        if (areas[i].level < own.level && meet(&areas[i], &own))
            own.bottom = larger(own.bottom, areas[i].top);
    for (int i = 0; i < count && areas[i].bottom < own.bottom + box->size; i++)
        if (meet(&areas[i], &own))
            own.bottom = larger(own.bottom, areas[i].top);
    box->bottom = own.bottom;
    own.top = own.bottom + box->size;
    for (; count && areas[count - 1].bottom > own.bottom; count--)
        areas[count] = areas[count - 1];
    areas[count] = own;
}

/* Packs the boxes in the given order, and returns the total bytes. */
static int64_t pack_in_order(Box **boxes, Area *areas, int count,
                             int (*order)(const void *, const void *))
{
    int64_t height = 0;
    sort_boxes(boxes, count, order);
    for (int i = 0; i < count; i++) {
        pack(boxes[i], areas, i);
        height = larger(height, boxes[i]->bottom + boxes[i]->size);
    }
    return height;
}

/* Tries two orders. If the largest tensors are never live together, execution order can win. */
static int64_t pack_boxes(Arena *arena, Box **boxes, int count)
{
    Area *areas = ARENA_ARRAY(arena, Area, count);
    int64_t by_size = pack_in_order(boxes, areas, count, by_level_then_size);
    int64_t by_step = pack_in_order(boxes, areas, count, by_level_then_step);
    return by_step < by_size ? by_step : pack_in_order(boxes, areas, count, by_level_then_size);
}

typedef struct Planner {
    MemoryPlan *plan;
    const Grouping *grouping;
    LIST(Box *) boxes;
} Planner;

static Dim name_offset(const Planner *planner, Dim value, int phase)
{
    Dim alias = dim_alias("offset", value);
    if (!dim_equal(alias, value))
        LIST_PUSH(planner->grouping->arena, &planner->plan->offsets, (NamedOffset){value, phase});
    return alias;
}

/* Grows the workspace, or the arena, to hold a storage that is placed. Returns its end. */
static Dim make_room(const Planner *planner, const Storage *storage)
{
    const Target *target = planner->grouping->target;
    Dim bytes = dim_round_up(storage_bytes(storage), target->alignment);
    Dim end = name_offset(planner, dim_add(storage->offset, bytes), storage->phase);
    Dim *total = target->is_gpu    ? planner->plan->arenas.items[storage->number].bytes
                 : storage->number ? planner->plan->arenas.items[storage->number - 1].bytes
                                   : planner->plan->workspace_bytes.items;
    total += storage->phase;
    *total = name_offset(planner, dim_max(*total, end), storage->phase);
    return end;
}

/* Lays out a carriage's values. The staged ones go above the block's next end, to survive it. */
static void fill_block(const Planner *planner, const Carriage *carriage)
{
    Dim start = carriage->block->offset, ends[] = {start, start, start};
    for (int i = 0; i < carriage->values.count; i++) {
        const Resized *value = &carriage->values.items[i];
        Storage *shapes[] = {value->first, value->current, value->next};
        for (int j = 0; j < COUNT_OF(shapes); j++) {
            if (!shapes[j])
                continue;
            shapes[j]->number = carriage->block->number;
            shapes[j]->offset = ends[j];
            ends[j] = make_room(planner, shapes[j]);
        }
    }
    for (int i = 0; i < carriage->values.count && !planner->grouping->target->is_gpu; i++)
        if (carriage->values.items[i].staged)
            carriage->values.items[i].staged->offset = ends[2];
}

static Dim settle(const Planner *planner, const Storage *storage)
{
    for (int i = 0; storage->carriage && i < planner->grouping->carriages.count; i++)
        if (planner->grouping->carriages.items[i]->block == storage)
            fill_block(planner, planner->grouping->carriages.items[i]);
    return make_room(planner, storage);
}

/*
 * Turns the packing into symbolic offsets. From the bottom up, each storage starts at the highest
 * end among those already placed that are live at some step of its life.
 */
static void stack_boxes(const Planner *planner)
{
    Arena *arena = planner->grouping->arena;
    Box **boxes = planner->boxes.items;
    const Box **on_top = ARENA_ARRAY(arena, const Box *, planner->grouping->steps.count + 2);
    pack_boxes(arena, boxes, planner->boxes.count);
    sort_boxes(boxes, planner->boxes.count, by_bottom);
    for (int i = 0; i < planner->boxes.count; i++) {
        Storage *storage = boxes[i]->storage;
        const Box *below = NULL;
        for (int step = storage->first_step; step <= storage->last_step; step++) {
            if (on_top[step] && on_top[step] != below) {
                below = on_top[step];
                storage->offset = name_offset(planner, dim_max(storage->offset, below->top),
                                              level_of(storage) / 2);
            }
            on_top[step] = boxes[i];
        }
        boxes[i]->top = settle(planner, storage);
    }
}

static int by_traffic(const void *left, const void *right)
{
    const Box *a = *(Box *const *)left, *b = *(Box *const *)right;
    return a->traffic == b->traffic ? compare(a->rank, b->rank) : a->traffic < b->traffic ? 1 : -1;
}

static void add_accesses(const Table *boxes, Storage *storage, double count)
{
    Box *box = map_get(boxes, storage_owner(storage));
    if (box)
        box->traffic += count / (double)box->size;
}

/* A window reads each element once for each tap. */
static void count_traffic(const Planner *planner)
{
    const Grouping *grouping = planner->grouping;
    Table boxes = {.arena = grouping->arena};
    for (int i = 0; i < planner->boxes.count; i++)
        map_put(&boxes, planner->boxes.items[i]->storage, planner->boxes.items[i]);
    for (int i = 0; i < grouping->steps.count; i++) {
        if (grouping->steps.items[i].kind != STEP_KERNEL)
            continue;
        const Group *group = grouping->steps.items[i].group;
        const Window *window = group->anchor ? group->anchor->attributes.window : NULL;
        double results = (double)dim_typical(shape_count(group->root->shape)), terms = results;
        if (group->anchor)
            terms = (double)dim_typical(shape_count(group->anchor->operands[0]->shape));
        for (int axis = 0; window && axis < window->rank; axis++)
            terms *= (double)dim_typical(window->size[axis]) / (double)window->stride[axis];
        add_accesses(&boxes, group->destination.storage, results);
        Reads reads = group_reads(grouping, group);
        for (int j = 0; j < reads.count; j++)
            add_accesses(&boxes, reads.items[j].storage,
                         reads.items[j].is_in_step ? results : terms);
    }
}

/* Gives a bank the busiest boxes that fit. Those of a carriage grow together, and so go in the
 * last. */
static void fill_bank(Planner *rest, int bank)
{
    Arena *arena = rest->grouping->arena;
    const MemoryGoal *goal = &rest->grouping->target->memory;
    int64_t room = goal->banks.items[bank].bytes - (bank ? 0 : goal->reserved_bytes);
    Planner own = {rest->plan, rest->grouping};
    int left = 0;
    for (int i = 0; i < rest->boxes.count; i++) {
        Box *box = rest->boxes.items[i];
        Arena *trial = arena_create();
        LIST_PUSH(arena, &own.boxes, box);
        Box **boxes = ARENA_COPY(trial, Box *, own.boxes.items, own.boxes.count);
        if (bank == goal->banks.count - 1 ||
            (!box->storage->carriage && pack_boxes(trial, boxes, own.boxes.count) <= room)) {
            box->storage->number = bank;
        } else {
            own.boxes.count--;
            rest->boxes.items[left++] = box;
        }
        arena_destroy(trial);
    }
    rest->boxes.count = left;
    stack_boxes(&own);
}

static void fill_banks(const Planner *planner)
{
    Planner rest = *planner;
    Arena *arena = planner->grouping->arena;
    count_traffic(planner);
    sort_boxes(rest.boxes.items, rest.boxes.count, by_traffic);
    for (int bank = 0; bank < planner->grouping->target->memory.banks.count; bank++) {
        if (bank)
            LIST_PUSH(arena, &rest.plan->arenas,
                      (PlannedArena){ARENA_ARRAY(arena, Dim, rest.plan->workspace_bytes.count)});
        fill_bank(&rest, bank);
    }
}

/* Each storage takes the first arena that is free for its whole lifetime. */
static void share_arenas(const Planner *planner)
{
    MemoryPlan *plan = planner->plan;
    Arena *arena = planner->grouping->arena;
    const Storage **barred = ARENA_ARRAY(arena, const Storage *, planner->boxes.count + 1);
    for (int i = 0; i < planner->boxes.count; i++) {
        Storage *storage = planner->boxes.items[i]->storage;
        for (int j = 0; j < i; j++) {
            const Storage *other = planner->boxes.items[j]->storage;
            if (other->first_step <= storage->last_step && storage->first_step <= other->last_step)
                barred[other->number] = storage;
        }
        while (barred[storage->number] == storage)
            storage->number++;
        if (storage->number == plan->arenas.count)
            LIST_PUSH(arena, &plan->arenas,
                      (PlannedArena){ARENA_ARRAY(arena, Dim, plan->workspace_bytes.count)});
        settle(planner, storage);
    }
}

static bool takes_room(const Storage *storage)
{
    return !storage->reuses && storage->first_step && !storage_is_carried(storage);
}

void plan_memory(MemoryPlan *plan, const Grouping *grouping)
{
    Arena *arena = grouping->arena;
    *plan = (MemoryPlan){0};
    LIST_PUSH(arena, &plan->workspace_bytes, dim(0));
    find_lifetimes(grouping);
    for (int i = 0; i < grouping->steps.count; i++)
        if (grouping->steps.items[i].graph)
            LIST_PUSH(arena, &plan->workspace_bytes, dim(0));

    Planner planner = {plan, grouping};
    bool has_banks = grouping->target->memory.banks.count > 1;
    for (int i = 0; i < grouping->workspace.count; i++) {
        Storage *storage = grouping->workspace.items[i];
        if (!takes_room(storage))
            continue;
        Dim bytes = dim_round_up(storage_bytes(storage), grouping->target->alignment);
        int64_t size = has_banks ? dim_range(bytes).max : dim_typical(bytes);
        Box box = {storage, i, .size = larger(smaller(size, LARGEST_BYTES), 1)};
        LIST_PUSH(arena, &planner.boxes, ARENA_COPY(arena, Box, &box, 1));
    }
    sort_boxes(planner.boxes.items, planner.boxes.count, by_level_then_size);
    (grouping->target->is_gpu ? share_arenas : has_banks ? fill_banks : stack_boxes)(&planner);
}

static int64_t most_bytes(const Storage *storage)
{
    return smaller(dim_range(storage_bytes(storage)).max, LARGEST_BYTES);
}

static int fullest_step(const Grouping *grouping)
{
    int64_t *growth = ARENA_ARRAY(grouping->arena, int64_t, grouping->steps.count + 2);
    for (int i = 0; i < grouping->workspace.count; i++) {
        const Storage *storage = grouping->workspace.items[i];
        if (takes_room(storage)) {
            growth[storage->first_step] += most_bytes(storage);
            growth[storage->last_step + 1] -= most_bytes(storage);
        }
    }
    int fullest = 0;
    for (int step = 1; step <= grouping->steps.count; step++) {
        growth[step] += growth[step - 1];
        fullest = growth[step] > growth[fullest] ? step : fullest;
    }
    return fullest;
}

void report_peak(Program *program, const Grouping *grouping, Arena *arena)
{
    int step = fullest_step(grouping);
    for (int i = 0; step && i < grouping->workspace.count; i++) {
        const Storage *storage = grouping->workspace.items[i];
        if (!takes_room(storage) || storage->first_step > step || storage->last_step < step)
            continue;
        const char *name = arena_string(arena, storage->origin ? storage->origin->tensor_name : "");
        LIST_PUSH(arena, &program->peak, (ProgramUse){name, most_bytes(storage)});
    }
}
