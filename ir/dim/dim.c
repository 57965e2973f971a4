/* Symbols, and the operations on Dims that make atoms or look inside them. */
#include "ir/dim/polynomial.h"
#include "support/integers.h"

/* The sizes that cost models assume. 448 still fills tiles after an image network's five
 * halvings. */
enum { TYPICAL_SIZE = 448, TYPICAL_SMALL_SIZE = 2 };

Symbols *symbols_create(Arena *arena)
{
    Symbols *symbols = ARENA_NEW(arena, Symbols);
    symbols->arena = symbols->sums.arena = symbols->atoms.arena = symbols->proofs.arena = arena;
    symbols->alias_of_formula.arena = arena;
    symbols->broadcasts.arena = symbols->broadcast_of_alias.arena = arena;
    return symbols;
}

int symbols_count(const Symbols *symbols)
{
    return symbols->list.count;
}

static Dim add_symbol(Symbols *symbols, Atom atom)
{
    if (atom.range.min >= atom.range.max)
        return dim(atom.range.min);
    atom.id = symbols->list.count;
    atom.owner = symbols;
    atom.height = atom.is_index ? 1 + dim_height(atom.right) : 0;
    atom.is_bounded = atom.range.max < DIM_LIMIT - atom.is_index;
    atom.typical = smaller(larger(atom.typical, atom.range.min), atom.range.max);
    LIST_PUSH(symbols->arena, &symbols->list, ARENA_COPY(symbols->arena, Atom, &atom, 1));
    return dim_of_atom(symbols->list.items[atom.id]);
}

Dim dim_symbol(Symbols *symbols, const char *name, Range range)
{
    return add_symbol(symbols, (Atom){.name = name, .range = range, .typical = TYPICAL_SIZE});
}

Dim dim_small_symbol(Symbols *symbols, const char *name, Range range)
{
    return add_symbol(symbols, (Atom){.name = name, .range = range, .typical = TYPICAL_SMALL_SIZE});
}

bool dim_is_small_symbol(Dim a)
{
    return dim_as_symbol(a) && dim_typical(a) <= TYPICAL_SMALL_SIZE;
}

Dim dim_index(Symbols *symbols, const char *name, Dim limit)
{
    int64_t most = dim_interval(limit).max;
    Range range = {0, most == INT64_MAX || most <= 0 ? most : most - 1};
    return add_symbol(symbols, (Atom){.name = name,
                                      .range = range,
                                      .is_index = true,
                                      .right = limit,
                                      .typical = TYPICAL_SIZE});
}

static const Atom *as_atom(Dim a)
{
    if (a.constant || dim_term_count(a) != 1)
        return NULL;
    const Term *term = a.sum->terms;
    return term->coefficient == 1 && term->factor_count == 1 ? term->factors[0] : NULL;
}

bool dim_is_leaf(Dim a)
{
    const Atom *atom = as_atom(a);
    return atom && atom_is_leaf(atom);
}

const Atom *dim_stepped_symbol(Dim a)
{
    if (dim_is_constant(a) || a.constant != 0 || a.sum->term_count != 1)
        return NULL;
    const Term *term = &a.sum->terms[0];
    return term->factor_count == 1 && term->factors[0]->kind == ATOM_SYMBOL ? term->factors[0]
                                                                            : NULL;
}

const Atom *dim_as_symbol(Dim a)
{
    const Atom *atom = as_atom(a);
    return atom && atom->kind == ATOM_SYMBOL ? atom : NULL;
}

static int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = b == -1 ? 0 : a % b;
        a = b;
        b = rest;
    }
    return a < 0 && a != INT64_MIN ? -a : a;
}

int64_t dim_content(Dim a)
{
    int64_t content = a.constant;
    for (int i = 0; a.sum && i < a.sum->term_count; i++)
        content = greatest_common_divisor(content, a.sum->terms[i].coefficient);
    return content;
}

static bool proves_index(Dim a, Dim limit)
{
    return dim_proves_at_most(dim(0), a) && dim_proves_less(a, limit);
}

/* (factor * p + r) / (factor * q) = p / q, if 0 <= r < factor. */
static bool cancel(Dim a, Dim b, Dim factor, Dim *quotient)
{
    if (dim_is_constant(factor) && factor.constant <= 1)
        return false;
    Dim p, q, r, rest;
    dim_long_divide(a, factor, &p, &r);
    dim_long_divide(b, factor, &q, &rest);
    if (!dim_is(rest, 0) || !dim_proves_at_most(dim(0), q) || !proves_index(r, factor))
        return false;
    *quotient = dim_div(p, q);
    return true;
}

/* Tries as the factor each common divisor of coefficients, and each atom of b's first term. */
static bool cancel_any(Dim a, Dim b, Dim *quotient)
{
    int64_t content = dim_content(b);
    for (int i = 0; i < dim_term_count(a); i++)
        if (cancel(a, b, dim(greatest_common_divisor(content, a.sum->terms[i].coefficient)),
                   quotient))
            return true;
    for (int i = 0; b.sum && i < b.sum->terms[0].factor_count; i++)
        if (cancel(a, b, dim_of_atom(b.sum->terms[0].factors[i]), quotient))
            return true;
    return false;
}

static int64_t divide_bound(int64_t bound, int64_t divisor)
{
    return bound == INT64_MIN || bound == INT64_MAX ? bound : floor_divide(bound, divisor);
}

static Range quotient_range(Range a, Range b)
{
    int64_t least = larger(b.min, 1), most = larger(b.max, 1);
    Range range = {divide_bound(a.min, a.min < 0 ? least : most),
                   divide_bound(a.max, a.max < 0 ? most : least)};
    if (b.min < 1)
        range = (Range){smaller(range.min, 0), larger(range.max, 0)};
    return range;
}

/* a / b, once long division has taken from `a` the terms that it usefully can. */
static Dim divide_remainder(Dim a, Dim b)
{
    Dim quotient;
    if (dim_is(a, 0) || proves_index(a, b))
        return dim(0);
    if (cancel_any(a, b, &quotient))
        return quotient;
    /* (n / d + k) / b = (n + k * d) / (d * b) */
    const Atom *inner = as_atom((Dim){0, a.sum});
    if (inner && inner->kind == ATOM_QUOTIENT && dim_is_constant(inner->right) &&
        dim_is_constant(b) && inner->right.constant <= DIM_LIMIT && b.constant <= DIM_LIMIT)
        return dim_div(dim_madd(inner->right, dim(a.constant), inner->left),
                       dim_mul(inner->right, b));
    return dim_intern_atom(ATOM_QUOTIENT, a, b, quotient_range(dim_range(a), dim_range(b)));
}

Dim dim_div(Dim a, Dim b)
{
    if (dim_is_constant(b) && (dim_is_constant(a) || b.constant <= 0))
        return dim(floor_divide(a.constant, b.constant));
    Dim quotient, remainder;
    dim_long_divide(a, b, &quotient, &remainder);
    /* A dividend that may be negative costs more at run time than the simpler form saves. */
    if (!dim_is_constant(b) && !dim_proves_at_most(dim(0), remainder))
        return divide_remainder(a, b);
    return dim_add(quotient, divide_remainder(remainder, b));
}

Dim dim_ceil_div(Dim a, Dim b)
{
    if (dim_is_constant(a) && dim_is_constant(b) && b.constant > 0)
        return dim(ceil_div(a.constant, b.constant));
    return dim_div(dim_offset(dim_add(a, b), -1), b);
}

Dim dim_mod(Dim a, Dim b)
{
    return dim_sub(a, dim_mul(b, dim_div(a, b)));
}

Dim dim_round_up(Dim a, int64_t multiple)
{
    return dim_scale(dim_ceil_div(a, dim(multiple)), multiple);
}

static Dim extreme(AtomKind kind, Dim a, Dim b)
{
    bool is_min = kind == ATOM_MIN;
    if (dim_proves_at_most(a, b))
        return is_min ? a : b;
    if (dim_proves_at_most(b, a))
        return is_min ? b : a;
    Range x = dim_range(a), y = dim_range(b);
    Range range = {(x.min < y.min) == is_min ? x.min : y.min,
                   (x.max < y.max) == is_min ? x.max : y.max};
    return dim_compare(a, b) < 0 ? dim_intern_atom(kind, a, b, range)
                                 : dim_intern_atom(kind, b, a, range);
}

Dim dim_min(Dim a, Dim b)
{
    return extreme(ATOM_MIN, a, b);
}

Dim dim_max(Dim a, Dim b)
{
    return extreme(ATOM_MAX, a, b);
}

Dim dim_test_less(Dim a, Dim b)
{
    if (dim_proves_less(a, b))
        return dim(1);
    if (dim_proves_at_most(b, a))
        return dim(0);
    return dim_min(dim_max(dim_sub(b, a), dim(0)), dim(1));
}

Dim dim_test_equal(Dim a, Dim b)
{
    return dim_sub(dim(1), dim_max(dim_test_less(a, b), dim_test_less(b, a)));
}

Dim dim_select(Dim truth, Dim a, Dim b)
{
    return dim_madd(truth, dim_sub(a, b), b);
}

static bool atom_mentions(const Atom *atom, const Atom *symbol)
{
    if (atom->kind == ATOM_SYMBOL)
        return atom == symbol;
    if (atom->kind == ATOM_ALIAS)
        return symbol_set_has(atom->symbols, symbol);
    return dim_mentions(atom->left, symbol) || dim_mentions(atom->right, symbol);
}

bool dim_mentions(Dim a, const Atom *symbol)
{
    for (int i = 0; i < dim_term_count(a); i++)
        for (int j = 0; j < a.sum->terms[i].factor_count; j++)
            if (atom_mentions(a.sum->terms[i].factors[j], symbol))
                return true;
    return false;
}

/* A substitution: one Dim for one symbol, or else constant `values` for all symbols. */
typedef struct Replacement {
    const Atom *symbol;
    Dim value;
    const int64_t *values;
    Table aliases; /* With `values`: memoizes each alias. The first entry creates its arena. */
} Replacement;

static Dim replace(Dim a, Replacement *replacement);

static bool is_evaluated(const Atom *alias, void *context)
{
    return map_get(&((Replacement *)context)->aliases, alias) != NULL;
}

static void evaluate_alias(const Atom *alias, void *context)
{
    Replacement *replacement = context;
    Dim value = replace(alias->left, replacement);
    map_put(&replacement->aliases, alias, ARENA_COPY(replacement->aliases.arena, Dim, &value, 1));
}

static Dim replace_leaf(const Atom *leaf, Replacement *replacement)
{
    if (replacement->symbol)
        return leaf->kind == ATOM_ALIAS ? replace(leaf->left, replacement) : replacement->value;
    if (!replacement->values)
        return dim(leaf->typical);
    if (leaf->kind == ATOM_SYMBOL)
        return dim(replacement->values[leaf->id]);
    Table *aliases = &replacement->aliases;
    aliases->arena = aliases->arena ? aliases->arena : arena_create();
    alias_resolve(aliases->arena, leaf, is_evaluated, evaluate_alias, replacement);
    return *(const Dim *)map_get(aliases, leaf);
}

static Dim replace_atom(const Atom *atom, Replacement *replacement)
{
    if (replacement->symbol && !atom_mentions(atom, replacement->symbol))
        return dim_of_atom(atom);
    if (atom_is_leaf(atom))
        return replace_leaf(atom, replacement);
    Dim left = replace(atom->left, replacement), right = replace(atom->right, replacement);
    return atom->kind == ATOM_QUOTIENT ? dim_div(left, right) : extreme(atom->kind, left, right);
}

static Dim replace(Dim a, Replacement *replacement)
{
    Dim total = dim(a.constant);
    for (int i = 0; i < dim_term_count(a); i++) {
        const Term *term = &a.sum->terms[i];
        Dim product = dim(term->coefficient);
        for (int j = 0; j < term->factor_count; j++)
            product = dim_mul(product, replace_atom(term->factors[j], replacement));
        total = dim_add(total, product);
    }
    return total;
}

Dim dim_substitute(Dim a, const Atom *symbol, Dim replacement)
{
    return dim_mentions(a, symbol) ? replace(a, &(Replacement){symbol, replacement, NULL}) : a;
}

int64_t dim_evaluate(Dim a, const int64_t *values)
{
    Replacement replacement = {.values = values};
    int64_t value = replace(a, &replacement).constant;
    arena_destroy(replacement.aliases.arena);
    return value;
}

int64_t dim_typical(Dim a)
{
    return replace(a, &(Replacement){0}).constant;
}
