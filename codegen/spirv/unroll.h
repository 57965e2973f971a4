/* What a program with fixed sizes dispatches, found by running its entry at compile time. */
#pragma once

#include "ir/kernel/program.h"
#include "support/diagnostic.h"

typedef struct Dispatch {
    int launch; /* Its row in the program's table */
    int64_t groups, work;
    const int64_t *arguments;
} Dispatch;

typedef LIST(Dispatch) Dispatches;

/* In order, without those of no groups. Refuses a program whose loops are too long to list. */
bool unroll_dispatches(Dispatches *dispatches, const Program *program, Arena *arena,
                       Diagnostic *diagnostic);
