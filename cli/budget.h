/* --max-ram and --max-flash. */
#pragma once

#include "cli/model.h"

/* "256K" and the like, into an int64_t. */
bool parse_bytes(void *bytes, const char *value, Diagnostic *diagnostic);

/* The workspace, inputs, outputs and state of a lowered model; -1 if there is no bound. */
int64_t budget_ram_bytes(const Model *model);
/* Its weights, and the case of its self-test. The size of its code is the C compiler's affair. */
int64_t budget_flash_bytes(const Model *model);
/* Refuses a model that exceeds a limit, and names the tensors responsible. */
bool budget_check(const Model *model);
