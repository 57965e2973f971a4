#include "support/diagnostic.h"

#include <stdio.h>
#include <stdlib.h>

bool fail(Diagnostic *diagnostic, Status status, const char *format, ...)
{
    if (failed(diagnostic))
        return false;
    Text text = {.arena = diagnostic->arena};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    diagnostic->status = status;
    diagnostic->message = text_string(&text);
    return false;
}

bool failed(const Diagnostic *diagnostic)
{
    return diagnostic->status != STATUS_OK;
}

const char *forget_failure(Diagnostic *diagnostic)
{
    const char *message = failed(diagnostic) ? diagnostic->message : NULL;
    *diagnostic = (Diagnostic){.arena = diagnostic->arena};
    return message;
}

void fail_context(Diagnostic *diagnostic, const char *format, ...)
{
    if (!failed(diagnostic))
        return;
    Text text = {.arena = diagnostic->arena};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    text_printf(&text, ": %s", diagnostic->message);
    diagnostic->message = text_string(&text);
}

void internal_error(const char *file, int line, const char *format, ...)
{
    fprintf(stderr, "onnxcc: internal error at %s:%d: ", file, line);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputs("\nThis is a bug in onnxcc; please report it with the model.\n", stderr);
    abort();
}

void out_of_memory(size_t bytes)
{
    fprintf(stderr,
            "onnxcc: out of memory while allocating %zu bytes; allow it more, or compile a part of "
            "the model with --outputs\n",
            bytes);
    _Exit(STATUS_MISSING);
}
