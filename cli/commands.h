/* Each command does its work and appends its report. A failure is in the model's diagnostic. */
#pragma once

#include "cli/model.h"

bool command_compile(Model *model, Text *report);
bool command_inspect(Model *model, Text *report);
bool command_run(Model *model, Text *report);
bool command_bench(Model *model, Text *report);
/* With STATUS_DIFFERENT, the report is whole. */
bool command_verify(Model *model, Text *report);
