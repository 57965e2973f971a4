/*
 * The private part of a model's descriptor. codegen/llvm/{descriptor,gpu}.c write these structs,
 * field by field, and the copy of the runtime in the same library reads them.
 */
#pragma once

#include "runtime/abi.h"
#include "runtime/cpu.h"
#include "runtime/lookup.h"
#include "runtime/pool.h"
#include "runtime/profile.h"

/*
 * As in ir/kernel/program.h. `tensors` has the inputs, the outputs and the stream. `scratch` is the
 * first thread's. With a GPU, `workspace` is the Executor, and all else but the frame is NULL.
 */
typedef int32_t (*Segment)(int64_t *frame, void *const *tensors, const void *weights,
                           void *workspace, void *scratch, Pool *pool, Watch *watch);

/* What the descriptor's `inputs` and `outputs` really point to. */
typedef struct Port {
    onnxcc_tensor_info info;
    int32_t element_bytes;
    int32_t dims_slot;
    int32_t bytes_slot;
    int32_t rank_slot; /* 0 if the rank is always that of `info` */
} Port;

typedef struct Failure {
    const char *message; /* With a "{}" for each slot */
    const int32_t *slots;
    int32_t status;
} Failure;

typedef struct Shader {
    const uint32_t *words; /* SPIR-V */
    const char *name;      /* Of its entry point */
    uint32_t word_count, binding_count, parameter_count, threads;
} Shader;

/* Regions are numbered through the inputs, outputs, arenas and weights, the status and the stream.
 */
typedef struct GpuLaunch {
    int32_t shader;
    int32_t regions[GPU_BINDINGS];
} GpuLaunch;

typedef struct Span {
    uint64_t offset, bytes;
} Span;

typedef struct GpuPlan {
    const Shader *shaders;
    const GpuLaunch *launches;
    const Span *weights;        /* In Plan.weights */
    const int32_t *arena_slots; /* Where their sizes are in the frame */
    int32_t shader_count, launch_count, weight_count, arena_count;
    int32_t submission_count; /* Of a run that passes through each segment once */
    int32_t uses_f64;
    int32_t uses_float_controls;
} GpuPlan;

typedef struct Plan {
    const Segment *segments;
    const Failure *failures;
    const void *weights;
    const Span *spans;   /* The parts of them that this CPU reads whole, then one of no bytes */
    const GpuPlan *gpu;  /* NULL if the kernels run on the CPU */
    LaunchTime *profile; /* Only for `bench --profile`: runs add to an entry for each launch */
    const onnxcc_string_table *strings; /* NULL if no input or output holds strings */
    const int32_t *length_slots;
    const char *truncation_refusal;
    int32_t frame_slots;
    FeatureSet cpu_features;
    int32_t uses_threads;
    int32_t kept_slots;
    int32_t length_count;
    int32_t draws;
    /* With those that have a default. The descriptor cannot say: a program with an older header
     * passes a copy of its first fields. */
    int32_t input_count;
} Plan;

extern const onnxcc_runtime session_functions;

typedef struct Executor Executor;

/* What segments call with a GPU. */
void gpu_launch(Executor *executor, int32_t launch, int64_t groups, int64_t work,
                int32_t writes_states, const int32_t *arguments);
int64_t gpu_fetch(Executor *executor, int32_t number, int64_t offset);
