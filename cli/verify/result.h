/* What `verify` finds out, and its three forms of report: text, JSON and HTML. */
#pragma once

#include "cli/verify/subject.h"

/*    name  in JSON  in the table */
#define VERDICTS(X)                                                                   \
    X(AGREES, "agrees", "agrees")                                                     \
    X(SKIPPED, "skipped", "skipped")                                                  \
    X(ROUNDING, "rounding", "agrees but for rounding")                                \
    /* The rest are faults. */                                                        \
    X(KERNEL, "kernel", "a kernel is wrong")                                          \
    X(PASS, "pass", "a pass is wrong")                                                \
    X(UNSTEADY, "unsteady", "each kernel is right alone, but not the run as a whole") \
    X(UNEXPLAINED, "unexplained", "differs by more than rounding explains")           \
    X(FAILED, "failed", "it fails where the evaluator runs")                          \
    X(BITS, "bits", "its bits differ, in spite of --exact")                           \
    X(TOLERANCE, "tolerance", "rounding has built up beyond --tolerance")             \
    X(OTHER_SIDE, "disagrees", "disagrees with the evaluator by more than rounding explains")

typedef enum Verdict {
#define X(name, key, words) VERDICT_##name,
    VERDICTS(X)
#undef X
} Verdict;

typedef LIST(const Origin *) Origins;

/* The error at one kernel's output: a point in the plot of --report. */
typedef struct Point {
    const Origin *origin; /* May be NULL. */
    double error;         /* In the free run, where errors accumulate */
    double own_error;     /* Of its kernel alone, on the evaluator's inputs */
    Type type;
    bool strays; /* Either error is beyond the tolerance */
    bool is_fault;
} Point;

/* The result for one target, or for the "other side": stored outputs, or another runtime. */
typedef struct Result {
    const char *name;
    const BackEnd *back_end; /* NULL for the other side */
    Verdict verdict;
    const char *device;
    const char *remark;    /* Why it was skipped or failed, or what its bits differ from; or NULL */
    const Tensor *outputs; /* NULL if it did not run */
    Difference overall;    /* From the evaluator's outputs */

    /* Where the difference begins. What is not known is zero. */
    const char *pass;
    const LaunchRecord *launch;
    Origins suspects; /* In the model's order */
    const Origin *node;
    Difference local;  /* At that place. It has no name if no ONNX tensor has its layout. */
    const char *repro; /* The command that shows it */
    int repro_nodes;

    LIST(Point) points; /* Empty if the kernels were not probed */
} Result;

typedef struct Verification {
    const Subject *subject;
    bool is_seeded;
    LIST(const char *) warnings;
    LIST(Result) results;
} Verification;

bool verdict_is_fault(Verdict verdict);
/* The verdict, which also owns up to tensors that stray where the outputs do not. */
const char *result_words(const Result *result);

typedef struct Fact {
    const char *label, *text;
} Fact;

typedef LIST(Fact) Facts;

/* What there is to say beyond the verdict, for people. */
Facts result_facts(const Result *result, Arena *arena);
/* "2.1e-07" */
const char *error_string(Arena *arena, double error);

void verification_print(Text *text, const Verification *verification);
void verification_print_json(Text *text, const Verification *verification);
/* One HTML page, which needs no other file. */
void verification_print_page(Text *text, const Verification *verification);
