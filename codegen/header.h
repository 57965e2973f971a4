/* The C header that comes with a compiled model. */
#pragma once

#include "ir/program.h"

/* Whether PREFIX_run exists: every size has a bound. */
bool header_has_run(const Program *program);
/* What PREFIX_run needs for the workspace, the scratch and the frame together. */
int64_t header_workspace_bytes(const Program *program);

/* `prefix` is a C identifier. With `has_sessions`, the header holds all of runtime/onnxcc.h too. */
void header_print(Text *text, const Program *program, const char *prefix, bool has_sessions);
