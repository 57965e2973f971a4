/* What the files that implement ir/dim/dim.h share. */
#pragma once

#include "ir/dim/dim.h"
#include "support/table.h"

struct Symbols {
    Arena *arena;
    Atoms list, aliases; /* By id. */
    Table sums, atoms, proofs, alias_of_formula, broadcasts, broadcast_of_alias;
};

/* A total order by structure, so that no canonical form depends on an address. */
int dim_compare(Dim a, Dim b);

Dim dim_intern_atom(AtomKind kind, Dim left, Dim right, Range range);
/* Whether `a` is a symbol or an alias, and no more. */
bool dim_is_leaf(Dim a);
/* The first factor of `a` that has the greatest Atom.height, or NULL if all have height 0. */
const Atom *dim_highest(Dim a);
int dim_height(Dim a);
/* The greatest common divisor of the constant and the coefficients. */
int64_t dim_content(Dim a);
/* An alias that is distinct from any other of the same formula. */
Dim dim_new_alias(const char *name, Dim a, Range range);
bool symbol_set_has(SymbolSet set, const Atom *symbol);

/* a = divisor * quotient + remainder, moving into the quotient every term that divides evenly. */
void dim_long_divide(Dim a, Dim divisor, Dim *quotient, Dim *remainder);
/* a = base + atom * stride, where the atom is a factor of no term of either. */
bool dim_split_factor(Dim a, const Atom *atom, Dim *base, Dim *stride);

/* Interval arithmetic, which saturates. */
Range range_add(Range a, Range b);
Range range_mul(Range a, Range b);
Range dim_interval(Dim a);

int64_t floor_divide(int64_t a, int64_t b);
