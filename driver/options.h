/* What the driver is asked to do. Each field is one of the command's options, or zero. */
#pragma once

#include "frontend/import.h"
#include "ir/target.h"

/* What the caller will do with the artifact. */
typedef enum Purpose { PURPOSE_WRITE, PURPOSE_INSPECT, PURPOSE_RUN, PURPOSE_VERIFY } Purpose;

typedef struct CompileOptions {
    Purpose purpose;
    const char *model;    /* The path of the ONNX file */
    ImportOptions import; /* All but its samples */
    Strings states;       /* OUT=IN, or a pattern */

    /* These three pick the back end. */
    const char *output, *on, *device;

    const char *triple;
    const char *cpu; /* A library may have several, with commas between them */
    bool is_exact, skips_winograd, halves_weights;
    bool wants_profile; /* The code times each launch */
    const char *prefix; /* Of C symbols */
    int64_t max_ram, max_flash;
    Banks banks;
    bool reuses_inputs;
    const char *command; /* All this in words, for the banner of generated C; may be NULL */
    const char *dump;    /* The stage to print */

    bool wants_selftest;     /* Of generated C */
    bool has_demo;           /* Of a web bundle */
    int64_t most_file_bytes; /* Of each file of weights in a web bundle */
} CompileOptions;

/* A valid prefix for C symbols, as near to `name` as can be. */
const char *prefix_from(Arena *arena, const char *name);
/* The prefix that was given, or else one that is made from the name of the output. */
const char *symbol_prefix(const CompileOptions *options, Arena *arena);
