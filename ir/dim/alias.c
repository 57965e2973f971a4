/* Aliases. A chain of them can be as long as the model, so nothing here follows one recursively:
 * each alias records its formula's range and symbols when it is made. */
#include "ir/dim/polynomial.h"
#include "support/integers.h"

/* A formula is long if it exceeds one of these. The sizes in real networks stay below them. */
enum { MOST_NESTING = 8, MOST_FACTORS = 8, LONGEST_FORMULA = 256 };

enum { WORD_BITS = 64 };

void dim_find_leaves(Dim a, void (*visit)(const Atom *leaf, void *context), void *context)
{
    for (int i = 0; i < dim_term_count(a); i++) {
        for (int j = 0; j < a.sum->terms[i].factor_count; j++) {
            const Atom *atom = a.sum->terms[i].factors[j];
            if (atom_is_leaf(atom)) {
                visit(atom, context);
            } else {
                dim_find_leaves(atom->left, visit, context);
                dim_find_leaves(atom->right, visit, context);
            }
        }
    }
}

static void count_words(const Atom *leaf, void *context)
{
    SymbolSet *set = context;
    int needed = leaf->kind == ATOM_ALIAS ? leaf->symbols.word_count : leaf->id / WORD_BITS + 1;
    set->word_count = (int)larger(set->word_count, needed);
}

static void set_bits(const Atom *leaf, void *context)
{
    SymbolSet *set = context;
    if (leaf->kind == ATOM_SYMBOL)
        set->words[leaf->id / WORD_BITS] |= (uint64_t)1 << leaf->id % WORD_BITS;
    for (int i = 0; i < leaf->symbols.word_count; i++)
        set->words[i] |= leaf->symbols.words[i];
}

static SymbolSet symbol_set_of(Arena *arena, const Dim *dims, int count)
{
    SymbolSet set = {0};
    for (int i = 0; i < count; i++)
        dim_find_leaves(dims[i], count_words, &set);
    set.words = ARENA_ARRAY(arena, uint64_t, set.word_count);
    for (int i = 0; i < count; i++)
        dim_find_leaves(dims[i], set_bits, &set);
    return set;
}

bool symbol_set_has(SymbolSet set, const Atom *symbol)
{
    int word = symbol->id / WORD_BITS;
    return word < set.word_count && set.words[word] >> symbol->id % WORD_BITS & 1;
}

Atoms dim_symbols(Arena *arena, const Symbols *symbols, const Dim *dims, int count)
{
    SymbolSet set = symbol_set_of(arena, dims, count);
    Atoms found = {0};
    for (int i = 0; i < set.word_count; i++)
        for (uint64_t word = set.words[i]; word; word &= word - 1)
            LIST_PUSH(arena, &found, symbols->list.items[i * WORD_BITS + __builtin_ctzll(word)]);
    return found;
}

static bool same_formula(const void *a, const void *b)
{
    return dim_equal(((const Atom *)a)->left, ((const Atom *)b)->left);
}

/* Interval arithmetic misses terms that cancel, as in n - 8 * (n / 8), so along a chain of aliases
 * a range could double at each step, and with it the memory reserved at compile time. The prover
 * tightens it. */
static Range proved_range(Dim a)
{
    Range range = dim_range(a);
    if (!dim_is_bounded(a) || !dim_proves_less(a, dim(range.max)))
        return range;
    for (int64_t least = larger(range.min, 0); least < range.max;) {
        int64_t middle = least + (range.max - least) / 2;
        if (dim_proves_at_most(a, dim(middle)))
            range.max = middle;
        else
            least = middle + 1;
    }
    return range;
}

Dim dim_new_alias(const char *name, Dim a, Range range)
{
    if (range.min == range.max)
        return dim(range.min);
    Symbols *owner = a.sum->owner;
    Atom alias = {.kind = ATOM_ALIAS,
                  .range = range,
                  .left = a,
                  .id = owner->aliases.count,
                  .name = name,
                  .is_bounded = dim_is_bounded(a),
                  .typical = dim_typical(a),
                  .symbols = symbol_set_of(owner->arena, &a, 1),
                  .owner = owner};
    LIST_PUSH(owner->arena, &owner->aliases, ARENA_COPY(owner->arena, Atom, &alias, 1));
    return dim_of_atom(owner->aliases.items[alias.id]);
}

static Dim make_alias(const char *name, Dim a, Range (*find_range)(Dim a))
{
    if (dim_is_constant(a) || dim_is_leaf(a))
        return a;
    Table *interned = &a.sum->owner->alias_of_formula;
    uint64_t hash = hash_pointer((uint64_t)a.constant, a.sum);
    const Atom *earlier = set_find(interned, hash, &(Atom){.left = a}, same_formula);
    if (earlier)
        return dim_of_atom(earlier);
    Dim alias = dim_new_alias(name, a, find_range(a));
    if (alias.sum)
        set_add(interned, hash, alias.sum->terms->factors[0]);
    return alias;
}

Dim dim_alias(const char *name, Dim a)
{
    return make_alias(name, a, dim_range);
}

/* A factor counts once in all the terms that have it, so (h + 1) * (w + 1) has two. */
static bool is_long(Dim a)
{
    if (dim_length(a) > LONGEST_FORMULA)
        return true;
    const Atom *factors[MOST_FACTORS];
    int count = 0;
    for (int i = 0; i < dim_term_count(a); i++) {
        for (int j = 0; j < a.sum->terms[i].factor_count; j++) {
            const Atom *atom = a.sum->terms[i].factors[j];
            int known = 0;
            while (known < count && factors[known] != atom)
                known++;
            if (known == MOST_FACTORS || atom->height > MOST_NESTING)
                return true;
            if (known == count)
                factors[count++] = atom;
        }
    }
    return false;
}

Dim dim_shorten(Dim a)
{
    if (!is_long(a))
        return a;
    int64_t content = larger(dim_content(a), 1);
    return dim_scale(make_alias("size", dim_div(a, dim(content)), proved_range), content);
}

Dim dim_accumulate(Dim total, Dim part)
{
    return dim_shorten(dim_add(total, part));
}

/* A depth-first search with an explicit stack. */
typedef struct Search {
    Arena *arena;
    bool (*is_done)(const Atom *alias, void *context);
    void *context;
    Atoms stack;
} Search;

static void push_if_pending(const Atom *leaf, void *context)
{
    Search *search = context;
    if (leaf->kind == ATOM_ALIAS && !search->is_done(leaf, search->context))
        LIST_PUSH(search->arena, &search->stack, leaf);
}

void alias_resolve(Arena *arena, const Atom *alias,
                   bool (*is_done)(const Atom *alias, void *context),
                   void (*resolve)(const Atom *alias, void *context), void *context)
{
    Search search = {arena, is_done, context};
    push_if_pending(alias, &search);
    while (search.stack.count) {
        int depth = search.stack.count;
        const Atom *top = search.stack.items[depth - 1];
        if (is_done(top, context)) {
            search.stack.count--;
            continue;
        }
        dim_find_leaves(top->left, push_if_pending, &search);
        if (search.stack.count == depth)
            resolve(top, context);
    }
}
