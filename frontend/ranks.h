/*
 * Ranks that depend on the run, as after a Squeeze without axes. Such an item holds its elements in
 * a tensor of any shape, and lists the shapes that it may have. The nodes that read it are lowered
 * once for each (forks.c).
 */
#pragma once

#include "frontend/importer.h"

/* How many conditions may decide the ranks of one node's inputs. */
enum { MAX_RANK_CONDITIONS = 6 };

/* A tree of conditions, with a shape at each leaf. */
struct Forms {
    const Forms *sides[2]; /* For when `holds` is 0 and 1; NULL in a leaf */
    Dim holds;
    int usual; /* The side to keep to where only one can be compiled */
    Shape shape;
};

/* A condition whose value is known in a scope. */
struct Fact {
    Dim holds;
    int value;
    const Fact *earlier;
};

const Forms *forms_of_shape(Arena *arena, Shape shape);
const Forms *forms_either(Arena *arena, Dim holds, int usual, const Forms *no, const Forms *yes);
/* x, in each run with the shape that `forms` give it then. */
Item item_of_forms(const Scope *scope, Value x, const Forms *forms);

void scope_learn(Scope *scope, Dim holds, int value);
/* The constant that the condition is in this scope, or else the condition. */
Dim scope_decide(const Scope *scope, Dim holds);
/* What is left of the forms, given the scope's facts. */
const Forms *forms_in(const Scope *scope, const Forms *forms);
Item item_in(const Scope *scope, Item item);
/* Checks that a condition has this value, and learns so. `reason` is a clause. */
void scope_insist(Scope *scope, Dim holds, int value, const char *reason);
/* The item with its usual rank, which the run must then give it. */
Item pin_rank(Scope *scope, Item item, const char *reason);

const OpenRank *open_rank_of(Arena *arena, const Forms *forms);
