#include "codegen/schedule/reads.h"

static void collect_reads(const Grouping *grouping, Value v, bool is_in_step, Reads *reads)
{
    const Place *place = grouping_place(grouping, v);
    if (place) {
        bool is_whole = shape_equal(place->storage->shape, v->shape);
        LIST_PUSH(grouping->arena, reads, (Read){place->storage, is_in_step && is_whole});
    } else if (!v->is_known) {
        for (int i = 0; i < v->operand_count; i++)
            collect_reads(grouping, v->operands[i], false, reads);
    }
}

Reads group_reads(const Grouping *grouping, const Group *group)
{
    Reads reads = {0};
    bool keeps_order = true;
    if (!group->members.count)
        collect_reads(grouping, group->root, false, &reads);
    for (int i = 0; i < group->members.count; i++) {
        Value member = group->members.items[i];
        keeps_order &= member->primitive != T_TRANSPOSE;
        for (int j = 0; j < member->operand_count; j++) {
            Value operand = member->operands[j];
            bool is_in_step = keeps_order && member->primitive == T_ELEMENTWISE &&
                              shape_equal(operand->shape, member->shape);
            if (!grouping_is_member(grouping, group, operand))
                collect_reads(grouping, operand, is_in_step, &reads);
        }
    }
    return reads;
}
