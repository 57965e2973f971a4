/*
 * Lowers a body's nodes in order. At one that reads a tensor of open rank, the lowering forks on
 * the condition that decides it, as if there were an If. The nodes that depend on that one are
 * lowered in both branches, until all that later nodes read has the same rank in both.
 */
#include "frontend/nest.h"

#include "frontend/ranks.h"

typedef struct Walk {
    Nodes nodes;
    Strings outputs;
    Table last_readers; /* From a name to the index of a node */
    Table is_output;
} Walk;

typedef struct Fork {
    Walk *walk;
    Scope *scope;
    Branches branches;
    int next[2];   /* The node that each branch has come to */
    Strings names; /* That the branches define, and that are still needed */
} Fork;

static int lower_from(Walk *walk, Scope *scope, int first);

static Strings reads_of(Arena *arena, const NodeProto *node)
{
    Strings reads = {0};
    add_reads(arena, &reads, node);
    return reads;
}

static void find_readers(Walk *walk, Arena *arena)
{
    walk->last_readers.arena = walk->is_output.arena = arena;
    for (int i = 0; i < walk->nodes.count; i++) {
        Strings reads = reads_of(arena, walk->nodes.items[i]);
        const int *index = ARENA_COPY(arena, int, &i, 1);
        for (int j = 0; j < reads.count; j++)
            names_put(&walk->last_readers, reads.items[j], index);
    }
    for (int i = 0; i < walk->outputs.count; i++)
        names_put(&walk->is_output, walk->outputs.items[i], walk);
}

static bool is_read_from(const Walk *walk, const char *name, int first)
{
    const int *reader = names_get(&walk->last_readers, name);
    return reader && *reader >= first;
}

/* The first condition that leaves open the rank of something that the node reads, or NULL. */
static const Forms *open_condition(const Scope *scope, const NodeProto *node)
{
    if (!scope->importer->has_open_ranks)
        return NULL;
    Strings reads = reads_of(scope->g->arena, node);
    for (int i = 0; i < reads.count; i++) {
        const Scope *owner = scope;
        while (owner->outer && !scope_binds(owner, reads.items[i]))
            owner = owner->outer;
        const Forms *forms = scope_peek(owner, reads.items[i]).forms;
        if (forms && forms_in(scope, forms)->sides[0])
            return forms_in(scope, forms);
    }
    return NULL;
}

static Scope *side_of(const Fork *fork, int side)
{
    return &fork->branches.nests[side]->scope;
}

static bool depends_on_fork(const Fork *fork, const NodeProto *node)
{
    Strings reads = reads_of(fork->scope->g->arena, node);
    for (int i = 0; i < reads.count; i++)
        if (scope_binds(side_of(fork, 0), reads.items[i]) ||
            scope_binds(side_of(fork, 1), reads.items[i]))
            return true;
    return open_condition(fork->scope, node) != NULL;
}

/* Adds the outputs of these nodes to the fork's names, and drops those that are read no more. */
static void update_names(Fork *fork, int first, int end)
{
    Arena *arena = fork->scope->g->arena;
    for (int i = first; i < end; i++) {
        const NodeProto *node = fork->walk->nodes.items[i];
        for (size_t j = 0; j < node->n_output; j++)
            if (scope_binds(side_of(fork, 0), node->output[j]))
                LIST_PUSH(arena, &fork->names, node->output[j]);
    }
    int kept = 0;
    for (int i = 0; i < fork->names.count; i++) {
        const char *name = fork->names.items[i];
        if (is_read_from(fork->walk, name, end) || names_get(&fork->walk->is_output, name))
            fork->names.items[kept++] = name;
    }
    fork->names.count = kept;
}

/* A short list of integers is likely a shape, which later nodes need at a fixed length. */
static bool are_alike(Item a, Item b)
{
    if (a.forms || b.forms || !items_match(a, b))
        return false;
    Value x = item_as_tensor(a), y = item_as_tensor(b);
    return !x || type_is_float(x->type) || constant_count(x->shape) > MAX_DIMS_ELEMENTS ||
           constant_count(y->shape) > MAX_DIMS_ELEMENTS || shape_equal(x->shape, y->shape);
}

static bool can_join(const Fork *fork)
{
    for (int i = 0; i < fork->names.count; i++) {
        const char *name = fork->names.items[i];
        if (is_read_from(fork->walk, name, fork->next[0]) &&
            !are_alike(scope_peek(side_of(fork, 0), name), scope_peek(side_of(fork, 1), name)))
            return false;
    }
    return true;
}

/* Takes both branches past the next node. Returns the side that failed, or -1. */
static int advance(Fork *fork)
{
    int first = fork->next[0];
    do {
        int side =
            fork->next[0] == fork->next[1] ? fork->branches.usual : fork->next[1] < fork->next[0];
        fork->next[side] = lower_from(fork->walk, side_of(fork, side), fork->next[side]);
        if (failed(fork->scope->g->diagnostic))
            return side;
    } while (fork->next[0] != fork->next[1]);
    update_names(fork, first, fork->next[0]);
    return -1;
}

static bool join(Fork *fork)
{
    Arena *arena = fork->scope->g->arena;
    int count = fork->names.count;
    Item *results[2];
    for (int side = 0; side < 2; side++) {
        results[side] = ARENA_ARRAY(arena, Item, count + 1);
        for (int i = 0; i < count; i++)
            results[side][i] = scope_lookup(side_of(fork, side), fork->names.items[i]);
    }
    Items joined = {ARENA_ARRAY(arena, Item, count + 1), count};
    if (!branches_join(&fork->branches, results, joined)) {
        t_fail(fork->scope->g, "a sequence holds tensors of one rank");
        return false;
    }
    for (int i = 0; i < count; i++)
        scope_bind(fork->scope, fork->names.items[i], joined.items[i]);
    return true;
}

/* Lowers the fork up to its join. Returns the side that could not be lowered, or -1. */
static int run_fork(Fork *fork, const Origin *origin)
{
    Graph *g = fork->scope->g;
    int failed_side = advance(fork);
    while (failed_side < 0 && !failed(g->diagnostic) && !can_join(fork)) {
        const NodeProto *node = fork->walk->nodes.items[fork->next[0]];
        if (depends_on_fork(fork, node)) {
            failed_side = advance(fork);
            continue;
        }
        lower_node(fork->scope, node);
        fork->next[1] = ++fork->next[0];
        update_names(fork, fork->next[0], fork->next[0]);
    }
    g->origin = origin;
    return failed(g->diagnostic) || join(fork) ? failed_side : !fork->branches.usual;
}

/* Returns the node at which to go on. */
static int fork_at(Walk *walk, Scope *scope, int first, const Forms *condition)
{
    Graph *g = scope->g;
    const NodeProto *node = walk->nodes.items[first];
    if (!check_fork_limits(scope)) {
        fail_context(g->diagnostic, "%s", node_string(g->arena, node));
        return first;
    }
    if (!walk->last_readers.arena)
        find_readers(walk, g->arena);
    Attempt attempt = attempt_begin(g);
    Fork fork = {
        walk, scope, branches_open(scope, condition->holds, condition->usual), {first, first}};
    for (int side = 0; side < 2; side++)
        side_of(&fork, side)->fork_depth++;
    const Origin *origin = origin_in(scope, node);
    int failed_side = run_fork(&fork, origin);

    /* The model may be meant for one of the ranks alone. Then a run must choose that one. */
    const char *failure = failed_side < 0 ? NULL : branch_failure(attempt, scope->importer);
    if (failure)
        scope_insist(scope, condition->holds, !failed_side,
                     arena_format(g->arena, "an input has another rank then, and %s", failure));
    g->origin = NULL;
    return failure && !failed(g->diagnostic) ? lower_from(walk, scope, first) : fork.next[0];
}

/* A condition that a subgraph had to pin, though the graph around it could have forked on it. */
static const Forms *pinned_needlessly(const Importer *importer, int first_pin, int first_new_symbol)
{
    for (int i = first_pin; i < importer->pinned.count && !importer->is_past_a_limit; i++) {
        const Forms *condition = importer->pinned.items[i];
        Atoms symbols = dim_symbols(importer->arena, importer->g->symbols, &condition->holds, 1);
        if (symbols.items[symbols.count - 1]->id < first_new_symbol)
            return condition;
    }
    return NULL;
}

/* Lowers one node or, if it forks, a few. Returns the node at which to go on. */
static int lower_from(Walk *walk, Scope *scope, int first)
{
    Importer *importer = scope->importer;
    const Forms *condition = open_condition(scope, walk->nodes.items[first]);
    if (condition)
        return fork_at(walk, scope, first, condition);

    Attempt attempt = attempt_begin(scope->g);
    int first_pin = importer->pinned.count, first_new_symbol = symbols_count(scope->g->symbols);
    lower_node(scope, walk->nodes.items[first]);
    condition = pinned_needlessly(importer, first_pin, first_new_symbol);
    importer->pinned.count = first_pin;
    if (!condition)
        return first + 1;
    attempt_undo(attempt);
    return fork_at(walk, scope, first, condition);
}

bool lower_nodes(Scope *scope, Nodes nodes, Strings outputs)
{
    Walk walk = {nodes, outputs};
    for (int next = 0; next < nodes.count && !failed(scope->g->diagnostic);)
        next = lower_from(&walk, scope, next);
    return !failed(scope->g->diagnostic);
}
