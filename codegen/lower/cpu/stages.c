#include "codegen/lower/cpu/stages.h"

#include "codegen/lower/access/window.h"
#include "codegen/lower/cpu/cpu.h"
#include "codegen/lower/generic/generic.h"
#include "ir/tensor/tensor.h"

const Window *window_of(const Group *group)
{
    return group->anchor ? group->anchor->attributes.window : NULL;
}

bool reads_other_lines(Value anchor)
{
    const Window *window = anchor ? anchor->attributes.window : NULL;
    return window && !reads_one_pixel(window, 0, anchor->operands[0]->shape.dims[1]);
}

/* Whether each output line of the anchor depends on a fixed range of its first operand's lines. */
static bool works_by_lines(Value anchor)
{
    const Window *window = anchor->attributes.window;
    if (is_integer_product(anchor) &&
        (anchor->operands[2]->shape.rank || !anchor->operands[3]->is_known))
        return false;
    if (anchor->operands[0]->is_known || has_empty_operand(anchor))
        return false;
    if (anchor->primitive == T_CONV || anchor->primitive == T_MATMUL) {
        Value weights = anchor->operands[1];
        Shape batch = shape_part(weights->shape, 0, window ? 0 : weights->shape.rank - 2);
        if (!weights->is_known || !dim_is(shape_count(batch), 1))
            return false;
    }
    if (window)
        return dim_is_constant(window->size[0]) && dim_is_constant(window->before[0]) &&
               window->before[0].constant >= 0;
    return anchor->primitive == T_MATMUL || anchor->primitive == T_NORMALIZE ||
           anchor->primitive == T_SOFTMAX;
}

/* A transpose in registers needs more of the tensor at once than a strip has. */
static bool only_transposes(const Group *group)
{
    for (int i = 0; i < group->members.count && !group->anchor; i++) {
        const Permutation *order = &group->members.items[i]->attributes.permutation;
        if (order->rank && order->axes[order->rank - 1] != order->rank - 1)
            return true;
    }
    return false;
}

static bool can_be_stage(const Step *step)
{
    const Group *group = step->group;
    return step->kind == STEP_KERNEL && group->members.count && group_domain(group).rank >= 3 &&
           !group->destination.storage->carriage && !only_transposes(group) &&
           !group->is_on_planes && (!group->anchor || works_by_lines(group->anchor));
}

Traffic *traffic_of(StepSurvey *survey, const Storage *storage)
{
    if (!map_get(&survey->traffic, storage))
        map_put(&survey->traffic, storage, ARENA_NEW(survey->grouping->arena, Traffic));
    return map_get(&survey->traffic, storage);
}

StepSurvey survey_steps(const Grouping *grouping)
{
    Arena *arena = grouping->arena;
    StepSurvey survey = {
        grouping, ARENA_ARRAY(arena, Candidate, grouping->steps.count), {.arena = arena}};
    for (int i = 0; i < grouping->steps.count; i++) {
        const Step *step = &grouping->steps.items[i];
        if (step->kind != STEP_KERNEL)
            continue;
        Candidate *candidate = &survey.candidates[i];
        *candidate = (Candidate){can_be_stage(step) ? step->group : NULL,
                                 group_reads(grouping, step->group)};
        Traffic *written = traffic_of(&survey, step->group->destination.storage);
        if (!written->writers++)
            written->first_writer = i;
        for (int j = 0; j < candidate->reads.count; j++)
            traffic_of(&survey, candidate->reads.items[j].storage)->last_reader = i;
    }
    return survey;
}

bool writes_whole(StepSurvey *survey, int step)
{
    const Group *group = survey->candidates[step].group;
    if (!group)
        return false;
    const Storage *storage = group->destination.storage;
    return storage->region == REGION_WORKSPACE && !group->route.count &&
           shape_equal(storage->shape, group_domain(group)) &&
           traffic_of(survey, storage)->writers == 1;
}

bool can_be_inner(StepSurvey *survey, int step, int last)
{
    if (!writes_whole(survey, step))
        return false;
    int reader =
        traffic_of(survey, survey->candidates[step].group->destination.storage)->last_reader;
    return reader > step && reader <= last;
}

Use find_use(const StepSurvey *survey, int step, const Storage *storage)
{
    const Candidate *reader = &survey->candidates[step];
    const Group *group = reader->group;
    Use use = {0};
    int unexplained = 0;
    bool has_views = false;
    for (int i = 0; i < reader->reads.count; i++)
        unexplained += reader->reads.items[i].storage == storage;
    for (int i = 0; i < group->members.count; i++) {
        Value member = group->members.items[i];
        has_views |=
            member != group->anchor && member->primitive != T_ELEMENTWISE && !t_is_lookup(member);
        for (int j = 0; j < member->operand_count; j++) {
            const Place *place = grouping_place(survey->grouping, member->operands[j]);
            if (!place || place->storage != storage ||
                !shape_equal(member->operands[j]->shape, storage->shape))
                continue;
            *(member == group->anchor ? &use.by_anchor : &use.by_epilogue) = true;
            unexplained--;
        }
    }
    use.is_opaque =
        unexplained ||
        (use.by_epilogue && (has_views || !shape_equal(storage->shape, group->root->shape)));
    return use;
}
