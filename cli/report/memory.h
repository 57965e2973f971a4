/* Where a model's RAM goes, and what less of it would cost. */
#pragma once

#include "driver/artifact.h"
#include "support/json.h"

void memory_print(Text *report, const Artifact *artifact);
void memory_put(json_t *root, const Artifact *artifact);
