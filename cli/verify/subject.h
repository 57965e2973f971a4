/*
 * The checks behind `onnxcc verify` (cli/verify.c). This folder takes a Subject, which is a model
 * with its inputs, and gives a Result for each target: whether it agrees with the evaluator, and if
 * not, where the difference begins. Read this header first, then checks.h and result.h.
 */
#pragma once

#include "cli/model/model.h"
#include "cli/verify/difference.h"

/* A graph on the way through the passes. */
typedef struct Stage {
    const char *pass; /* The pass that made it; NULL for the graph as imported */
    Graph *graph;
    const Tensor *outputs; /* The evaluator's; NULL until they are needed */
    bool is_cleared;       /* Its pass has been found right. */
} Stage;

typedef struct Subject {
    Model *model;
    const Tensor *inputs;
    LIST(Stage) stages;    /* As far as they have been needed */
    int last_shared_stage; /* Before a target's own pass; 0 until the passes have run */
    Table values;          /* From a Value as imported to its Tensor, filled on demand */
} Subject;

/* Takes an open model, and evaluates it. */
bool subject_begin(Subject *subject, Model *model, const Tensor *inputs);
/* The evaluator's outputs for the graph as imported. */
const Tensor *subject_reference(const Subject *subject);
Difference subject_compare(const Subject *subject, const Tensor *got, const Tensor *wanted,
                           double tolerance);

/* The number of the stage that this back end compiles, or -1 after a failure. */
int subject_last_stage(Subject *subject, const BackEnd *back_end);
/* The evaluator's outputs for that stage's graph. NULL after a failure. */
const Tensor *subject_outputs_at(Subject *subject, int stage);
/* Compiles that stage for the back end. The artifact lives in `arena`. NULL after a failure. */
const Artifact *subject_compile(Subject *subject, const BackEnd *back_end, Probes *probes,
                                Arena *arena);
/* One run on these inputs, with those of the options that the back end takes. */
Job subject_job(const Subject *subject, const BackEnd *back_end, const Tensor *inputs);
/* Compiles and runs. The outcome lives with the subject. */
bool subject_run(Subject *subject, const BackEnd *back_end, Outcome *outcome);

/* Evaluates those of the values that `kept` lacks, and adds them to it. */
bool keep_values(const Subject *subject, const Graph *g, Values values, Table *kept);

/* Gives the failure's message, and goes on as if there had been none. */
const char *subject_take_failure(const Subject *subject);
