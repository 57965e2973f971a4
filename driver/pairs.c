#include "driver/pairs.h"

#include "ir/tensor/tensor.h"
#include "support/suggest.h"

#include <string.h>

static int find_tensor(TensorInfos infos, const char *name)
{
    for (int i = 0; i < infos.count; i++)
        if (strcmp(infos.items[i].name, name) == 0)
            return i;
    return -1;
}

static bool is_pattern(const char *text)
{
    return strchr(text, '*') && strchr(text, '*') == strrchr(text, '*');
}

/* What the pattern's * stands for in a name, or NULL if the name does not match. */
static const char *match_pattern(const char *pattern, const char *name, Arena *arena)
{
    size_t before = strcspn(pattern, "*"), after = strlen(pattern) - before - 1;
    size_t length = strlen(name);
    if (length < before + after || strncmp(name, pattern, before) != 0 ||
        strcmp(name + length - after, pattern + before + 1) != 0)
        return NULL;
    return arena_format(arena, "%.*s", (int)(length - before - after), name + before);
}

static const char *fill_pattern(const char *pattern, const char *stem, Arena *arena)
{
    const char *star = strchr(pattern, '*');
    return arena_format(arena, "%.*s%s%s", (int)(star - pattern), pattern, stem, star + 1);
}

static StatePairs pairs_matching(Signature signature, const char *outputs, const char *inputs,
                                 Arena *arena)
{
    StatePairs pairs = {0};
    for (int output = 0; output < signature.outputs.count; output++) {
        const char *stem = match_pattern(outputs, signature.outputs.items[output].name, arena);
        int input = stem ? find_tensor(signature.inputs, fill_pattern(inputs, stem, arena)) : -1;
        if (input >= 0)
            LIST_PUSH(arena, &pairs, (State){output, input});
    }
    return pairs;
}

static const char *hint_for(TensorInfos infos, const char *name, Arena *arena)
{
    Suggestion suggestion = {.arena = arena, .typed = name};
    for (int i = 0; i < infos.count; i++)
        suggestion_offer(&suggestion, infos.items[i].name);
    return suggestion_hint(&suggestion);
}

static bool refuse_patterns(Signature signature, const char *outputs, const char *inputs,
                            Diagnostic *diagnostic)
{
    Arena *arena = diagnostic->arena;
    if (!is_pattern(outputs) || !is_pattern(inputs))
        return fail(diagnostic, STATUS_USAGE,
                    "a pattern has one * on each side, as in 'present.*=past.*'");
    for (int i = 0; i < signature.outputs.count; i++) {
        const char *name = signature.outputs.items[i].name;
        const char *stem = match_pattern(outputs, name, arena);
        const char *partner = stem ? fill_pattern(inputs, stem, arena) : NULL;
        if (partner)
            return fail(diagnostic, STATUS_USAGE,
                        "the output '%s' matches, but the model has no input '%s'%s", name, partner,
                        hint_for(signature.inputs, partner, arena));
    }
    return fail(diagnostic, STATUS_USAGE, "no output matches '%s'%s", outputs,
                hint_for(signature.outputs, outputs, arena));
}

static bool refuse_pair(Signature signature, const char *output, const char *input,
                        Diagnostic *diagnostic)
{
    bool has_output = find_tensor(signature.outputs, output) >= 0;
    const char *absent = has_output ? input : output;
    if (strchr(absent, '*'))
        return refuse_patterns(signature, output, input, diagnostic);
    return fail(
        diagnostic, STATUS_USAGE, "the model has no %s '%s'%s", has_output ? "input" : "output",
        absent,
        hint_for(has_output ? signature.inputs : signature.outputs, absent, diagnostic->arena));
}

static const char *text_before(const char *text, const char *end, Arena *arena)
{
    return arena_format(arena, "%.*s", (int)(end - text), text);
}

/* A tensor's name may hold = or * too. So each = is tried as the separator, and names come first.
 */
StatePairs pairs_named(Signature signature, const char *option, Arena *arena,
                       Diagnostic *diagnostic)
{
    StatePairs pairs = {0};
    const char *likeliest = strchr(option, '=');
    ASSERT(likeliest);
    for (const char *sign = likeliest; sign; sign = strchr(sign + 1, '=')) {
        const char *output = text_before(option, sign, arena), *input = sign + 1;
        State named = {find_tensor(signature.outputs, output),
                       find_tensor(signature.inputs, input)};
        if (named.output >= 0 && named.input >= 0)
            return (StatePairs){ARENA_COPY(arena, State, &named, 1), 1, 1};
        if (!pairs.count && is_pattern(output) && is_pattern(input))
            pairs = pairs_matching(signature, output, input, arena);
        likeliest = named.output >= 0 ? sign : likeliest;
    }
    if (!pairs.count)
        refuse_pair(signature, text_before(option, likeliest, arena), likeliest + 1, diagnostic);
    return pairs;
}

/* Suggestions. */

/* How exporters mark the two ends of a state. Any of one list may go with any of the other. */
static const char *const OUTPUT_STYLES[] = {
    "present.*", "present_*", "present*", "*_present", "new_*",    "*_new",    "next_*", "*_next",
    "updated_*", "out_*",     "*_out",    "*.out",     "output_*", "*_output", "*N"};
static const char *const INPUT_STYLES[] = {"past_key_values.*",
                                           "past.*",
                                           "past_*",
                                           "past*",
                                           "*_past",
                                           "prev_*",
                                           "*_prev",
                                           "old_*",
                                           "in_*",
                                           "*_in",
                                           "*.in",
                                           "input_*",
                                           "*_input",
                                           "*"};
/* A state that does not grow needs one of these in its name, unlike audio_in and audio_out. */
static const char *const STATE_WORDS[] = {"past", "prev", "cache", "state", "memory"};

/*
 * Whether a size is made from `origin`, perhaps in a branch or a loop. It is not if any branch
 * fixes it: a merged decoder so gives placeholders for the caches that its caller must hold on to.
 */
static bool follows_from(const Graph *g, Dim size, const Atom *origin, Arena *arena)
{
    Atoms followers = {0};
    LIST_PUSH(arena, &followers, origin);
    for (int i = 0; i < g->effects.count; i++) {
        const Effect *effect = &g->effects.items[i];
        const Loop *loop = effect->kind == EFFECT_LOOP ? effect->value->attributes.loop : NULL;
        for (int j = 0; loop && j < loop->sizes.count; j++) {
            const LoopSize *carried = &loop->sizes.items[j];
            if (carried->symbol == dim_as_symbol(size) && dim_is_constant(carried->next))
                return false;
            bool follows = false;
            for (int k = 0; k < followers.count; k++)
                follows |= dim_mentions(carried->first, followers.items[k]) ||
                           dim_mentions(carried->next, followers.items[k]);
            if (follows)
                LIST_PUSH(arena, &followers, carried->symbol);
        }
    }
    for (int i = 0; i < followers.count; i++)
        if (dim_mentions(size, followers.items[i]))
            return true;
    return false;
}

static bool has_state_word(const char *name)
{
    for (int i = 0; i < COUNT_OF(STATE_WORDS); i++)
        if (strstr(name, STATE_WORDS[i]))
            return true;
    return false;
}

/* Each extent of the output must be the input's, or come from it. */
static bool looks_like_state(Graph *g, State pair, Arena *arena)
{
    const Port *input = &g->inputs.items[pair.input], *output = &g->outputs.items[pair.output];
    Shape before = port_shape(input), after = port_shape(output);
    if (port_type(input) != port_type(output) || before.rank != after.rank ||
        port_type(input) == TYPE_STRING || input->form.part != PART_TENSOR ||
        input->form.default_elements || output->form.part != PART_TENSOR)
        return false;
    bool grows = false;
    for (int axis = 0; axis < before.rank; axis++) {
        Dim old = before.dims[axis], next = after.dims[axis];
        const Atom *symbol = dim_as_symbol(old);
        if (dim_proves_unequal(old, next) && !symbol)
            return false;
        if (!symbol || t_knows_equal(g, old, next))
            continue;
        if (!follows_from(g, next, symbol, arena))
            return false;
        grows |= dim_proves_at_most(old, next);
    }
    return grows || has_state_word(input->name);
}

typedef struct Suggester {
    Graph *g;
    Signature signature;
    Arena *arena;
    bool *has_output, *has_input; /* Which are in a suggestion already */
    Strings options;
} Suggester;

/* The pattern itself, if it has several pairs and each is a state; otherwise those that are. */
static void suggest_style(Suggester *s, const char *outputs, const char *inputs)
{
    StatePairs pairs = pairs_matching(s->signature, outputs, inputs, s->arena);
    Strings named = {0};
    for (int i = 0; i < pairs.count; i++) {
        State pair = pairs.items[i];
        if (s->has_output[pair.output] || s->has_input[pair.input] ||
            !looks_like_state(s->g, pair, s->arena))
            continue;
        s->has_output[pair.output] = s->has_input[pair.input] = true;
        LIST_PUSH(s->arena, &named,
                  arena_format(s->arena, "%s=%s", s->signature.outputs.items[pair.output].name,
                               s->signature.inputs.items[pair.input].name));
    }
    if (named.count > 1 && named.count == pairs.count)
        LIST_PUSH(s->arena, &s->options, arena_format(s->arena, "%s=%s", outputs, inputs));
    else
        for (int i = 0; i < named.count; i++)
            LIST_PUSH(s->arena, &s->options, named.items[i]);
}

Strings pairs_suggested(Graph *g, Signature signature, Arena *arena)
{
    Suggester suggester = {g, signature, arena, ARENA_ARRAY(arena, bool, signature.outputs.count),
                           ARENA_ARRAY(arena, bool, signature.inputs.count)};
    for (int i = 0; i < COUNT_OF(OUTPUT_STYLES); i++)
        for (int j = 0; j < COUNT_OF(INPUT_STYLES); j++)
            suggest_style(&suggester, OUTPUT_STYLES[i], INPUT_STYLES[j]);
    return suggester.options;
}
