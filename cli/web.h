/* The web: -o NAME.wasm, --on wasm and --on webgpu. */
#pragma once

#include "cli/engine.h"
#include "support/folder.h"

/* Whether the model is to be compiled for WebAssembly. */
bool web_is_wanted(const Options *options);
/* Refuses options that do not go together, and chooses the machine if the web is wanted. */
bool web_prepare(Model *model);
/* Stages the bundle of a lowered model, and gives the names of its files for the summary. */
bool web_write(Model *model, Staging *staging, const char **side_files);
bool web_run(Model *model, Job job, Outcome *outcome);
