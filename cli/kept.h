/* What --weights f16 leaves in f32, and why. */
#pragma once

#include "ir/program.h"

/* A line on stderr for each tensor that halves cannot hold. */
void kept_warn(const Program *program, Arena *arena);
/* All of them, for inspect. */
void kept_print(Text *text, const Program *program);
void kept_print_json(Text *text, const Program *program);
