/* Which kernels can work on strips, and how they read each other: for chains and pipelines alike.
 */
#pragma once

#include "codegen/lower/plan/reads.h"

/* The def-use summary of a storage. */
typedef struct Traffic {
    int writers;
    int first_writer, last_reader; /* Steps */
} Traffic;

/* A step of the program, as a possible stage. */
typedef struct Candidate {
    Group *group; /* NULL if the step cannot be a stage. */
    Reads reads;
} Candidate;

typedef struct StepSurvey {
    const Grouping *grouping;
    Candidate *candidates; /* For each step */
    Table traffic;
} StepSurvey;

StepSurvey survey_steps(const Grouping *grouping);
Traffic *traffic_of(StepSurvey *survey, const Storage *storage);

/* Whether the step alone writes its result, which is all of a storage in the workspace. */
bool writes_whole(StepSurvey *survey, int step);
/* Whether that could lie in a ring, if the stages ended with step `last`. */
bool can_be_inner(StepSurvey *survey, int step, int last);

/* How a stage reads a storage. */
typedef struct Use {
    bool by_anchor, by_epilogue;
    bool is_opaque; /* In a way that cannot be analyzed, as through a view. Prevents chaining. */
} Use;

Use find_use(const StepSurvey *survey, int step, const Storage *storage);
/* Of the group's anchor, or NULL. */
const Window *window_of(const Group *group);
