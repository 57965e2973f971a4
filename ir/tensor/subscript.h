/* --slice OUTPUT[...]: a part of an output, as numpy's basic indexing takes it. */
#pragma once

#include "ir/graph/graph.h"

typedef enum SelectorKind {
    SELECT_RANGE,    /* start:stop:step */
    SELECT_INDEX,    /* `start` alone, which drops the axis */
    SELECT_ELLIPSIS, /* All the axes that the other selectors leave */
    SELECT_NEW_AXIS, /* None */
} SelectorKind;

/* What stands between two commas. No number is larger in magnitude than DIM_LIMIT. */
typedef struct Selector {
    SelectorKind kind;
    bool has_start, has_stop;
    int64_t start, stop, step;
} Selector;

typedef struct Subscript {
    const char *output;
    const char *text; /* The whole option, for messages */
    LIST(Selector) selectors;
} Subscript;

typedef LIST(Subscript) Subscripts;

/* NULL if that output is given whole. */
const Subscript *subscript_for(Subscripts subscripts, const char *output);
/* An index along an open axis is checked in each run. */
Value subscript_apply(Graph *g, const Subscript *subscript, Value x);
/* That each names an output of g that is a tensor. */
bool subscripts_check(Subscripts subscripts, const Graph *g);
