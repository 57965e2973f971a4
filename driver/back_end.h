/* A back end: one kind of output, with all that the pipeline does differently for it. */
#pragma once

#include "driver/artifact.h"
#include "ir/tensor/states.h"
#include "support/folder.h"

typedef enum BackEndId {
    BACK_END_NATIVE,
    BACK_END_REFERENCE,
    BACK_END_C,
    BACK_END_WASM,
    BACK_END_VULKAN,
    BACK_END_WEBGPU,
    BACK_END_SPIRV,
    BACK_END_COUNT
} BackEndId;

/* The groups of options that only some back ends take. */
enum {
    TAKES_CPU = 1 << 0,              /* --target and --cpu */
    TAKES_SEVERAL_CPUS = 1 << 1,     /* --cpu A,B */
    TAKES_FIRMWARE_OPTIONS = 1 << 2, /* --selftest, --ram and --reuse-input */
    TAKES_BUNDLE_OPTIONS = 1 << 3,   /* --demo and --split-weights */
};

/* The languages in which --dump prints a back end's code. */
enum {
    PRINTS_LLVM = 1 << 0, /* LLVM IR and assembly */
    PRINTS_WAT = 1 << 1,
    PRINTS_GLSL = 1 << 2,
    PRINTS_WGSL = 1 << 3,
};

struct BackEnd {
    BackEndId id;
    const char *name;  /* For --on, and with a GPU for --device; NULL if only -o picks it */
    const char *title; /* In messages */
    const Target *gpu; /* NULL for a CPU */
    unsigned takes, prints;
    StateOwner state_owner; /* Who holds each --state between runs */

    const char *suffixes[6];      /* Of -o, up to a NULL */
    const char *side_suffixes[3]; /* Of the text files that always go with that, up to a NULL */

    /* Fills in all but the options of the targets, which are the same for all back ends. */
    bool (*describe)(Hardware *hardware, const Driver *driver);
    /* Refuses, before the long work, a model that the output cannot express. May be NULL. */
    bool (*check)(const Driver *driver, const ImportedModel *model);
    /* Adds to a new artifact what only this back end knows. May be NULL. */
    bool (*package)(Artifact *artifact, const Interface *interface);
    /* As driver_write. */
    const char *(*write)(const Artifact *artifact, const char *path, Staging *staging);
};

extern const BackEnd back_ends[BACK_END_COUNT];

/* The only place that decides on a back end. Both give NULL after a usage error. */
const BackEnd *back_end_choose(const CompileOptions *options, Diagnostic *diagnostic);
const BackEnd *back_end_named(const char *name, Diagnostic *diagnostic);
/* The back end that a value of --device names. */
const BackEnd *back_end_of_device(const char *device, Diagnostic *diagnostic);
