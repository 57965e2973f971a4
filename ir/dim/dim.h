/* Symbolic integers (index expressions): tensor dimensions, the elements of small integer tensors,
 * and the indices inside kernels. This folder takes symbols with bounds, and gives simplified
 * formulas of them and proofs of inequalities. Read this header first, then shape.h.
 *
 * A Dim is a polynomial over atoms, in a canonical form, so equal forms compare equal. An atom is a
 * symbol, or the floor quotient, minimum or maximum of two Dims. Every symbol has bounds, and the
 * constructors use them to simplify.
 *
 * An atom may also be an alias: a name for a long formula. The constructors and the prover see only
 * its range, so a formula that uses an alias costs no more than one that uses a symbol. Symbols and
 * aliases are the leaves of a formula. */
#pragma once

#include "runtime/abi.h"
#include "support/text.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct Symbols Symbols; /* Owns symbols and every Dim made from them. */
typedef struct DimSum DimSum;
typedef struct Atom Atom;

typedef struct Dim {
    int64_t constant;
    const DimSum *sum; /* The variable part; NULL in a constant. */
} Dim;

typedef struct Range {
    int64_t min, max; /* INT64_MIN and INT64_MAX stand for no bound. */
} Range;

typedef enum AtomKind { ATOM_SYMBOL, ATOM_QUOTIENT, ATOM_MIN, ATOM_MAX, ATOM_ALIAS } AtomKind;

/* Bit i stands for the symbol whose id is i. */
typedef struct SymbolSet {
    int word_count;
    uint64_t *words;
} SymbolSet;

struct Atom {
    AtomKind kind;
    Range range;
    Dim left, right;   /* The operands. An alias has its formula on the left. */
    int height;        /* 0 in a leaf that is no index; otherwise above that of its operands. */
    int id;            /* Symbols, and likewise aliases, count from 0 in order of creation. */
    const char *name;  /* A symbol's label, which is any text; an alias's, which is a word. */
    bool is_index;     /* A symbol that lies in 0 <= symbol < right. */
    bool is_bounded;   /* Of a leaf; see dim_is_bounded. */
    int64_t typical;   /* A leaf's estimated value, for cost models. */
    SymbolSet symbols; /* The symbols that an alias depends on. */
    Symbols *owner;
};

typedef LIST(const Atom *) Atoms;

static inline bool atom_is_leaf(const Atom *atom)
{
    return atom->kind == ATOM_SYMBOL || atom->kind == ATOM_ALIAS;
}

typedef struct Term {
    int64_t coefficient;
    int factor_count;
    const Atom *const *factors;
} Term;

struct DimSum {
    int term_count;
    const Term *terms;
    Range range;
    int64_t length; /* See dim_length. */
    Symbols *owner;
};

Symbols *symbols_create(Arena *arena);
int symbols_count(const Symbols *symbols);

static inline Dim dim(int64_t constant)
{
    return (Dim){constant, NULL};
}

static inline bool dim_is_constant(Dim a)
{
    return !a.sum;
}

static inline int dim_term_count(Dim a)
{
    return a.sum ? a.sum->term_count : 0;
}

/* Provably equal. False means only "not proved". */
static inline bool dim_equal(Dim a, Dim b)
{
    return a.constant == b.constant && a.sum == b.sum;
}

static inline bool dim_is(Dim a, int64_t constant)
{
    return dim_equal(a, dim(constant));
}

/* A new symbol, distinct from all others whatever its name; a constant if min == max. */
Dim dim_symbol(Symbols *symbols, const char *name, Range range);
/* The same, for a size that cost models should assume to be small, such as a batch. */
Dim dim_small_symbol(Symbols *symbols, const char *name, Range range);
bool dim_is_small_symbol(Dim a);
/* A new symbol with 0 <= symbol < limit, or 0 if the limit is at most 1. */
Dim dim_index(Symbols *symbols, const char *name, Dim limit);
Dim dim_of_atom(const Atom *atom);
/* The symbol that `a` is, or NULL. */
const Atom *dim_as_symbol(Dim a);
/* The symbol of which `a` is an integer multiple, or NULL. */
const Atom *dim_stepped_symbol(Dim a);

/*
 * Constants wrap on overflow. Division rounds down, and a divisor is never negative. x / 0 never
 * traps. It is 0, unless the divisor cancelled out: n * m / m is n for every m.
 */
Dim dim_add(Dim a, Dim b);
Dim dim_sub(Dim a, Dim b);
Dim dim_mul(Dim a, Dim b);
Dim dim_div(Dim a, Dim b);
Dim dim_ceil_div(Dim a, Dim b);
Dim dim_mod(Dim a, Dim b); /* a - b * (a / b) */
Dim dim_min(Dim a, Dim b);
Dim dim_max(Dim a, Dim b);
Dim dim_offset(Dim a, int64_t constant);
Dim dim_scale(Dim a, int64_t constant);
Dim dim_madd(Dim a, Dim b, Dim c); /* a * b + c */
Dim dim_round_up(Dim a, int64_t multiple);

/* The interned alias of this formula. A constant or a leaf is returned as it is. */
Dim dim_alias(const char *name, Dim a);
/* `a` itself if its formula is short; otherwise an alias times the GCD of its coefficients. */
Dim dim_shorten(Dim a);
/* total + part, for a running sum whose formula must stay short. Equal parts give equal totals. */
Dim dim_accumulate(Dim total, Dim part);
/* Calls `resolve` on the aliases that this one depends on, and then on it, skipping those that are
 * done. `resolve` must leave its alias done. */
void alias_resolve(Arena *arena, const Atom *alias,
                   bool (*is_done)(const Atom *alias, void *context),
                   void (*resolve)(const Atom *alias, void *context), void *context);

/* The extent to which two broadcast, in the runs where they are equal or one of them is 1. */
Dim dim_broadcast(Dim a, Dim b);
/* Whether `whole` is `part`, or came of broadcasting it with others. */
bool dim_broadcast_includes(Dim whole, Dim part);

/* Truth values are Dims too: 1 or 0. */
Dim dim_test_less(Dim a, Dim b);
Dim dim_test_equal(Dim a, Dim b);
Dim dim_select(Dim truth, Dim a, Dim b);

Range dim_range(Dim a);
/* Whether the symbols that can make it large have bounds below DIM_LIMIT. */
bool dim_is_bounded(Dim a);
bool dim_proves_at_most(Dim a, Dim b);
bool dim_proves_less(Dim a, Dim b);
bool dim_proves_unequal(Dim a, Dim b);
/* An estimate for cost models: each symbol counts as a moderate size within its bounds. */
int64_t dim_typical(Dim a);

/*
 * How many atoms it takes to write `a` out, saturating. Since atoms share their operands, each
 * operation can double it, and with it the time that proofs, substitution and printing take.
 */
int64_t dim_length(Dim a);
/* Visits each place in the formula where a symbol or an alias stands. */
void dim_find_leaves(Dim a, void (*visit)(const Atom *leaf, void *context), void *context);
/* The functions from here on also look into the formulas of aliases. */
bool dim_mentions(Dim a, const Atom *symbol);
/* The symbols that some Dims mention, oldest first. */
Atoms dim_symbols(Arena *arena, const Symbols *symbols, const Dim *dims, int count);
Dim dim_substitute(Dim a, const Atom *symbol, Dim replacement);
/* `values` is indexed by symbol id. */
int64_t dim_evaluate(Dim a, const int64_t *values);

/* An alias is printed by its name and number: "size.3". */
void dim_print(Text *text, Dim a);
const char *dim_string(Arena *arena, Dim a);
