/* --state OUT=IN */
#pragma once

#include "cli/model.h"

bool parse_state(void *options, const char *value, Diagnostic *diagnostic); /* Options */
/* Finds the pairs while the graph is as imported. But for generated C, they leave its signature. */
bool state_prepare(Model *model);
