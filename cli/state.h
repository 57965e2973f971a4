/* --state OUT=IN */
#pragma once

#include "cli/model.h"

bool parse_state(void *options, const char *value, Diagnostic *diagnostic); /* Options */
/* Finds the pairs in the graph as imported. They leave the signature, except in generated C. */
bool state_prepare(Model *model);
