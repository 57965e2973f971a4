/*
 * Finds the chains (plan/chain.h): which consecutive kernels can form one, what bounds each stage
 * needs, and which set of disjoint chains saves the most (chain_cost.c).
 */
#include "codegen/lower/cpu/cpu.h"

#include "codegen/lower/access/window.h"
#include "codegen/lower/plan/reads.h"
#include "support/integers.h"

enum { MAX_STAGES = 8, MAX_LINES = 64 };

/* The def-use summary of a storage: how many steps write it, and the last step that reads it. */
typedef struct Traffic {
    int writers, last_reader;
} Traffic;

/* A step of the program, as a possible stage. */
typedef struct Candidate {
    Group *group; /* NULL if the step cannot be a stage. */
    Reads reads;
    int winograd_out_size; /* -1 until out_size_of computes it. */
} Candidate;

typedef struct Chainer {
    Lowering *lowering;
    const Grouping *grouping;
    Candidate *candidates;
    Table traffic;
} Chainer;

static const Window *window_of(Value anchor)
{
    return anchor ? anchor->attributes.window : NULL;
}

bool reads_other_lines(Value anchor)
{
    const Window *window = window_of(anchor);
    return window && !reads_one_pixel(window, 0, anchor->operands[0]->shape.dims[1]);
}

/* Whether each output line of the anchor depends on a fixed range of its first operand's lines. */
static bool works_by_lines(Value anchor)
{
    const Window *window = anchor->attributes.window;
    if (anchor->type != TYPE_F32 || anchor->operands[0]->is_known || has_empty_operand(anchor))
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

static Traffic *traffic_of(Chainer *chainer, const Storage *storage)
{
    if (!map_get(&chainer->traffic, storage))
        map_put(&chainer->traffic, storage, ARENA_NEW(chainer->grouping->arena, Traffic));
    return map_get(&chainer->traffic, storage);
}

static void survey_steps(Chainer *chainer)
{
    const Grouping *grouping = chainer->grouping;
    for (int i = 0; i < grouping->steps.count; i++) {
        const Step *step = &grouping->steps.items[i];
        if (step->kind != STEP_KERNEL)
            continue;
        Candidate *candidate = &chainer->candidates[i];
        *candidate = (Candidate){can_be_stage(step) ? step->group : NULL,
                                 group_reads(grouping, step->group), -1};
        traffic_of(chainer, step->group->destination.storage)->writers++;
        for (int j = 0; j < candidate->reads.count; j++)
            traffic_of(chainer, candidate->reads.items[j].storage)->last_reader = i;
    }
}

/* Whether the step's result could lie in a ring, if the chain ended with step `last`. */
static bool can_be_inner(Chainer *chainer, int step, int last)
{
    const Group *group = chainer->candidates[step].group;
    if (!group)
        return false;
    const Storage *storage = group->destination.storage;
    const Traffic *traffic = traffic_of(chainer, storage);
    return storage->region == REGION_WORKSPACE && storage->type == TYPE_F32 &&
           !group->route.count && shape_equal(storage->shape, group_domain(group)) &&
           traffic->writers == 1 && traffic->last_reader > step && traffic->last_reader <= last;
}

/* How a group reads the result of another. */
typedef struct Use {
    bool by_anchor, by_epilogue;
    bool is_opaque; /* In a way that cannot be analyzed, as through a view. Prevents chaining. */
} Use;

static Use find_use(const Candidate *reader, const Group *writer)
{
    const Group *group = reader->group;
    Use use = {0};
    int unexplained = 0;
    bool has_views = false;
    for (int i = 0; i < reader->reads.count; i++)
        unexplained += reader->reads.items[i].storage == writer->destination.storage;
    for (int i = 0; i < group->members.count; i++) {
        Value member = group->members.items[i];
        has_views |= member != group->anchor && member->primitive != T_ELEMENTWISE;
        for (int j = 0; j < member->operand_count; j++) {
            if (member->operands[j] != writer->root)
                continue;
            *(member == group->anchor ? &use.by_anchor : &use.by_epilogue) = true;
            unexplained--;
        }
    }
    use.is_opaque =
        unexplained ||
        (use.by_epilogue && (has_views || !shape_equal(writer->root->shape, group->root->shape)));
    return use;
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
    const Window *window = window_of(reader->group->anchor);
    if (use.is_opaque ||
        ((use.by_epilogue || (use.by_anchor && !window)) && !require_lines(stage, reader, 1, 0, 1)))
        return false;
    return !use.by_anchor || !window ||
           require_lines(stage, reader, window->stride[0], window->before[0].constant,
                         window_input_extent(window, 0, dim(1)).constant);
}

static int out_size_of(const Chainer *chainer, Candidate *candidate)
{
    const Group *group = candidate->group;
    if (candidate->winograd_out_size < 0) {
        Kernel k = {chainer->lowering, chainer->grouping->target, group, group->anchor};
        candidate->winograd_out_size =
            k.anchor && k.anchor->primitive == T_CONV ? winograd_out_size(&k) : 0;
    }
    return candidate->winograd_out_size;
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
    Candidate *candidates = chainer->candidates + first;
    Stage *stages = chain->stages.items;
    int last = chain->stages.count - 1;
    chain->warmup = 0;
    for (int i = last; i >= 0; i--) {
        Stage *stage = &stages[i];
        *stage = (Stage){candidates[i].group, out_size_of(chainer, &candidates[i]),
                         i == last ? lines : 0};
        for (int j = i + 1; j <= last; j++)
            if (!require_for_use(stage, &stages[j], find_use(&candidates[j], stage->group)))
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
                           ? chain_saving(chain, chainer->grouping->target)
                           : 0;
        if (saved > 0) {
            chain->stages.items =
                ARENA_COPY(chainer->grouping->arena, Stage, stages, chain->stages.count);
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
    Chainer chainer = {lowering, grouping, ARENA_ARRAY(arena, Candidate, count), {.arena = arena}};
    survey_steps(&chainer);

    /*
     * Dynamic programming: saved[n] is the most that the first n steps can save, and ending[n] is
     * the chain, if any, that ends at the last of them.
     */
    double *saved = ARENA_ARRAY(arena, double, count + 1);
    Chain *ending = ARENA_ARRAY(arena, Chain, count + 1);
    for (int last = 0; last < count; last++) {
        saved[last + 1] = saved[last];
        for (int first = last - 1; chainer.candidates[last].group && first >= 0 &&
                                   last - first < MAX_STAGES && can_be_inner(&chainer, first, last);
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
