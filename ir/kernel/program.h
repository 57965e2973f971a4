/* A whole compiled model in kernel IR: all that a printer needs. It does not refer to tensor IR. */
#pragma once

#include "ir/boundary.h"
#include "ir/dim/shape.h"
#include "ir/kernel/kernel.h"
#include "ir/pixels.h"
#include "ir/quantization.h"
#include "ir/state.h"
#include "ir/target.h"
#include "support/stream.h"

/*
 * The frame is an array of the index type, through which the host and the entry talk. The host
 * zeroes it, fills in the input dimensions, and calls segment 0. (runtime/abi.h names the first
 * slots.) A segment returns
 *
 *     0    when the run is done;
 *     n>0  to fail with errors[n - 1];
 *     n<0  to go on at segment -n.
 *
 * Before it goes on at an odd segment, the host grows each output to its bytes, and the workspace
 * to its bytes plus the scratch bytes once for each thread, keeping their contents. Thread t's
 * scratch starts at workspace bytes + t * scratch bytes. Both are multiples of the target's
 * alignment.
 *
 * Segments alternate. An even one launches nothing: it checks and computes sizes. An odd one
 * launches kernels, and is one submission on a GPU. Most models have one such pair. A loop that
 * needs sizes on each trip goes back to an even segment, which in the end skips ahead to another.
 * A model with fallbacks has their segments after its own, and a failed check skips ahead to those.
 *
 * With a device, the segments run on the host and all memory but the frame lies on the device.
 * There is no scratch, and the workspace is a list of arenas, each with its own size in the frame.
 * Inputs, outputs, weights and arenas are each one buffer, of one or more GPU_BUFFER_UNITs.
 */

typedef struct ProgramAxis {
    const char *label; /* The dimension as text: "128", "seq", "(height + 31) / 32" */
    Range range;       /* One value if fixed; a maximum of DIM_LIMIT or more if unbounded */
} ProgramAxis;

typedef struct ProgramTensor {
    const char *name; /* Text from the model */
    Type type;
    int rank; /* The greatest, if it depends on the run */
    ProgramAxis axes[MAX_RANK];
    int rank_slot;     /* Where such a rank is in the frame; otherwise 0 */
    int dims_slot;     /* Where its dimensions start in the frame */
    int bytes_slot;    /* Where an output's size is in the frame */
    int64_t max_bytes; /* -1 if unbounded */
    PixelFormat image; /* From --image or --image-output */
    Quantization quantization;
    PortForm form;
    /* With reuses_inputs, kernels read an input at this place in the workspace, and may overwrite
     * it. The host copies it there, unless the caller has put it there. */
    bool lies_in_workspace;
    int bank;
    int64_t offset;
} ProgramTensor;

typedef enum ErrorKind { ERROR_SHAPE, ERROR_INDEX, ERROR_DEVICE } ErrorKind;

/*
 * The message has a "{}" for each slot, to be replaced by that slot's value, and no other braces.
 */
typedef struct ProgramError {
    ErrorKind kind;
    const char *message;
    LIST(int) slots;
} ProgramError;

/* How to compute weights that are not worth holding in memory. */
typedef struct Recipe {
    void (*produce)(const struct Recipe *recipe, int64_t begin, int64_t end, TakeBytes take,
                    void *context);
} Recipe;

typedef struct Weights {
    Type element;      /* As the buffers bound to it have it */
    const void *bytes; /* With neither these nor a recipe, `setup` derives them, after the block */
    int64_t byte_count;
    int64_t offset;   /* Aligned; where it lies if all are laid out in one block, in order */
    const char *name; /* Text from the model */
    const Recipe *recipe;
    bool
        is_read_whole; /* By some kernel. Of a table that is only gathered from, runs read little */
} Weights;

typedef enum KeptReason { KEPT_OVERFLOW, KEPT_UNDERFLOW, KEPT_MINOR } KeptReason;

/* Weights that stay in f32 although the target halves_weights. */
typedef struct KeptWeights {
    const char *source; /* The model's initializer or node; text from the model */
    KeptReason reason;
    int64_t bytes;
} KeptWeights;

typedef struct LaunchRecord {
    const Function *kernel;
    const char *schedule;     /* "conv 6x4", say */
    LIST(const char *) nodes; /* The model's nodes that it computes; text from the model */
    const Binding *bindings;  /* As in its launch, but without offsets */
    int64_t multiply_adds;    /* As the model defines them; at typical sizes, if dynamic */
    bool is_integer;          /* Whether those are of integers */
    /* For some sizes it runs in place of the last launch before it that is no variant. That one
     * has the count of multiply-adds. */
    bool is_variant;
    bool is_fallback; /* It runs only after the usual graph has failed a check */
} LaunchRecord;

typedef struct ProgramUse {
    const char *name; /* Text from the model; may be empty */
    int64_t bytes;    /* At most */
} ProgramUse;

typedef struct ProgramArena {
    int bytes_slot;    /* Where its size is in the frame */
    int64_t max_bytes; /* -1 if unbounded */
} ProgramArena;

/* What a MemoryGoal has come to, by the planner's estimates. */
typedef struct MemoryTrade {
    int64_t tensor_bytes;
    int streamed_kernels; /* Those that take turns on strips */
    double slowdown;      /* As a share of the time without them */
} MemoryTrade;

typedef struct Program {
    Target target; /* Of the segments, and of the kernels unless it has a device */
    LIST(ProgramTensor) inputs, outputs;
    const Boundary *boundary;
    LIST(Weights) weights;
    LIST(KeptWeights) kept;
    bool has_recipes;      /* Which work only while the graph that it was lowered from lasts */
    int64_t weight_bytes;  /* Of the one block */
    int64_t derived_bytes; /* That must follow it in memory */
    /* A segment to run once, when the weights are in place, or NULL. It needs nothing else. */
    const Function *setup;
    LIST(const Function *) kernels, segments;
    int usual_segment_count; /* Before those of the first fallback */
    LIST(ProgramError) errors;
    LIST(LaunchRecord) launches;
    LIST(ProgramUse) peak;     /* The tensors in the workspace when it is fullest */
    LIST(ProgramArena) arenas; /* A device's; or the banks after the first, numbered from 1 */
    MemoryTrade trade;
    int frame_slots;
    /* If not 0, the model has states that a session keeps. The host then keeps the workspace's
     * contents from run to run, and so many slots from FRAME_FIRST_FREE on. To reset the states, it
     * zeroes those too. */
    int kept_slots;
    /* Those of the kept slots that hold the lengths of the caches. Between runs, the host may lower
     * them all to one length, which forgets what was appended after it. */
    LIST(int) length_slots;
    const char *truncation_refusal; /* Why there are none, or else NULL; text from the model */
    /* The states that the caller keeps. Their outputs need no buffers: once a run is done, the host
     * calls the segment `commit`, which overwrites their inputs. It cannot fail, and must not be
     * cancelled. To reset the states, the host zeroes those inputs. */
    LIST(State) states;
    const Function *commit; /* NULL without such states */
    /* The model draws random numbers. For each run the host then fills REGION_STREAM with two u64:
     * the stream, and the count of runs since a reset, for which a host that keeps no count repeats
     * the stream. In a table of tensors the region follows the outputs. */
    bool draws;
    bool uses_dots; /* Otherwise it runs on a CPU that lacks the instructions for dot_types */

    /* Every size is a constant. A host that trusts its inputs may then call segment 1 alone, which
     * does not touch the frame. */
    bool is_fixed;
    /* Upper bounds, exact if is_fixed, and -1 if there is none. */
    int64_t max_workspace_bytes, max_scratch_bytes;
    const char *unbounded; /* Without a bound: a dimension that needs one; text from the model */
} Program;

void program_print(Text *text, const Program *program);

/* How many inputs the caller must give. The rest have defaults. */
int program_required_count(const Program *program);
/* Whether an input or an output holds strings. */
bool program_has_strings(const Program *program);

/* Whether it is floats of [batch, 3, height, width] or [3, height, width], and large enough. */
bool looks_like_planar_picture(const ProgramTensor *tensor);
