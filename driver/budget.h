/* The memory that a compiled model needs, and the limits on it: --max-ram and --max-flash. */
#pragma once

#include "driver/artifact.h"

Footprint footprint_of(const Program *program);

/* The workspace, inputs, outputs and states; -1 if there is no bound. */
int64_t budget_ram_bytes(const Artifact *artifact);
/* The weights and the data of the self-test. Only the C compiler knows the size of the code. */
int64_t budget_flash_bytes(const Artifact *artifact);
/* Whether it is within --max-ram and --ram. */
bool budget_holds_ram(const Artifact *artifact);
/* Refuses a model that exceeds a limit, and names the tensors responsible. */
bool budget_check(const Artifact *artifact);
