/*
 * Storages are packed at their typical sizes, largest first. That decides only which lies below
 * which; the offsets follow from the true sizes, so one plan holds for every shape.
 *
 * On a GPU each storage instead has an arena to itself while it lives. So no buffer is larger than
 * the largest tensor, which is all that a device's limits must allow, and no two bindings alias.
 */
#include "codegen/schedule/memory.h"

#include "support/integers.h"

#include <stdlib.h>

/* A storage, as the packing sees it. */
typedef struct Box {
    Storage *storage;
    int rank;             /* Breaks ties, so that sorting has one result. */
    int64_t size, bottom; /* Typical. */
    LIST(struct Box *) neighbours;
    bool is_packed;
} Box;

/* A storage lies above its neighbours of lower levels, which cannot know its size. */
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

/* Neighbours are in use at the same time. */
static void find_neighbours(Arena *arena, Box **boxes, int count)
{
    sort_boxes(boxes, count, by_first_step);
    for (int i = 0; i < count; i++) {
        int last_step = boxes[i]->storage->last_step;
        for (int j = i + 1; j < count && boxes[j]->storage->first_step <= last_step; j++) {
            LIST_PUSH(arena, &boxes[i]->neighbours, boxes[j]);
            LIST_PUSH(arena, &boxes[j]->neighbours, boxes[i]);
        }
    }
}

/* Takes the lowest gap that its level allows. */
static void pack(Box *box)
{
    int64_t bottom = 0;
    Box **neighbours = box->neighbours.items;
    sort_boxes(neighbours, box->neighbours.count, by_bottom);
    for (int i = 0; i < box->neighbours.count; i++) {
        int64_t top = neighbours[i]->bottom + neighbours[i]->size;
        if (level_of(neighbours[i]->storage) < level_of(box->storage) && top > bottom)
            bottom = top;
    }
    for (int i = 0; i < box->neighbours.count; i++) {
        int64_t top = neighbours[i]->bottom + neighbours[i]->size;
        if (neighbours[i]->is_packed && neighbours[i]->bottom < bottom + box->size && top > bottom)
            bottom = top;
    }
    box->bottom = bottom;
    box->is_packed = true;
}

/* Returns the height of the whole. */
static int64_t pack_in_order(Box **boxes, int count, int (*order)(const void *, const void *))
{
    int64_t height = 0;
    sort_boxes(boxes, count, order);
    for (int i = 0; i < count; i++)
        boxes[i]->is_packed = false;
    for (int i = 0; i < count; i++) {
        pack(boxes[i]);
        if (boxes[i]->bottom + boxes[i]->size > height)
            height = boxes[i]->bottom + boxes[i]->size;
    }
    return height;
}

/* A chain whose largest tensors never meet can pack better in the order in which it runs. */
static void pack_boxes(Box **boxes, int count)
{
    int64_t by_size = pack_in_order(boxes, count, by_level_then_size);
    if (pack_in_order(boxes, count, by_level_then_step) >= by_size)
        pack_in_order(boxes, count, by_level_then_size);
}

typedef struct Planner {
    MemoryPlan *plan;
    const Grouping *grouping;
    Symbols *symbols;
    LIST(Box *) boxes;
} Planner;

static Dim name_offset(const Planner *planner, Dim value, int phase)
{
    if (dim_is_constant(value) || dim_as_symbol(value))
        return value;
    Dim name = dim_symbol(planner->symbols, "offset", (Range){0, dim_range(value).max});
    if (!dim_is_constant(name))
        LIST_PUSH(planner->grouping->arena, &planner->plan->offsets,
                  (NamedOffset){dim_as_symbol(name), value, phase});
    return name;
}

/* Makes room for a storage that has its offset, or its arena, and gives its end. */
static Dim make_room(const Planner *planner, const Storage *storage)
{
    const Target *target = planner->grouping->target;
    Dim bytes = dim_round_up(storage_bytes(storage), target->alignment);
    Dim end = name_offset(planner, dim_add(storage->offset, bytes), storage->phase);
    Dim *total = target->is_gpu ? planner->plan->arenas.items[storage->number].bytes
                                : planner->plan->workspace_bytes.items;
    total += storage->phase;
    *total = name_offset(planner, dim_max(*total, end), storage->phase);
    return end;
}

/* The staged values must be clear of the block as it is about to be. */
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

/* Each storage rests on the highest of its neighbours below it. */
static void stack_boxes(const Planner *planner)
{
    Arena *arena = planner->grouping->arena;
    Box **boxes = planner->boxes.items;
    Table tops = {.arena = arena};
    pack_boxes(boxes, planner->boxes.count);
    sort_boxes(boxes, planner->boxes.count, by_bottom);
    for (int i = 0; i < planner->boxes.count; i++) {
        Storage *storage = boxes[i]->storage;
        for (int j = 0; j < boxes[i]->neighbours.count; j++) {
            const Dim *below = map_get(&tops, boxes[i]->neighbours.items[j]);
            if (below)
                storage->offset =
                    name_offset(planner, dim_max(storage->offset, *below), level_of(storage) / 2);
        }
        Dim top = settle(planner, storage);
        map_put(&tops, boxes[i], ARENA_COPY(arena, Dim, &top, 1));
    }
}

static bool is_taken(const Box *box, int number)
{
    for (int i = 0; i < box->neighbours.count; i++)
        if (box->neighbours.items[i]->is_packed &&
            box->neighbours.items[i]->storage->number == number)
            return true;
    return false;
}

static void share_arenas(const Planner *planner)
{
    MemoryPlan *plan = planner->plan;
    Arena *arena = planner->grouping->arena;
    for (int i = 0; i < planner->boxes.count; i++) {
        Box *box = planner->boxes.items[i];
        while (is_taken(box, box->storage->number))
            box->storage->number++;
        box->is_packed = true;
        if (box->storage->number == plan->arenas.count)
            LIST_PUSH(arena, &plan->arenas,
                      (PlannedArena){ARENA_ARRAY(arena, Dim, plan->workspace_bytes.count)});
        settle(planner, box->storage);
    }
}

static bool takes_room(const Storage *storage)
{
    return !storage->reuses && storage->first_step && !storage_is_carried(storage);
}

void plan_memory(MemoryPlan *plan, const Grouping *grouping, Symbols *symbols)
{
    Arena *arena = grouping->arena;
    *plan = (MemoryPlan){0};
    LIST_PUSH(arena, &plan->workspace_bytes, dim(0));
    find_lifetimes(grouping);
    for (int i = 0; i < grouping->steps.count; i++)
        if (grouping->steps.items[i].graph)
            LIST_PUSH(arena, &plan->workspace_bytes, dim(0));

    Planner planner = {plan, grouping, symbols};
    for (int i = 0; i < grouping->workspace.count; i++) {
        Storage *storage = grouping->workspace.items[i];
        if (!takes_room(storage))
            continue;
        int64_t size =
            dim_typical(dim_round_up(storage_bytes(storage), grouping->target->alignment));
        Box box = {storage, i, .size = larger(smaller(size, LARGEST_BYTES), 1)};
        LIST_PUSH(arena, &planner.boxes, ARENA_COPY(arena, Box, &box, 1));
    }
    find_neighbours(arena, planner.boxes.items, planner.boxes.count);
    sort_boxes(planner.boxes.items, planner.boxes.count, by_level_then_size);
    (grouping->target->is_gpu ? share_arenas : stack_boxes)(&planner);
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
