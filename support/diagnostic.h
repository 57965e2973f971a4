/* A bad model gets a diagnostic; a compiler bug aborts. */
#pragma once

#include "support/text.h"

#include <stdbool.h>

/* The values are the command's exit statuses. */
typedef enum Status {
    STATUS_OK = 0,
    STATUS_DIFFERENT = 1,
    STATUS_USAGE = 2,
    STATUS_REFUSED = 3,
    STATUS_MISSING = 4,
} Status;

/* Holds the first failure; later ones are its consequences. Start one with only `arena` set. */
typedef struct Diagnostic {
    Arena *arena;
    Status status;
    const char *message;
} Diagnostic;

/* Returns false, so that a caller can `return fail(...)`. */
bool fail(Diagnostic *diagnostic, Status status, const char *format, ...) PRINTF_LIKE(3, 4);
bool failed(const Diagnostic *diagnostic);
/* For a caller that has another way to go on. Returns the message, or NULL if there was none. */
const char *forget_failure(Diagnostic *diagnostic);
/* Turns the message into "context: message". */
void fail_context(Diagnostic *diagnostic, const char *format, ...) PRINTF_LIKE(2, 3);

_Noreturn void internal_error(const char *file, int line, const char *format, ...)
    PRINTF_LIKE(3, 4);
_Noreturn void out_of_memory(size_t bytes);

#define BUG(...) internal_error(__FILE__, __LINE__, __VA_ARGS__)
#define ASSERT(condition) ((condition) ? (void)0 : BUG("%s is false", #condition))
