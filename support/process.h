/* Finding and running other programs. */
#pragma once

#include "support/diagnostic.h"

/* The program's path, searching PATH unless the name has a slash. NULL if there is none. */
const char *process_find(Arena *arena, const char *name);
/* The folder that holds this executable, or NULL. */
const char *process_own_folder(Arena *arena);

typedef struct ProcessResult {
    int status;         /* The exit status, or 128 plus `signal` */
    int signal;         /* That ended it, or 0 */
    const char *output; /* stdout and stderr together */
} ProcessResult;

/*
 * Runs arguments[0], without a shell, and waits for it. The list ends with NULL. Fails only if the
 * program cannot start: the caller judges the status. The program ends if this process does.
 */
bool process_run(ProcessResult *result, const char *const *arguments, Arena *arena,
                 Diagnostic *diagnostic);
