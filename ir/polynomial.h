/* What the files that implement ir/dim.h share. */
#pragma once

#include "ir/dim.h"
#include "support/table.h"

struct Symbols {
    Arena *arena;
    int count;
    Table sums, atoms, proofs;
};

/* A total order by structure, so that no canonical form depends on an address. */
int dim_compare(Dim a, Dim b);

Dim dim_intern_atom(AtomKind kind, Dim left, Dim right, Range range);

/* a = divisor * quotient + remainder, moving into the quotient every term that divides evenly. */
void dim_long_divide(Dim a, Dim divisor, Dim *quotient, Dim *remainder);
/* a = base + atom * stride, where the atom is a factor of no term of either. */
bool dim_split_factor(Dim a, const Atom *atom, Dim *base, Dim *stride);

/* Interval arithmetic, which saturates. */
Range range_add(Range a, Range b);
Range range_mul(Range a, Range b);
Range dim_interval(Dim a);

int64_t floor_divide(int64_t a, int64_t b);
