/* Compiled libraries, which the command reaches through the runner. */
#pragma once

#include "cli/engine.h"

/* Fills in the model's signature, machine and sizes from its library. */
bool library_describe(Model *model);
/* The library at `path` has the model's signature. */
bool library_run(const Model *model, const char *path, Job job, Outcome *outcome);
/* The same through another program, which takes `path` and the files of cli/wire.h. */
bool library_run_with(const Model *model, const char *runner, const char *path, Job job,
                      Outcome *outcome);
