/* --on c: builds the generated C with $CC and $CFLAGS, beside a small program that calls it. */
#pragma once

#include "cli/engine.h"

bool driver_run(Model *model, Job job, Outcome *outcome);
