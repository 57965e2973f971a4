/* The state of lowering a graph and its fallbacks, which all kernels and the entry function share.
 */
#pragma once

#include "codegen/lower/access/constants.h"
#include "codegen/lower/plan/group.h"
#include "ir/kernel/program.h"

typedef struct Lowering {
    Program *program;
    Arena *arena;      /* The program's. */
    Grouping grouping; /* Of the graph at hand. */
    bool is_fallback;  /* Whether that graph is one. */
    Constants constants;
    Table statuses;         /* From the message of a kernel's error to its status. */
    Table weights;          /* From a known Value's constant_identity to its Place. */
    Table halvable;         /* The known Values that --weights f16 applies to. */
    Table threshold_inputs; /* The Values that thresholds.h finds. */
    Table filter_surveys; /* From a filter's constant_identity to its FilterSurvey (winograd.h). */
    LIST(Group) derivations; /* Products of weights that are computed at load. */
    bool has_large_filters;  /* The filters are too large to store in Winograd's expanded form. */
} Lowering;

/* The place of a stored value or a constant. A constant is evaluated on first use. */
const Place *lowering_place(Lowering *lowering, const Graph *g, Value v);
/*
 * Adds an error to the program, unless it is there, and returns its status code. Braces mark
 * placeholders in a message, so those in this one become parentheses.
 */
int lowering_add_error(Lowering *lowering, ErrorKind kind, const char *message);
const char *without_braces(Arena *arena, const char *text);
