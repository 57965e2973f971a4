/* A program's block of weights as a file of its own. */
#pragma once

#include "ir/program.h"
#include "support/diagnostic.h"

/* Each lies at its offset. Zeros fill the gaps, and the end up to `size`. */
bool weight_file_write(const char *path, const Program *program, int64_t size,
                       Diagnostic *diagnostic);
