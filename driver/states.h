/* --state OUT=IN: an output that becomes an input of the next run. */
#pragma once

#include "driver/back_end.h"

/* What a first import tells the second. */
typedef struct StateOptions {
    Strings inputs;
    /*
     * The states' dimensions that the model forces to be a constant or an input's. With these, a
     * cache is appended to in place, and a state has the fixed shape that generated C needs.
     */
    LIST(DimOption) dims;
} StateOptions;

StateOptions states_options(const Driver *driver, const ImportedModel *model);
/* Pairs the outputs and inputs that --state names. NULL after a failure. */
const Interface *states_bind(const Driver *driver, const ImportedModel *model);
