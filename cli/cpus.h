/* --cpu A,B,C: one library with code for several CPUs. */
#pragma once

#include "cli/model.h"

bool cpus_check_options(const Options *options, Diagnostic *diagnostic);
/* The first option given that needs a real CPU to compile for, or NULL. */
const char *cpus_native_option(const Options *options);
/* Gives the model a variant for each CPU, the most capable first, without its program. */
bool cpus_describe(Model *model);
