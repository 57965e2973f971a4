/*
 * The planner only estimates what a goal comes to, since the scratch and the gaps between tensors
 * are known later. So each goal is drafted and measured. They come in one order whatever the limit,
 * which is why a model always fits in the least that a refusal states.
 */
#include "driver/tradeoffs.h"

#include "codegen/header.h"
#include "driver/budget.h"

/* Each goal asks for this share of what the one before came to. */
static const double STEP = 0.95;

/* What the first bank holds besides tensors is known only from a draft. */
static const Artifact *draft_in_banks(Drafter draft, void *context, MemoryGoal *goal)
{
    const Artifact *artifact = draft(context, *goal);
    if (!artifact || goal->banks.count < 2 || artifact->footprint.workspace_bytes < 0)
        return artifact;
    Header header = source_header(artifact->source, artifact->driver->arena);
    goal->reserved_bytes =
        header.workspaces.items[0].bytes - artifact->program->max_workspace_bytes;
    return draft(context, *goal);
}

MemoryGoal tradeoffs_choose(const Driver *driver, const Hardware *hardware, Tradeoffs *tradeoffs,
                            Drafter draft, void *context)
{
    const CompileOptions *options = driver->options;
    MemoryGoal next = {.banks = options->banks, .reuses_inputs = options->reuses_inputs};
    bool has_limit = options->max_ram || options->banks.count;
    bool lists_all = options->purpose == PURPOSE_INSPECT &&
                     (has_limit || hardware->targets.items[0].favours_size);
    if (!has_limit && !lists_all)
        return next;

    MemoryGoal chosen = next;
    int number = -1;
    bool fits = false;
    next.is_draft = true;
    for (int64_t planned = INT64_MAX; lists_all || !fits;) {
        MemoryGoal goal = next;
        const Artifact *artifact = draft_in_banks(draft, context, &goal);
        if (!artifact || budget_ram_bytes(artifact) < 0)
            break;
        Tradeoff own = {goal, artifact->program->trade, budget_ram_bytes(artifact)};
        bool is_less =
            !tradeoffs->count || own.ram_bytes < tradeoffs->items[tradeoffs->count - 1].ram_bytes;
        bool is_first_fit = !fits && budget_holds_ram(artifact);
        if (is_less || is_first_fit) {
            number = fits ? number : tradeoffs->count;
            fits |= is_first_fit;
            LIST_PUSH(driver->arena, tradeoffs, own);
        }
        if (goal.tensor_bytes &&
            (own.trade.tensor_bytes >= planned || own.trade.tensor_bytes > goal.tensor_bytes))
            break;
        planned =
            goal.tensor_bytes ? own.trade.tensor_bytes : artifact->footprint.workspace_bytes + 1;
        next.tensor_bytes = (int64_t)((double)planned * STEP) + 1;
    }
    if (number >= 0) {
        tradeoffs->items[number].is_chosen = true;
        chosen = tradeoffs->items[number].goal;
    }
    chosen.is_draft = false;
    return chosen;
}
