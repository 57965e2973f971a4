/*
 * The numbers on which compiled code and its host agree. The compiler and the native runtime both
 * read them here. JavaScript repeats those that it needs, and tests/project/test_constants.py
 * compares them.
 */
#pragma once

#include <stdint.h>

/* The first slots of the frame, which ir/kernel/program.h explains. */
enum { FRAME_WORKSPACE_BYTES, FRAME_SCRATCH_BYTES, FRAME_FIRST_FREE };

/* Of the memory that a host gives to a model on a CPU. */
enum { MEMORY_ALIGNMENT = 64 };

/* The default upper bound of a dimension. A range that reaches it counts as unbounded. */
#define DIM_LIMIT ((int64_t)INT32_MAX)

/* The u64 words that a host fills for each run of a model that draws random numbers. */
enum { STREAM_WORD_STREAM, STREAM_WORD_RUNS, STREAM_WORDS };
/* From one run's stream to the next: 2^64 over the golden ratio, which keeps nearby seeds apart. */
#define STREAM_STEP UINT64_C(0x9e3779b97f4a7c15)

/* What WebGPU promises, and Vulkan too, except that it promises only four bindings. */
enum {
    GPU_THREADS = 128,              /* In a workgroup */
    GPU_SHARED_BYTES = 16384,       /* Of a workgroup's scratch */
    GPU_BINDINGS = 8,               /* Of storage buffers, in one kernel */
    GPU_BUFFERS = GPU_BINDINGS - 1, /* That a kernel may bind, besides its status */
    GPU_GROUPS = 65535,             /* Along one axis of a dispatch */
    GPU_OFFSET_ALIGNMENT = 256,     /* Of a binding's start in a larger buffer */
};

/*
 * Work on a GPU, in units of so many multiply-adds. The slowest GPUs take a fifth of a second for a
 * submission, and watchdogs allow half a second at least.
 */
enum {
    GPU_WORK_UNIT = 1024,
    GPU_SUBMISSION_WORK = 1 << 22, /* At most, unless it is a single workgroup's */
    GPU_LEAST_WORK = 1 << 10,      /* What any dispatch counts as */
};

/* A launch may take several dispatches, so each is told which workgroup it starts at. */
enum { PARAMETER_FIRST_GROUP = 0 };

/* The size of every buffer on a GPU is a multiple of this, and not 0. */
enum { GPU_BUFFER_UNIT = 16 };
