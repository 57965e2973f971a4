/*
 * The command line. This folder takes the arguments, and gives Options or the text of --help.
 * Read the table in options.c first: it has a row for each option.
 */
#pragma once

#include "driver/options.h"

typedef enum Command {
    COMMAND_COMPILE,
    COMMAND_INSPECT,
    COMMAND_RUN,
    COMMAND_BENCH,
    COMMAND_VERIFY
} Command;

/* NAME=FILE. The name is NULL if the file stands alone. */
typedef struct NamedFile {
    const char *name, *path;
} NamedFile;

/* What was not given is zero. */
typedef struct Options {
    Arena *arena;
    Command command;
    bool wants_help, wants_version;

    CompileOptions compile;   /* All but the tensors of --bind... */
    LIST(NamedFile) bindings; /* ...which are still files here */
    const char *depfile;

    const char *on; /* As it was typed: `verify` takes a list */
    const char *data_folder, *output_folder, *format;
    LIST(NamedFile) inputs;
    const char *gpu, *pipeline_cache, *trace;
    bool is_dynamic, wants_json;
    int threads, runs;

    const char *peer, *repro_folder, *report;
    double tolerance;
    int seed;

    /* The first option given that a library cannot take, because it is compiled already. */
    const char *compile_option;
    Text spelled; /* The options that are compiled in, as they were given */
} Options;

/* Start `options` with only `arena` set. */
bool options_parse(Options *options, int count, char *const *arguments, Diagnostic *diagnostic);
void options_print_help(Text *text, Command command);
/* Prints the options that affect the result of `verify`, each after a space. */
void options_print_compiled(Text *text, const Options *options);
