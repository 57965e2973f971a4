/* The inside of a session, which session.c shares with whatever executes the model. */
#pragma once

#include "runtime/memory.h"
#include "runtime/plan.h"

enum { MESSAGE_BYTES = 1024 };

typedef struct Output {
    Memory memory;
    Memory spare; /* Takes turns with `memory` when the output comes back as an input */
    int64_t *dims;
} Output;

/* Where the random numbers of a model that draws come from. */
typedef struct Randomness {
    struct {
        uint64_t stream, runs_since_reset;
    } words; /* What the kernels read; see Program.draws */
    bool has_seed;
    bool is_in_use;  /* The run has passed its first checks, so kernels may have read the words */
    bool is_pending; /* The latest run lacked room for an output, so the next draws the same */
} Randomness;

typedef struct onnxcc_session {
    const onnxcc_runtime *functions;
    const onnxcc_model *model;
    const Plan *plan;
    int creation_status;
    int32_t threads;
    int32_t guard; /* An onnxcc_guard */
    const onnxcc_gpu *gpu;
    Executor *executor;

    Output *outputs;
    int64_t *frame;
    void **tensors; /* The inputs, the outputs and the stream, in the host's memory */
    size_t *input_bytes;
    Randomness randomness;
    Watch watch;

    bool indexes_strings, outgrows_buffers; /* As in the options */
    onnxcc_lookup lookup;
    Memory lookup_memory;

    size_t message_length;
    char message[MESSAGE_BYTES];
} Session;

/* These return an onnxcc_status. */

/* Adds to the message, and returns `status`. */
__attribute__((format(printf, 3, 4))) int report(Session *session, int status, const char *format,
                                                 ...);
/* `result` is what a segment or a kernel failed with. */
int report_failure(Session *session, int32_t result);
int reserve(Session *session, Memory *memory, size_t bytes, bool keeps_contents);
/* Gives the outputs the sizes that the frame now asks for. */
int provide_outputs(Session *session, onnxcc_tensor *outputs, bool keeps_contents);

/* strings.c */

/* Whether the caller has pointers for this tensor, where the model has indices. */
bool converts_strings(const Session *session, const onnxcc_tensor_info *info);
/* Replaces the strings among the `tensors` of the inputs. */
int strings_to_indices(Session *session);
/* In place, since each output has room for its pointers. */
void strings_from_indices(const Session *session, const onnxcc_tensor *outputs);

/* A library has these from host.c, or from vulkan/executor.c. */

int executor_start(Session *session, const onnxcc_options *options);
/* Drives the segments, once the inputs are in `tensors` and their dimensions in the frame. */
int executor_execute(Session *session, onnxcc_tensor *outputs);
/* Also after a failure to start. */
void executor_stop(Executor *executor);
