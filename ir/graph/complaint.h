/* What a failed check tells the user: which input and axis, what it was, what is allowed, and which
 * node objects. Compiled code and the evaluator say the same. No formula is ever shown. */
#pragma once

#include "ir/graph/graph.h"

/* Some text and then, unless it ends its sentence, a number from the run. */
typedef struct Phrase {
    const char *text;
    Dim number;
} Phrase;

typedef struct Complaint {
    Dim applies; /* 1 in the runs that this sentence describes, and otherwise 0 */
    LIST(Phrase) phrases;
} Complaint;

/* The first that applies is told. The last always does. */
typedef LIST(Complaint) Complaints;

/* Words the complaints of one graph and of the loops in it. */
typedef struct Critic Critic;

Critic *critic_create(const Graph *g, Arena *arena);
Complaints complain_of_check(Critic *critic, const Effect *check);
/* That `problem` follows from these sizes: "input 'x' has 9 along axis 0, so PROBLEM". */
Complaint complain_of_sizes(Critic *critic, Shape sizes, const char *problem);
/* What an axis of an input may be: "multiples of 32 from 32 to 640". */
const char *extents_string(Arena *arena, Range range, int64_t step);
/* That an axis of an input has the extent `given`, and not the one that the graph declares. */
Complaint complain_of_axis(Critic *critic, const Port *input, int axis, Dim given);
