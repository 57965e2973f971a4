/* Shaders for their own sake: -o NAME.spv, --dump glsl and --dump wgsl. */
#pragma once

#include "cli/model.h"
#include "support/folder.h"

/* The GPU that those options imply where no --device names one, or NULL. */
const Target *shaders_implied_device(const Options *options);
/* Checks the options, and for a .spv chooses the machine. */
bool shaders_prepare(Model *model);
/* If --dump names a language, prints each of the model's kernels in it. */
void shaders_dump(Text *text, const Model *model);

/* For -o NAME.spv: opens and lowers the model, and refuses one whose dispatches may vary. */
bool shaders_compile(Model *model);
/* `side_files` is a list for people. */
bool shaders_write(Model *model, Staging *staging, const char **side_files);
