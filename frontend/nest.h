/* Building the loops of tensor IR from a node's subgraphs. */
#pragma once

#include "frontend/importer.h"

/* A loop's body while it is built. What it reads of the graph around it becomes an input. */
struct Nest {
    Scope scope;
    Table captured;  /* From a value outside to the same inside. */
    Values operands; /* For each input of the body so far. */
    Values inputs;   /* Those of the inputs that are carried... */
    Values initial;  /* ...and their operands. */
    Loop loop;
};

Nest *nest_open(const Scope *outer);
/* A new size of the loop. The caller sets its `next`, with nest_resize. */
Dim nest_add_size(Nest *nest, const char *label, Dim first, int64_t most);
void nest_resize(Nest *nest, Dim size, Dim next);
/* Each of the shape's extents is the initial value's, or a size. */
Value nest_carry(Nest *nest, Value initial, Shape shape);
/* `outputs` are the next carried values and then any to stack. Gives the loop's results. */
const Value *nest_close(Nest *nest, Dim trips, Values outputs);

/* A checkpoint to which a lowering can roll back, if the approach that it tried has failed. */
typedef struct Attempt {
    Graph *g;
    int effect_count;
} Attempt;

Attempt attempt_begin(Graph *g);
/* Returns the failure's message, or NULL if there was none. */
const char *attempt_undo(Attempt attempt);

/* branches.c */

/* The two sides of a condition, by its value, while they are lowered. */
typedef struct Branches {
    const Scope *scope;
    Dim holds;
    int usual; /* As in Forms */
    Nest *nests[2];
} Branches;

Branches branches_open(const Scope *scope, Dim holds, int usual);
/* If what was tried since has failed as one branch alone may: rolls back, and says why. Otherwise
 * NULL. */
const char *branch_failure(Attempt attempt, const Importer *importer);
/* `results` has the items of each side. Returns false if two of them cannot be joined. */
bool branches_join(const Branches *branches, Item *const *results, Items joined);

/* iterate.c */

typedef struct Trip {
    const Scope *scope; /* Values of the node's graph must pass through scope_capture. */
    Dim number;
    const Item *carried;
    Item *results; /* To fill in: the next carried items, and then tensors to stack. */
    Value goes_on; /* The loop's condition, to fill in if it has one. */
} Trip;

typedef struct Iteration Iteration;

struct Iteration {
    const Scope *scope;
    Dim trips; /* At most. */
    const Item *initial;
    int carried_count, stacked_count;
    void (*lower_trip)(const Iteration *iteration, Trip *trip);
    const void *context;
    bool keeps_shapes; /* The carried items must keep their shapes, and the run checks that. */
};

/* Fills in the last carried items, and then the stacked tensors. */
void iterate(const Iteration *iteration, Item *results);
/* A one-element tensor as 0 or 1. */
Dim define_truth(Graph *g, Value condition);
