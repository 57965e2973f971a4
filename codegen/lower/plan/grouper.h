/* What the files that implement group.h share. */
#pragma once

#include "codegen/lower/plan/group.h"

/* What is decided about one value. */
typedef struct Plan {
    const Place *place;
    Group *group;     /* The group that computes it. */
    bool is_in_place; /* Needs no group, as the part of a state that a run keeps. */

    /* What its users ask for. */
    Group *reader;         /* Reads each element once, at the position that it is working on... */
    Value through;         /* ...as seen through this view, if any. */
    bool is_shared;        /* Read in any other way. */
    int sharers, reducers; /* How many read it so, and how many of those are a reduction's terms. */
    bool must_store;
    int view_depth;

    int phase;
    LIST(Step) steps; /* The steps that run at its place in the graph's order. */
} Plan;

/* group.c */

Plan *plan_of(Grouping *grouping, Value v);
Storage *new_storage(Grouping *grouping, RegionKind region, int number, Value like);
Place place_reshaped(Place dense, Shape shape);
void set_place(Grouping *grouping, Value v, Place place);
const Place *ensure_place(Grouping *grouping, Value v);
/* Notes that v is read in no particular order, through `view_depth` views. */
void share_value(Grouping *grouping, Value v, int view_depth);
void add_copy(Grouping *grouping, Plan *when, Graph *g, Value v, Place destination);
/* Has v written straight to `destination` if it can be, and otherwise copied there at `when`. */
void deliver(Grouping *grouping, Plan *when, Graph *g, Value v, Place destination);
void append_steps(Grouping *grouping, Plan *to, const Plan *from);

/* How many new phases an effect begins. */
int phases_begun(const Effect *effect);
/* The graph's live values, each with its phase set, counting from `phase`. */
Values order_with_phases(Grouping *grouping, const Graph *g, int phase);
/* Adds the graph's steps to those of `when`. */
void plan_graph(Grouping *grouping, Graph *g, Values order, int phase, Plan *when);

/* group_loop.c */

Storage *storage_in(Grouping *grouping, Value like, int phase, Carriage *carriage);
/* Makes room for a value in the block of its carriage. */
void grow_block(const Grouping *grouping, const Storage *current);
/* A new input node with the type and shape of `like`, which is stored in `staged`. */
Value stand_in(Grouping *grouping, Value like, Storage *staged);
/* A loop's T_RESULT values, one per output of its body; NULL for those that are not used. */
Value *results_of(Grouping *grouping, const Loop *loop);
bool result_is_resized(Value result);
void plan_result(Grouping *grouping, Value result);
void plan_loop(Grouping *grouping, Graph *g, Value v);

/* group_state.c */

/* The phase in which the graph's own steps begin. */
int phase_after_states(Graph *g);
/* Places the states, and adds the steps that come before and after the graph's own. */
void plan_states(Grouping *grouping, Graph *g, Plan *before, Plan *after);
