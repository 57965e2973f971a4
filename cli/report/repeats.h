/* Gathers the launches that a model's layers repeat, so that a table has one row for them all. */
#pragma once

#include "ir/kernel/program.h"
#include "support/text.h"

/* Launches of one kernel, with equal work, for nodes of the same operators. */
typedef struct Repeat {
    LIST(int) launches; /* Their numbers, ascending */
    Strings nodes;      /* With a `*` where their names differ */
} Repeat;

typedef LIST(Repeat *) Repeats;

/* In the order of their first launches, so a variant still follows the launch that it replaces. */
Repeats find_repeats(Arena *arena, const Program *program);
/* The end of a row: " 30 x MatMul '/layers.*.up', Add '/layers.*.add'", and a newline. */
void print_repeat(Text *report, const Repeat *repeat);
