#include "codegen/lower/access/lowering.h"

#include <string.h>

const char *without_braces(Arena *arena, const char *text)
{
    char *copy = arena_copy(arena, text, strlen(text) + 1, 1);
    for (char *brace = strpbrk(copy, "{}"); brace; brace = strpbrk(brace, "{}"))
        *brace = *brace == '{' ? '(' : ')';
    return copy;
}

int lowering_add_error(Lowering *lowering, ErrorKind kind, const char *message)
{
    ProgramError error = {kind, .message = without_braces(lowering->arena, message)};
    const int *status = names_get(&lowering->statuses, error.message);
    if (status)
        return *status;
    LIST_PUSH(lowering->arena, &lowering->program->errors, error);
    names_put(&lowering->statuses, error.message,
              ARENA_COPY(lowering->statuses.arena, int, &lowering->program->errors.count, 1));
    return lowering->program->errors.count;
}
