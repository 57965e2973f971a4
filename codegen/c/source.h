/* The printer of C. This folder takes a Program whose sizes all have bounds, and gives C99 source
 * that needs no heap, with an optional self-test. This header is all that the rest of the compiler
 * calls. Read source.c first, then printer.h. */
#pragma once

#include "codegen/c/dialect.h"
#include "codegen/header.h"
#include "support/diagnostic.h"

/* The value of an input or an output in the self-test. */
typedef struct Sample {
    int64_t dims[MAX_RANK];
    const void *elements;
    int64_t byte_count;
} Sample;

typedef struct Source {
    const Program *program; /* With a bound on every size */
    Dialect dialect;
    const char *prefix; /* A C identifier */
    const char *stem;   /* The files are STEM.c, STEM.h and STEM.bin */
    Sample *samples;    /* The inputs and then the outputs; NULL for no self-test */
    const char
        *command; /* For the banner: the version, the model's file and the options; or NULL */
} Source;

/* Refuses what C cannot express, and names the way out. */
bool source_check(const Source *source, Diagnostic *diagnostic);
/* The caller's view of the model, with the exact size of the workspace. */
Header source_header(const Source *source, Arena *arena);
/* Whether the weights go to STEM.bin, which the caller passes to PREFIX_run. */
bool source_has_weights_file(const Source *source);
/* The constant data of the self-test. */
int64_t source_sample_bytes(const Source *source);
/* That of the defaults of inputs, and of the table of strings. */
int64_t source_boundary_bytes(const Source *source, Arena *arena);
/* An error's message, without the values that only a session can fill in. */
const char *source_error_text(Arena *arena, const ProgramError *error);

void source_print(Text *text, const Source *source);
void source_print_header(Text *text, const Source *source);
