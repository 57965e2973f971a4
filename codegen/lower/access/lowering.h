/* The state of lowering a graph and its fallbacks, which all kernels and the entry function share.
 */
#pragma once

#include "codegen/lower/access/constants.h"
#include "codegen/lower/plan/group.h"
#include "ir/kernel/program.h"

/* One block of weights. All the programs of a library read the same, and each may add to it. */
typedef struct WeightStore {
    int64_t bytes;
    int fewest_lanes; /* Of any of those programs' vectors */
    Constants constants;
    /* Each from an identity (constants.h): */
    Table stored;         /* To its StoredWeights (weights.h) */
    Table readers;        /* To its Readers (packing.c) */
    Table samples;        /* To its Sample (ties.c) */
    Table filter_surveys; /* To its FilterSurvey (winograd.h) */
} WeightStore;

typedef struct Lowering {
    Program *program;
    Arena *arena;      /* The program's. */
    Grouping grouping; /* Of the graph at hand. */
    bool is_fallback;  /* Whether that graph is one. */
    WeightStore *store;
    Table statuses;                  /* From the message of a kernel's error to its status. */
    Table weights;                   /* From a known Value's elements_identity to its Storage. */
    Table halvable;                  /* The known Values that --weights f16 applies to. */
    Table threshold_inputs;          /* The Values that thresholds.h finds. */
    Table small_weights;             /* From a Value of bytes to whether they fit 7 bits. */
    Table tied_tables, tied_weights; /* From such a Value to its Tie (ties.h). */
    LIST(Group) derivations;         /* Products of weights that are computed at load. */
    bool has_large_filters; /* The filters are too large to store in Winograd's expanded form. */
} Lowering;

/* The place of a stored value or a constant. A constant is evaluated on first use. */
Place lowering_place(Lowering *lowering, const Graph *g, Value v);
/*
 * Adds an error to the program, unless it is there, and returns its status code. Braces mark
 * placeholders in a message, so those in this one become parentheses.
 */
int lowering_add_error(Lowering *lowering, ErrorKind kind, const char *message);
const char *without_braces(Arena *arena, const char *text);
