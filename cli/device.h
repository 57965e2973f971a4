/* GPUs: the values of --device, and what the command says of a program for one. */
#pragma once

#include "cli/options.h"
#include "ir/target.h"

typedef struct Device {
    const char *name; /* For --device, and for --on */
    const Target *target;
    const char *outputs; /* The extensions of -o that it goes with, as in ".so, .a or .o" */
} Device;

bool parse_device(void *device, const char *value, Diagnostic *diagnostic); /* const Device * */

/* NULL if that name, which may be NULL itself, is no GPU's. */
const Device *device_named(const char *name);
/* The one that --device or --on names, or NULL if the model is for a CPU. */
const Device *device_wanted(const Options *options);
/* Refuses a device with an output or an engine that it does not fit. */
bool device_check_options(const Options *options, Diagnostic *diagnostic);
