/*
 * The private part of a model's descriptor. codegen/llvm/descriptor.c writes these structs, field
 * by field, and the copy of the runtime in the same library reads them.
 */
#pragma once

#include "runtime/cpu.h"
#include "runtime/pool.h"

/* The frame's first slots, and what a segment returns, are as in ir/program.h. */
enum { SLOT_WORKSPACE_BYTES, SLOT_SCRATCH_BYTES };

/* `tensors` has the inputs and then the outputs. `scratch` is the first thread's. */
typedef int32_t (*Segment)(int64_t *frame, void *const *tensors, const void *weights,
                           void *workspace, void *scratch, Pool *pool);

/* What the descriptor's `inputs` and `outputs` really point to. */
typedef struct Port {
    onnxcc_tensor_info info;
    int32_t element_bytes;
    int32_t dims_slot;
    int32_t bytes_slot;
} Port;

typedef struct Failure {
    const char *message; /* With a "{}" for each slot */
    const int32_t *slots;
    int32_t status;
} Failure;

typedef struct Plan {
    const Segment *segments;
    const Failure *failures;
    const void *weights;
    int32_t frame_slots;
    FeatureSet cpu_features;
    int32_t uses_threads;
} Plan;

extern const onnxcc_runtime session_functions;
