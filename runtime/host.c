/* Executes a model on the CPU. */
#include "runtime/session.h"
#include "runtime/system.h"

struct Executor {
    Pool *pool;
    Memory workspace;
};

static int provide_workspace(Session *session, bool keeps_contents)
{
    int64_t bytes;
    if (__builtin_mul_overflow(session->frame[SLOT_SCRATCH_BYTES], session->threads, &bytes) ||
        __builtin_add_overflow(session->frame[SLOT_WORKSPACE_BYTES], bytes, &bytes))
        bytes = INT64_MAX;
    return reserve(session, &session->executor->workspace, (size_t)bytes,
                   keeps_contents || session->plan->kept_slots);
}

static int run_segments(Session *session, onnxcc_tensor *outputs)
{
    const Plan *plan = session->plan;
    Pool *pool = session->executor->pool;
    int64_t *frame = session->frame;
    int32_t next = plan->segments[0](frame, session->tensors, plan->weights, NULL, NULL, NULL);
    for (bool has_launched = false; next <= 0; has_launched = true) {
        int status = provide_outputs(session, outputs, has_launched);
        if (!status)
            status = provide_workspace(session, has_launched);
        if (status || next == 0)
            return status;
        if (pool)
            pool_begin(pool, frame[SLOT_SCRATCH_BYTES]);
        char *workspace = session->executor->workspace.bytes;
        next = plan->segments[-next](frame, session->tensors, plan->weights, workspace,
                                     workspace + frame[SLOT_WORKSPACE_BYTES], pool);
    }
    return report_failure(session, next);
}

int executor_execute(Session *session, onnxcc_tensor *outputs)
{
    int status = run_segments(session, outputs);
    if (session->executor->pool)
        pool_end(session->executor->pool);
    return status;
}

static int start_threads(Session *session, const onnxcc_options *options)
{
    if (session->plan->uses_threads)
        session->threads = options->threads ? options->threads : pool_available_cpus();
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
    memory_prefault(session->plan->weights, (size_t)session->model->weight_bytes);
    return start_threads(session, options);
}

void executor_stop(Executor *executor)
{
    if (executor->pool)
        pool_destroy(executor->pool);
    memory_release(&executor->workspace);
    free(executor);
}

int64_t profile_begin(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

void profile_end(LaunchTime *time, int64_t start)
{
    time->calls++;
    time->nanoseconds += profile_begin() - start;
}
