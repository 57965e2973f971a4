/*
 * Chains: depth-first fusion with line buffers, like Halide's compute_at with folded storage.
 * Consecutive kernels, the stages, take turns on one strip of an image, so that their intermediates
 * stay in the cache and are never stored whole. A line is an image row (an index on axis 1), and a
 * strip is a few lines. The chain is one kernel, whose tasks are the strips of its last stage.
 */
#pragma once

#include "codegen/lower/plan/group.h"

/*
 * Task t computes the stage's strip t + lookahead, and depends on its strips from t - lookbehind
 * on. So a thread that starts at t first warms up, by recomputing the halo.
 */
typedef struct Stage {
    const Group *group;
    int winograd_out_size; /* As without the chain, so that chaining changes no bit. */
    int64_t lines;         /* Per strip. */
    int64_t lookahead, lookbehind;
    int64_t slots; /* The strips that its ring holds; 0 in the last stage, which has no ring. */
} Stage;

typedef struct Chain {
    LIST(Stage) stages;
    int64_t warmup; /* The most strips that any stage computes in a warm-up. */
} Chain;

/*
 * A pipeline is the same idea for the least memory. Its stages stay kernels of their own, which a
 * loop launches in turn, and its rings are storages that hold just the lines that are still needed.
 * A stage makes its strip y of an image in that image's trip number lag + y * period.
 */
typedef struct Turn {
    Stage stage; /* Only its group and its lines */
    int64_t lag, period;
    Dim trip, trips;     /* The loop's counter, and how many trips an image takes */
    Storage *overwrites; /* An input of the pipeline whose place the stage's result may take */
} Turn;
