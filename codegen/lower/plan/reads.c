#include "codegen/lower/plan/reads.h"

#include "codegen/lower/plan/chain.h"
#include "ir/tensor/tensor.h"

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

/* What a chain reads from outside itself. Only its last stage reads in step with its writes. */
static Reads chain_reads(const Grouping *grouping, const Chain *chain)
{
    Reads all = {0};
    for (int i = 0; i < chain->stages.count; i++) {
        Reads reads = group_reads(grouping, chain->stages.items[i].group);
        for (int j = 0; j < reads.count; j++) {
            Read read = reads.items[j];
            bool is_inner = false;
            for (int earlier = 0; earlier < i; earlier++)
                is_inner |= read.storage == chain->stages.items[earlier].group->destination.storage;
            read.is_in_step &= i == chain->stages.count - 1;
            if (!is_inner)
                LIST_PUSH(grouping->arena, &all, read);
        }
    }
    return all;
}

Reads group_reads(const Grouping *grouping, const Group *group)
{
    if (group->chain)
        return chain_reads(grouping, group->chain);
    Reads reads = {0};
    bool keeps_order = true;
    if (!group->members.count)
        collect_reads(grouping, group->root, false, &reads);
    for (int i = 0; i < group->members.count; i++) {
        Value member = group->members.items[i];
        keeps_order &= member->primitive != T_TRANSPOSE;
        for (int j = 0; j < member->operand_count; j++) {
            Value operand = member->operands[j];
            bool is_in_step = keeps_order &&
                              (member->primitive == T_ELEMENTWISE || t_is_lookup(member)) &&
                              shape_equal(operand->shape, member->shape);
            if (!grouping_is_member(grouping, group, operand))
                collect_reads(grouping, operand, is_in_step, &reads);
        }
    }
    return reads;
}
