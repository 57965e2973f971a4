#include "ir/graph/complaint.h"

#include "ir/graph/allowed.h"

#include <inttypes.h>
#include <string.h>

/* Solving takes a few hundred evaluations of a check, so it has a budget. */
enum { MOST_SOLVED_CHECKS = 128, MOST_SOLVED_SYMBOLS = 12, MOST_SOLVED_ALIASES = 32 };
enum { MOST_SOURCES_NAMED = 6 };

/* The first axis of an input that a symbol is the extent of. */
typedef struct Source {
    const Port *input;
    int axis;
} Source;

struct Critic {
    const Graph *g;
    Arena *arena;
    Table sources; /* From a symbol to its Source */
    int solved_count;
};

Critic *critic_create(const Graph *g, Arena *arena)
{
    Critic *critic = ARENA_COPY(arena, Critic, (&(Critic){g, arena, {.arena = arena}}), 1);
    for (int i = 0; i < g->inputs.count; i++) {
        const Port *input = &g->inputs.items[i];
        for (int axis = 0; axis < input->value->shape.rank; axis++) {
            const Atom *symbol = dim_stepped_symbol(input->value->shape.dims[axis]);
            if (symbol && !map_get(&critic->sources, symbol))
                map_put(&critic->sources, symbol,
                        ARENA_COPY(arena, Source, (&(Source){input, axis}), 1));
        }
    }
    return critic;
}

static PRINTF_LIKE(3, 4) void say(const Critic *critic, Complaint *complaint, const char *format,
                                  ...)
{
    if (!complaint->phrases.count)
        LIST_PUSH(critic->arena, &complaint->phrases, (Phrase){""});
    Phrase *last = &complaint->phrases.items[complaint->phrases.count - 1];
    Text text = {.arena = critic->arena};
    text_put(&text, last->text);
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    last->text = text_string(&text);
}

/* Some text must have been said first. */
static void say_number(const Critic *critic, Complaint *complaint, Dim number)
{
    complaint->phrases.items[complaint->phrases.count - 1].number = number;
    LIST_PUSH(critic->arena, &complaint->phrases, (Phrase){""});
}

static void say_axis(const Critic *critic, Complaint *complaint, Source source, Dim extent)
{
    say(critic, complaint, "input '%s' has ", source.input->name);
    say_number(critic, complaint, extent);
    say(critic, complaint, " along axis %d", source.axis);
}

static Dim extent_at(const Source *source)
{
    return source->input->value->shape.dims[source->axis];
}

/* An input's axis, or a size that the model works out, whose name is TENSOR#LABEL. */
static bool is_known_to_users(const Critic *critic, const Atom *symbol)
{
    return map_get(&critic->sources, symbol) || strchr(symbol->name, '#');
}

static void say_symbol(const Critic *critic, Complaint *complaint, const Atom *symbol)
{
    const Source *source = map_get(&critic->sources, symbol);
    if (source) {
        say_axis(critic, complaint, *source, extent_at(source));
        return;
    }
    say(critic, complaint, "the data make the size '%s' ", symbol->name);
    say_number(critic, complaint, dim_of_atom(symbol));
}

/* Begins a sentence with the first few symbols, and then with `link` if there were any. */
static Complaint say_symbols(const Critic *critic, Atoms symbols, const char *link)
{
    Complaint complaint = {dim(1)};
    int named = 0;
    for (int i = 0; i < symbols.count && named < MOST_SOURCES_NAMED; i++) {
        if (!is_known_to_users(critic, symbols.items[i]))
            continue;
        say(critic, &complaint, "%s", named++ ? " and " : "");
        say_symbol(critic, &complaint, symbols.items[i]);
    }
    say(critic, &complaint, "%s", named ? link : "");
    return complaint;
}

static const char *demand_of(const Critic *critic, const Effect *check)
{
    const char *demand = check->kind == EFFECT_EQUAL       ? "must be equal"
                         : check->kind == EFFECT_BROADCAST ? "must be equal, or one of them 1"
                                                           : "is out of range";
    return check->is_explained ? check->what
                               : arena_format(critic->arena, "%s %s", check->what, demand);
}

/* The sentence for any check: the sizes that it rests on, and its two sides. */
static Complaint state_sides(const Critic *critic, const Effect *check, Atoms symbols)
{
    Complaint complaint = say_symbols(critic, symbols, ", but ");
    if (check->origin)
        say(critic, &complaint, "in %s, ", origin_string(critic->arena, check->origin));
    say(critic, &complaint, "%s", demand_of(critic, check));
    bool is_order = check->kind == EFFECT_AT_MOST;
    bool are_named = map_get(&critic->sources, dim_as_symbol(check->left)) &&
                     map_get(&critic->sources, dim_as_symbol(check->right));
    if (check->is_explained || (are_named && !is_order))
        return complaint;
    say(critic, &complaint, is_order ? ": " : "; they are ");
    say_number(critic, &complaint, check->left);
    say(critic, &complaint, is_order ? " must be at most " : " and ");
    say_number(critic, &complaint, check->right);
    return complaint;
}

/* Axes that share a label are solved for together, since in most runs they are equal. */
static bool are_peers(const Critic *critic, const Atom *a, const Atom *b)
{
    return a == b || (map_get(&critic->sources, a) && map_get(&critic->sources, b) &&
                      strcmp(a->name, b->name) == 0);
}

/* Adds the sentence that blames symbol `number` alone, if the check can be solved for it. */
static void blame(const Critic *critic, const Effect *check, Atoms symbols, int number,
                  Complaints *complaints)
{
    const Atom *symbol = symbols.items[number];
    Atoms peers = {0}, others = {0};
    for (int i = 0; i < symbols.count; i++)
        if (are_peers(critic, symbol, symbols.items[i]))
            LIST_PUSH(critic->arena, &peers, symbols.items[i]);
        else
            LIST_PUSH(critic->arena, &others, symbols.items[i]);
    Allowed allowed;
    if (!peers.count || peers.items[0] != symbol || !is_known_to_users(critic, symbol) ||
        !find_allowed(check, peers, others, &allowed))
        return;

    Dim size = dim_of_atom(symbol);
    Complaint complaint = {allowed_excludes(allowed, size)};
    for (int i = 1; i < peers.count; i++)
        complaint.applies =
            dim_min(complaint.applies, dim_test_equal(size, dim_of_atom(peers.items[i])));
    const Source *source = map_get(&critic->sources, symbol);
    int64_t step = source ? extent_at(source).sum->terms->coefficient : 1;
    say_symbol(critic, &complaint, symbol);
    say(critic, &complaint, ", but %s allows %s (%s)",
        check->origin ? origin_string(critic->arena, check->origin) : "the model",
        allowed_string(critic->arena, allowed, step), demand_of(critic, check));
    LIST_PUSH(critic->arena, complaints, complaint);
}

static void count_aliases(const Atom *leaf, void *count)
{
    if (leaf->kind == ATOM_ALIAS && ++*(int *)count <= MOST_SOLVED_ALIASES)
        dim_find_leaves(leaf->left, count_aliases, count);
}

static bool is_worth_solving(Critic *critic, const Effect *check, Atoms symbols)
{
    int aliases = 0;
    dim_find_leaves(check->left, count_aliases, &aliases);
    dim_find_leaves(check->right, count_aliases, &aliases);
    return aliases <= MOST_SOLVED_ALIASES && symbols.count <= MOST_SOLVED_SYMBOLS &&
           !(dim_as_symbol(check->left) && dim_as_symbol(check->right)) &&
           critic->solved_count++ < MOST_SOLVED_CHECKS;
}

Complaints complain_of_check(Critic *critic, const Effect *check)
{
    Atoms symbols =
        dim_symbols(critic->arena, critic->g->symbols, (Dim[]){check->left, check->right}, 2);
    Complaints complaints = {0};
    if (is_worth_solving(critic, check, symbols))
        for (int i = 0; i < symbols.count; i++)
            blame(critic, check, symbols, i, &complaints);
    LIST_PUSH(critic->arena, &complaints, state_sides(critic, check, symbols));
    return complaints;
}

Complaint complain_of_sizes(Critic *critic, Shape sizes, const char *problem)
{
    Atoms symbols = dim_symbols(critic->arena, critic->g->symbols, sizes.dims, sizes.rank);
    Complaint complaint = say_symbols(critic, symbols, ", so ");
    say(critic, &complaint, "%s", problem);
    return complaint;
}

const char *extents_string(Arena *arena, Range range, int64_t step)
{
    const char *multiples = step > 1 ? arena_format(arena, "multiples of %" PRId64 " ", step) : "";
    return arena_format(arena, "only %sfrom %" PRId64 " to %" PRId64, multiples, range.min,
                        range.max);
}

Complaint complain_of_axis(Critic *critic, const Port *input, int axis, Dim given)
{
    Dim extent = input->value->shape.dims[axis];
    const Source *first = map_get(&critic->sources, dim_stepped_symbol(extent));
    const Origin *objector = input->objectors ? input->objectors[axis] : NULL;
    Complaint complaint = {dim(1)};
    say_axis(critic, &complaint, (Source){input, axis}, given);
    say(critic, &complaint, ", but %s allows only ",
        objector ? origin_string(critic->arena, objector) : "the model");
    say_number(critic, &complaint, extent);
    if (first)
        say(critic, &complaint, ", which input '%s' has along axis %d", first->input->name,
            first->axis);
    return complaint;
}
