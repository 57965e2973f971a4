/* Liveness: when each storage is in use, and which kernels can overwrite an input in place. */
#include "codegen/lower/plan/chain.h"
#include "codegen/lower/plan/memory.h"
#include "codegen/lower/plan/reads.h"

static void touch(Storage *storage, int step)
{
    storage->first_step = storage->first_step ? storage->first_step : step;
    storage->last_step = step;
    if (storage_is_carried(storage))
        touch(storage->carriage->block, step);
}

static void touch_blocks(const Grouping *grouping, const Loop *loop, int step)
{
    for (int i = 0; i < grouping->carriages.count; i++)
        if (grouping->carriages.items[i]->loop == loop)
            touch(grouping->carriages.items[i]->block, step);
}

/* A storage that is live on entry to a loop, and used in it, must last through all its trips. */
static void extend_through_loop(const Grouping *grouping, int begin, int end)
{
    for (int i = 0; i < grouping->workspace.count; i++) {
        Storage *storage = grouping->workspace.items[i];
        if (storage->first_step <= begin && storage->last_step > begin)
            storage->last_step = end;
    }
}

static void touch_all(const Grouping *grouping, Reads *reads)
{
    LIST(int) loops = {0};
    touch_blocks(grouping, NULL, 1);
    for (int i = 0; i < grouping->workspace.count; i++)
        if (grouping->workspace.items[i]->is_given)
            touch(grouping->workspace.items[i], 1);
    for (int number = 1; number <= grouping->steps.count; number++) {
        const Step *step = &grouping->steps.items[number - 1];
        switch (step->kind) {
        case STEP_KERNEL: {
            Storage *written = step->group->destination.storage;
            /* A stacked result gains one row per trip, so it lives from the loop's start. */
            if (loops.count && !written->first_step &&
                written->shape.rank > step->group->root->shape.rank)
                touch(written, loops.items[0]);
            if (loops.count && step->group->turn)
                touch(written, loops.items[loops.count - 1]);
            touch(written, number);
            reads[number] = group_reads(grouping, step->group);
            for (int i = 0; i < reads[number].count; i++)
                touch(reads[number].items[i].storage, number);
            break;
        }
        case STEP_LOOP_BEGIN:
            LIST_PUSH(grouping->arena, &loops, number);
            touch_blocks(grouping, step->loop, number);
            break;
        case STEP_LOOP_END:
            ASSERT(loops.count);
            touch_blocks(grouping, step->loop, number);
            extend_through_loop(grouping, loops.items[--loops.count], number);
            break;
        case STEP_COMMIT:
            touch_blocks(grouping, NULL, number);
            break;
        case STEP_DEFINE: {
            Value value = step->graph->effects.items[step->next_effect - 1].value;
            if (grouping_place(grouping, value))
                touch(grouping_place(grouping, value)->storage, number);
            break;
        }
        }
    }
}

static bool can_overwrite(const Reads *reads, Storage *source, const Storage *written, int step)
{
    if (source->region != REGION_WORKSPACE || source->last_step != step ||
        source->type != written->type || source->carriage || written->carriage)
        return false;
    for (int i = 0; i < reads->count; i++)
        if (storage_owner(reads->items[i].storage) == source && !reads->items[i].is_in_step)
            return false;
    return true;
}

static void work_in_place(const Group *group, const Reads *reads, int step)
{
    Storage *written = group->destination.storage;
    if (written->region != REGION_WORKSPACE || written->first_step != step ||
        !shape_equal(written->shape, group->root->shape))
        return;
    for (int i = 0; i < reads->count; i++) {
        Storage *source = storage_owner(reads->items[i].storage);
        if (source != written && can_overwrite(reads, source, written, step)) {
            written->reuses = source;
            source->last_step = written->last_step;
            return;
        }
    }
}

/* The stage is its pipeline's last, so the loop ends with the next step. */
static void overwrite_by_strips(const Group *group, int step)
{
    Storage *written = group->destination.storage, *source = group->turn->overwrites;
    if (!source || storage_owner(source)->last_step != step + 1)
        return;
    written->reuses = storage_owner(source);
    written->reuses->last_step = written->last_step;
}

void find_lifetimes(const Grouping *grouping)
{
    Reads *reads = ARENA_ARRAY(grouping->arena, Reads, grouping->steps.count + 1);
    touch_all(grouping, reads);
    for (int i = 0; i < grouping->steps.count; i++) {
        const Step *step = &grouping->steps.items[i];
        if (step->kind == STEP_KERNEL && step->group->turn)
            overwrite_by_strips(step->group, i + 1);
        else if (step->kind == STEP_KERNEL)
            work_in_place(step->group, &reads[i + 1], i + 1);
    }
}
