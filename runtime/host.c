/* Executes a model on the CPU. */
#include "runtime/guard.h"
#include "runtime/session.h"
#include "runtime/system/system.h"

#include <stdatomic.h>

struct Executor {
    Pool *pool;
    Memory workspace; /* The scratch of all threads follows it, unless that has guards. */
    Memory guarded_scratch;
    /* Set during a run. Whoever else finds it set is in the child of a fork that cut the run off.
     */
    Session *_Atomic running;
};

/* The run may have been halfway through replacing a block, so none is safe to use or to free. */
static void abandon_run(Session *session)
{
    Executor *executor = session->executor;
    executor->workspace = executor->guarded_scratch = (Memory){0};
    for (int32_t i = 0; i < session->model->output_count; i++)
        session->outputs[i].memory = session->outputs[i].spare = (Memory){0};
    if (executor->pool)
        pool_abandon_launch(executor->pool);
}

/* It has none before its first run, or after a reset. */
static bool has_states(const Session *session)
{
    for (int32_t i = 0; i < session->plan->kept_slots; i++)
        if (session->frame[FRAME_FIRST_FREE + i])
            return true;
    return false;
}

static int provide_workspace(Session *session, bool keeps_contents)
{
    int64_t bytes, scratch_bytes = session->guard ? 0 : session->frame[FRAME_SCRATCH_BYTES];
    if (__builtin_mul_overflow(scratch_bytes, session->threads, &bytes) ||
        __builtin_add_overflow(session->frame[FRAME_WORKSPACE_BYTES], bytes, &bytes))
        bytes = INT64_MAX;
    return reserve(session, &session->executor->workspace, (size_t)bytes,
                   keeps_contents || session->plan->kept_slots);
}

static int provide_guarded_scratch(Session *session)
{
    Memory *scratch = &session->executor->guarded_scratch;
    size_t bytes = (size_t)session->frame[FRAME_SCRATCH_BYTES];
    if (scratch->bytes && bytes <= scratch->capacity)
        return ONNXCC_OK;
    memory_release(scratch);
    *scratch = guard_allocate(bytes, (size_t)session->threads, session->guard);
    if (scratch->bytes)
        return ONNXCC_OK;
    return report(session, ONNXCC_ERROR_MEMORY, "out of memory: cannot allocate %zu bytes", bytes);
}

static int32_t run_segment(Session *session, Segment segment)
{
    Executor *executor = session->executor;
    int64_t *frame = session->frame, stride = frame[FRAME_SCRATCH_BYTES];
    char *workspace = executor->workspace.bytes,
         *scratch = workspace + frame[FRAME_WORKSPACE_BYTES];
    if (session->guard) {
        scratch = executor->guarded_scratch.bytes;
        stride = (int64_t)guard_stride(executor->guarded_scratch.capacity);
    }
    if (executor->pool)
        pool_begin(executor->pool, stride);
    return segment(frame, session->tensors, session->plan->weights, workspace, scratch,
                   executor->pool, &session->watch);
}

static int run_segments(Session *session, onnxcc_tensor *outputs)
{
    const Plan *plan = session->plan;
    int32_t next = 0;
    /* Until a segment has passed its checks, the frame has no sizes. */
    do
        next = plan->segments[-next](session->frame, session->tensors, plan->weights, NULL, NULL,
                                     NULL, NULL);
    while (next < 0 && next % 2 == 0);
    for (bool has_launched = false; next <= 0; has_launched = true) {
        int status = provide_outputs(session, outputs, has_launched);
        if (!status)
            status = provide_workspace(session, has_launched);
        if (!status && session->guard)
            status = provide_guarded_scratch(session);
        if (status || next == 0)
            return status;
        next = run_segment(session, plan->segments[-next]);
    }
    return report_failure(session, next);
}

int executor_execute(Session *session, onnxcc_tensor *outputs)
{
    Executor *executor = session->executor;
    if (atomic_exchange(&executor->running, session)) {
        if (has_states(session))
            return report(session, ONNXCC_ERROR_ARGUMENT,
                          "the process forked during a run, which left the states half written; "
                          "reset the session");
        abandon_run(session);
    }
    int status = run_segments(session, outputs);
    if (executor->pool)
        pool_end(executor->pool);
    atomic_store_explicit(&executor->running, NULL, memory_order_release);
    return status;
}

static int32_t default_threads(void)
{
    int32_t cpus = system_cpu_count();
    return cpus < POOL_MAX_THREADS ? cpus : POOL_MAX_THREADS;
}

static int start_threads(Session *session, const onnxcc_options *options)
{
    if (session->plan->uses_threads)
        session->threads = options->threads ? options->threads : default_threads();
    if (session->threads == 1)
        return ONNXCC_OK;
    session->executor->pool =
        pool_create(session->threads, options->parallel_for, options->parallel_context);
    if (!session->executor->pool)
        return report(session, ONNXCC_ERROR_MEMORY, "cannot start %d threads", session->threads);
    return ONNXCC_OK;
}

int executor_start(Session *session, const onnxcc_options *options)
{
    if (options->gpu || options->pipeline_cache)
        return report(session, ONNXCC_ERROR_ARGUMENT,
                      "%s was given, but the model was compiled for the CPU; compile it with "
                      "--device vulkan",
                      options->gpu ? "a GPU" : "a pipeline cache");
    session->executor = calloc(1, sizeof(Executor));
    if (!session->executor)
        return report(session, ONNXCC_ERROR_MEMORY, "out of memory");
    for (const Span *span = session->plan->spans; span->bytes; span++)
        memory_prefault((const char *)session->plan->weights + span->offset, span->bytes);
    return start_threads(session, options);
}

void executor_stop(Executor *executor)
{
    if (executor->running)
        abandon_run(executor->running);
    if (executor->pool)
        pool_destroy(executor->pool);
    memory_release(&executor->workspace);
    memory_release(&executor->guarded_scratch);
    free(executor);
}

int64_t profile_begin(void)
{
    return system_nanoseconds();
}

void profile_end(LaunchTime *time, int64_t start)
{
    time->calls++;
    time->nanoseconds += profile_begin() - start;
}
