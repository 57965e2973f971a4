/*
 * Planning takes a graph, and gives the program's steps: which values are fused into each kernel,
 * which are stored, and where. Read this file and group.c first, then memory.h.
 *
 * A group is one kernel. It stores its root, and computes its other members on the way: at most one
 * anchor (the heavy operator that decides the loop nest, such as a convolution), and the
 * elementwise epilogue between that and the root. Views cost nothing, since a kernel that reads one
 * only changes its addresses.
 *
 * A phase is a range of steps whose sizes are all known when it begins. A new one begins wherever a
 * size depends on data.
 */
#pragma once

#include "ir/graph/graph.h"
#include "ir/kernel/kernel.h"
#include "ir/target.h"

/* A dense block of memory. */
typedef struct Storage {
    RegionKind region;
    int number; /* As in a Binding. */
    Type type;
    Shape shape;
    const Origin *origin;      /* May be NULL. */
    int phase;                 /* The phase in which it is sized and first written. */
    int first_step, last_step; /* Its lifetime, counting steps from 1; 0 if it is never used. */
    struct Storage *reuses;    /* The storage that this one overwrites in place, or NULL. */
    Dim offset;                /* In bytes, from the start of its region. */
    struct Carriage *carriage; /* The carriage whose block or value this is; usually NULL. */
    bool is_ring;              /* It holds a pipeline's last lines, which wrap around axis 1. */
    bool is_given;             /* An input, and so in use from the start. */
} Storage;

/*
 * A loop-carried value whose shape changes from trip to trip. It has one storage for its shape
 * before the loop (`first`), in and after the loop (`current`), and as a trip ends (`next`).
 */
typedef struct Resized {
    Storage *first, *current, *next; /* A state may lack all but `current`. */
    Storage *staged;                 /* The next value, while the current one is still in use. */
    int state;                       /* Which one, if it is a state. */
} Resized;

/*
 * A block of memory that holds a loop's resized values end to end. Its start is fixed, and its end
 * moves from trip to trip, so everything that the body stores lies above it.
 */
typedef struct Carriage {
    const Loop *loop; /* NULL for states, whose block has two carriages. */
    Storage *block;
    LIST(Resized) values;
} Carriage;

typedef LIST(Storage *) Storages;

/* The element at a position lies at start + sum(position * strides). */
typedef struct Place {
    Storage *storage;
    Dim start;
    Shape strides;
} Place;

typedef struct Group {
    Graph *graph;
    Value root;
    Place destination;
    Value anchor;      /* May be NULL, or the root. */
    Values members;    /* Users before operands. Empty if the group only copies its root. */
    Values route;      /* The views through which the anchor's elements reach the root, in order. */
    int epilogue_cost; /* Rough instructions per element, outside the anchor. */
    bool is_on_planes; /* See planes.h. */
    bool writes_states;        /* It moves, clears or renews them. */
    bool is_shift;             /* It copies a state's end over its start, so the order matters. */
    const struct Chain *chain; /* If not NULL, the group stands for all its stages (chain.h). */
    const struct Turn *turn;   /* If not NULL, it is a stage of a pipeline (chain.h). */
} Group;

typedef enum StepKind {
    STEP_KERNEL,
    STEP_LOOP_BEGIN,
    STEP_LOOP_END,
    STEP_DEFINE,
    STEP_COMMIT, /* The run has succeeded, so the states may change. */
} StepKind;

typedef struct Step {
    StepKind kind;
    Group *group;     /* kernel */
    const Loop *loop; /* loop begin and end */
    /*
     * The rest is set only in steps that end a phase: the definition of a size, both ends of a loop
     * that is an effect, and the commit of a session's states.
     */
    const Graph *graph; /* The next phase goes on with this graph's effects... */
    int next_effect;    /* ...from this index. A definition's own effect precedes it. */
    int jump;           /* At a loop's begin, the phase after it; at its end, its head. */
} Step;

/* Whether the steps after this one overwrite a caller's states, and so make up Program.commit. */
bool step_begins_commit(const Step *step);

typedef struct Grouping {
    Arena *arena;
    const Target *target;
    LIST(Step) steps;
    Storages workspace;
    Storages outputs;
    LIST(Carriage *) carriages;
    LIST(LoopSize) kept;         /* The sizes that a session keeps from run to run. */
    LIST(int) lengths;           /* The indices there of the lengths that states are appended to. */
    const char *rewritten_state; /* The name of a state that is not just appended to, or NULL. */
    Table plans;                 /* From a Value to its Plan (grouper.h). */
} Grouping;

void group_graph(Grouping *grouping, Graph *g, const Target *target, Arena *arena);

/* Whether two graphs of one model keep a session's states in the same way, so that either can take
 * a run. */
bool states_lie_alike(const Grouping *a, const Grouping *b);

/* Where a value is stored; NULL if it is known, a view, or lives only in its group's registers. */
const Place *grouping_place(const Grouping *grouping, Value v);
bool grouping_is_member(const Grouping *grouping, const Group *group, Value v);
/* The group's iteration domain: the anchor's shape, or the root's if there is no anchor. */
Shape group_domain(const Group *group);

Place dense_place(Storage *storage);
Dim place_index(const Place *place, Shape position);
/* Follows `reuses`. */
Storage *storage_owner(Storage *storage);
Dim storage_bytes(const Storage *storage);
/* Whether this is a resized value's `first`, `current` or `next`, which lie within a block. */
bool storage_is_carried(const Storage *storage);
