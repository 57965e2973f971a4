/*
 * The MODEL of the command line: an ONNX file, or a library that was compiled earlier. This folder
 * takes the options, and gives an open model, its inputs and the outcome of running it, alike for
 * both. Read model.c first; inputs.c matches files to inputs, and outputs.c guards the user's
 * files.
 */
#pragma once

#include "cli/options/options.h"
#include "cli/run/library.h"

typedef struct Model {
    const Options *options;
    Arena *arena;
    Diagnostic *diagnostic;
    const Driver *driver; /* NULL if the model is a library */

    /* From model_open, which sets one of the first two. */
    ImportedModel *onnx;
    const Library *library;
    Signature signature;
    StringTable *strings; /* The model's, and then those that only its inputs have */
} Model;

/* Checks the options, and does not read the model yet. NULL after a failure. */
Model *model_create(const Options *options, Arena *arena, Diagnostic *diagnostic);
/* Imports an ONNX file, specialized on the samples, or describes a library. It may be repeated. */
bool model_open(Model *model, NamedTensors samples);
/* The files that an open ONNX model was read from: its own, its external data, those of --bind. */
Strings model_sources(const Model *model);

/* Where the model runs. NULL if it cannot run there with these options. */
const BackEnd *model_check_runner(const Model *model);
/* One run on these inputs, and `runs` more to time, as the options want them. */
Job job_from_options(const Options *options, const Tensor *inputs, int64_t runs);
/* Compiles an open model if it has to be, and runs it. */
bool model_run(const Model *model, Job job, Outcome *outcome);
