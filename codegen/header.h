/* The C header that comes with a compiled model, and the facts on which its code must agree. */
#pragma once

#include "ir/program.h"
#include "runtime/onnxcc.h"

/* Whether PREFIX_run exists: every size has a bound. */
bool header_has_run(const Program *program);
/* If it does not, the reason and the way out, as the end of a sentence. */
const char *header_missing_bound(Arena *arena, const Program *program);
/* What PREFIX_run needs for the workspace and the scratch together; -1 if there is no bound. */
int64_t header_workspace_bytes(const Program *program);

enum onnxcc_status header_error_code(ErrorKind kind);
enum onnxcc_type header_type_code(Type type);

/* `prefix` is a C identifier. With `has_sessions`, the header holds all of runtime/onnxcc.h too. */
void header_print(Text *text, const Program *program, const char *prefix, bool has_sessions);
