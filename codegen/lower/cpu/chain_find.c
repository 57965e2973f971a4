/*
 * Finds the chains (plan/chain.h): which consecutive kernels can form one, what bounds each stage
 * needs, and which set of disjoint chains saves the most (chain_cost.c).
 */
#include "codegen/lower/access/window.h"
#include "codegen/lower/cpu/cpu.h"
#include "codegen/lower/cpu/stages.h"
#include "support/integers.h"

enum { MAX_STAGES = 8, MAX_LINES = 64 };

typedef struct Chainer {
    Lowering *lowering;
    StepSurvey survey;
    int *out_sizes; /* For each step: 1 + its Winograd's out_size, once that is known */
} Chainer;

/* Rings lie in the scratch, which holds floats. */
static bool can_be_chained(const Chainer *chainer, int step)
{
    const Group *group = chainer->survey.candidates[step].group;
    return group && (!group->anchor || group->anchor->type == TYPE_F32);
}

static bool can_be_in_scratch(Chainer *chainer, int step, int last)
{
    return can_be_chained(chainer, step) && can_be_inner(&chainer->survey, step, last) &&
           chainer->survey.candidates[step].group->root->type == TYPE_F32;
}

/*
 * Widens a stage's bounds for a reader whose line i needs `reach` lines, starting at line i *
 * stride - before. For now `slots` holds how many strips behind the task's own the readers look,
 * which may be negative; infer_bounds turns it into the ring's capacity.
 */
static bool require_lines(Stage *stage, const Stage *reader, int64_t stride, int64_t before,
                          int64_t reach)
{
    int64_t lines = reader->lines * stride, above = ceil_div(before, lines);
    bool is_first = !stage->lines;
    if (lines > MAX_LINES || (!is_first && stage->lines != lines))
        return false;
    stage->lines = lines;
    stage->lookahead = larger(
        stage->lookahead, reader->lookahead + larger(ceil_div(reach - before - stride, lines), 0));
    stage->lookbehind = larger(stage->lookbehind, reader->lookbehind + above);
    stage->slots =
        is_first ? above - reader->lookahead : larger(stage->slots, above - reader->lookahead);
    return true;
}

static bool require_for_use(Stage *stage, const Stage *reader, Use use)
{
    const Window *window = window_of(reader->group);
    if (use.is_opaque ||
        ((use.by_epilogue || (use.by_anchor && !window)) && !require_lines(stage, reader, 1, 0, 1)))
        return false;
    return !use.by_anchor || !window ||
           require_lines(stage, reader, window->stride[0], window->before[0].constant,
                         window_input_extent(window, 0, dim(1)).constant);
}

static int out_size_of(const Chainer *chainer, int step)
{
    const Group *group = chainer->survey.candidates[step].group;
    if (!chainer->out_sizes[step]) {
        Kernel k = {chainer->lowering, chainer->survey.grouping->target, group, group->anchor};
        chainer->out_sizes[step] =
            1 + (k.anchor && k.anchor->primitive == T_CONV ? winograd_out_size(&k) : 0);
    }
    return chainer->out_sizes[step] - 1;
}

/* Winograd's squares lie on consecutive lines only in a 2-D filter without a dilation. */
static bool holds_whole_squares(const Stage *stage)
{
    if (!stage->winograd_out_size)
        return true;
    const Window *window = stage->group->anchor->attributes.window;
    return window->rank == 2 && window->dilation[0] == 1 &&
           stage->lines % stage->winograd_out_size == 0;
}

/*
 * Bounds inference, from the last stage back to the first, which is step `first`. The last stage's
 * strips have `lines` lines. Returns false if no bounds suit all the readers.
 */
static bool infer_bounds(const Chainer *chainer, int first, int64_t lines, Chain *chain)
{
    Candidate *candidates = chainer->survey.candidates + first;
    Stage *stages = chain->stages.items;
    int last = chain->stages.count - 1;
    chain->warmup = 0;
    for (int i = last; i >= 0; i--) {
        Stage *stage = &stages[i];
        *stage =
            (Stage){candidates[i].group, out_size_of(chainer, first + i), i == last ? lines : 0};
        for (int j = i + 1; j <= last; j++)
            if (!require_for_use(
                    stage, &stages[j],
                    find_use(&chainer->survey, first + j, stage->group->destination.storage)))
                return false;
        if (!holds_whole_squares(stage))
            return false;
        stage->slots += i < last ? stage->lookahead + 1 : 0;
        chain->warmup = larger(chain->warmup, stage->lookahead + stage->lookbehind);
    }
    return true;
}

/* Chains steps first .. last with the shortest profitable strips. Returns the saving, or 0. */
static double best_chain(Chainer *chainer, int first, int last, Chain *chain)
{
    Stage stages[MAX_STAGES];
    *chain = (Chain){{stages, last - first + 1}};
    for (int64_t lines = 1; lines <= MAX_LINES; lines *= 2) {
        double saved = infer_bounds(chainer, first, lines, chain)
                           ? chain_saving(chain, chainer->survey.grouping->target)
                           : 0;
        if (saved > 0) {
            chain->stages.items =
                ARENA_COPY(chainer->survey.grouping->arena, Stage, stages, chain->stages.count);
            return saved;
        }
    }
    *chain = (Chain){0};
    return 0;
}

/* The group that stands for a chain: a copy of its last stage's, with the members of all stages. */
static Group *join_groups(Arena *arena, const Chain *chain)
{
    Group *whole = ARENA_COPY(arena, Group, chain->stages.items[chain->stages.count - 1].group, 1);
    whole->chain = ARENA_COPY(arena, Chain, chain, 1);
    whole->members = (Values){0};
    for (int i = chain->stages.count - 1; i >= 0; i--) {
        const Values *members = &chain->stages.items[i].group->members;
        for (int j = 0; j < members->count; j++)
            LIST_PUSH(arena, &whole->members, members->items[j]);
    }
    return whole;
}

void find_chains(Lowering *lowering)
{
    Grouping *grouping = &lowering->grouping;
    Arena *arena = grouping->arena;
    int count = grouping->steps.count;
    if (!count)
        return;
    Chainer chainer = {lowering, survey_steps(grouping), ARENA_ARRAY(arena, int, count)};

    /*
     * Dynamic programming: saved[n] is the most that the first n steps can save, and ending[n] is
     * the chain, if any, that ends at the last of them.
     */
    double *saved = ARENA_ARRAY(arena, double, count + 1);
    Chain *ending = ARENA_ARRAY(arena, Chain, count + 1);
    for (int last = 0; last < count; last++) {
        saved[last + 1] = saved[last];
        for (int first = last - 1;
             can_be_chained(&chainer, last) && first >= 0 && last - first < MAX_STAGES &&
             can_be_in_scratch(&chainer, first, last);
             first--) {
            Chain chain;
            double own = best_chain(&chainer, first, last, &chain);
            if (own > 0 && saved[first] + own > saved[last + 1]) {
                saved[last + 1] = saved[first] + own;
                ending[last + 1] = chain;
            }
        }
    }

    /* Walks back through the choices, and replaces each chain's steps by one. */
    Step *steps = grouping->steps.items;
    int kept = count;
    for (int n = count; n > 0; n -= (int)larger(ending[n].stages.count, 1)) {
        steps[--kept] = steps[n - 1];
        if (ending[n].stages.count)
            steps[kept].group = join_groups(arena, &ending[n]);
    }
    grouping->steps.items += kept;
    grouping->steps.count = grouping->steps.capacity = count - kept;
}
