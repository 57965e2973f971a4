/* bench --profile: where the time of a run goes. */
#pragma once

#include "cli/model.h"
#include "cli/timing.h"

/* `times` has an entry for each of the program's launches. */
void profile_print(Text *report, const Model *model, const LaunchTime *times);
/* The member "launches", after a comma. */
void profile_print_json(Text *report, const Model *model, const LaunchTime *times);
