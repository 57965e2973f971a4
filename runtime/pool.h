/* The threads of a session. */
#pragma once

#include "runtime/onnxcc.h"
#include "runtime/watch.h"

#include <stdbool.h>

/* In cycles: a launch with less work than this would lose more by being shared than it gains. */
enum { POOL_MIN_WORK = 15000 };
enum { POOL_MAX_THREADS = 1024 };

typedef struct Pool Pool;

/*
 * Runs the tasks begin <= task < end of a kernel, whose arguments are in `closure`. It is given
 * ~begin instead if the scratch is as the task before `begin` left it.
 */
typedef int32_t (*TaskRange)(const void *closure, int64_t begin, int64_t end, void *scratch);

/* `threads` counts the caller's. With a `parallel_for` none is started. NULL on failure. */
Pool *pool_create(int32_t threads, onnxcc_parallel_for parallel_for, void *context);
void pool_destroy(Pool *pool);

/*
 * Between these two, workers expect a launch. Each has `scratch_bytes` of scratch, and runs its
 * tasks in the caller's floating-point mode.
 */
void pool_begin(Pool *pool, int64_t scratch_bytes);
void pool_end(Pool *pool);
/* In the child of a fork: drops what is left of the launch that the parent was making. */
void pool_abandon_launch(Pool *pool);

/* Returns the status of the lowest range that failed, or 0. `pool` and `watch` may be NULL. */
int32_t pool_launch(Pool *pool, TaskRange kernel, const void *closure, int64_t tasks, int64_t work,
                    void *scratch, Watch *watch);
