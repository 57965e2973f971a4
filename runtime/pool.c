/*
 * A launch is cut into contiguous shares, and share i is offered to thread i, which so meets the
 * same part of each tensor in kernel after kernel. It takes its share piece by piece from the
 * front. Whoever is free takes pieces from the back of another share, so a launch never waits for a
 * worker that is asleep or has no CPU, nor long for a slow one.
 *
 * Two variables order all memory. The launching thread releases the job through each share's
 * `unclaimed`, and a claim acquires it. A thread releases its results through `unfinished`, which
 * the launching thread acquires. `state` only wakes a worker, which may so come late, even in the
 * next launch: it then finds nothing to claim, or claims a piece of that launch like any other
 * thread.
 */
#include "runtime/pool.h"

#include "runtime/system/float_mode.h"
#include "runtime/system/system.h"

#include <stdatomic.h>

enum { CACHE_LINE = 128 }; /* Two lines on x86, which fetches them in pairs */

/* A spin is some tens of nanoseconds. */
enum { SPINS_IN_A_RUN = 1 << 15, SPINS_AFTER_A_RUN = 1 << 10, SPINS_PER_YIELD = 1 << 9 };

/* Of a share. A piece of fewer cycles would not repay the atomic operation that claims it. */
enum { MOST_PIECES = 16, LEAST_PIECE_WORK = 50000, WORK_PER_SLICE = 1 << 25 };

/* Only a share's own worker sets ASLEEP, and only the launching thread sets OFFERED or STOP. */
enum { IDLE, ASLEEP, OFFERED, STOP };

/* The pieces first <= piece < end of a share. */
typedef struct Pieces {
    _Alignas(int32_t) int16_t first;
    int16_t end;
} Pieces;

typedef struct Share {
    _Alignas(CACHE_LINE) _Atomic int32_t state;
    _Atomic Pieces unclaimed;
    /* Of the lowest piece, in any share, at which this share's thread has failed in this launch */
    int32_t status, failed_piece;
    Pool *pool;
    Thread worker;
} Share;

typedef struct Job {
    TaskRange kernel;
    const void *closure;
    int64_t tasks;
    char *scratch;
    int32_t share_count;
    int32_t pieces; /* In each share */
    Watch *watch;
    int64_t piece_work;
} Job;

struct Pool {
    int32_t threads, started;
    int process;
    onnxcc_parallel_for parallel_for;
    void *context;
    int64_t scratch_bytes;
    FloatMode float_mode; /* The caller's, so that a result has the same bits on any thread */
    _Atomic bool is_running, has_failed;

    /* A worker reads the job only while it holds a piece, which keeps the job from changing. */
    _Alignas(CACHE_LINE) Job job;
    _Alignas(CACHE_LINE) _Atomic int32_t unfinished;
    Share shares[];
};

static void spin(uint32_t spins)
{
    /* With more threads than CPUs, the one that we wait for may need ours. */
    if (spins % SPINS_PER_YIELD == 0)
        system_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

static void set_and_wake(Share *share, int32_t state)
{
    if (atomic_exchange(&share->state, state) == ASLEEP)
        system_wake(&share->worker, &share->state);
}

static bool change_state(Share *share, int32_t from, int32_t to)
{
    return atomic_load_explicit(&share->state, memory_order_relaxed) == from &&
           atomic_compare_exchange_strong(&share->state, &from, to);
}

/* With `resumes`, this thread has just run the piece before. */
static void run_pieces(Pool *pool, int32_t thread, int32_t share, Pieces pieces, bool resumes)
{
    const Job *job = &pool->job;
    int32_t first = share * job->pieces + pieces.first, all = job->share_count * job->pieces;
    int64_t begin = job->tasks * first / all;
    int64_t end = job->tasks * (first + pieces.end - pieces.first) / all;
    /* With a parallel_for, no share is known to be on the thread that called the run. */
    bool is_cancelled = thread == 0 && !pool->parallel_for
                            ? watch_check(job->watch, job->piece_work)
                            : watch_has_fired(job->watch);
    FloatMode own_mode = float_mode_swap(pool->float_mode);
    int32_t status = is_cancelled ? RESULT_CANCELLED
                                  : job->kernel(job->closure, resumes ? ~begin : begin, end,
                                                job->scratch + thread * pool->scratch_bytes);
    float_mode_swap(own_mode);
    Share *own = &pool->shares[thread];
    if (status && (!own->status || first < own->failed_piece)) {
        own->status = status;
        own->failed_piece = first;
        atomic_store_explicit(&pool->has_failed, true, memory_order_relaxed);
    }
}

static void run_whole_share(void *pool, int32_t share)
{
    run_pieces(pool, share, share, (Pieces){0, 1}, false);
}

/* An owner takes the first piece. Others take half of what is left, or all if it has not begun. */
static bool claim(Share *share, bool is_owner, Pieces *taken)
{
    Pieces all = atomic_load_explicit(&share->unclaimed, memory_order_relaxed), left;
    do {
        if (all.first == all.end)
            return false;
        *taken = left = all;
        if (is_owner)
            taken->end = ++left.first;
        else
            taken->first = left.end = (int16_t)(all.first ? (all.first + all.end) / 2 : 0);
    } while (!atomic_compare_exchange_weak(&share->unclaimed, &all, left));
    return true;
}

/* Goes once round the shares, from the thread's own. */
static void run_unclaimed(Pool *pool, int32_t thread, int32_t share_count)
{
    for (int32_t step = 0; step < share_count; step++) {
        int32_t share = (thread + step) % share_count, done = 0;
        bool is_owner = step == 0;
        Pieces pieces;
        while (claim(&pool->shares[share], is_owner, &pieces)) {
            /* Only an owner takes from the front, and it does nothing else until none is left. */
            run_pieces(pool, thread, share, pieces, is_owner && pieces.first > 0);
            done += pieces.end - pieces.first;
        }
        if (done)
            atomic_fetch_sub_explicit(&pool->unfinished, done, memory_order_release);
    }
}

/* Returns false when it is time to stop. */
static bool await_offer(Share *share)
{
    for (uint32_t spins = 1;; spins++) {
        int32_t state = atomic_load_explicit(&share->state, memory_order_relaxed);
        if (state == OFFERED || state == STOP)
            return state == OFFERED;
        bool is_running = atomic_load_explicit(&share->pool->is_running, memory_order_relaxed);
        if (state == ASLEEP) {
            system_wait(&share->worker, &share->state, ASLEEP);
            spins = 0;
        } else if (spins < (is_running ? SPINS_IN_A_RUN : SPINS_AFTER_A_RUN)) {
            spin(spins);
        } else if (!change_state(share, IDLE, ASLEEP)) {
            spins = 0;
        }
    }
}

static void work_until_stopped(void *argument)
{
    Share *share = argument;
    Pool *pool = share->pool;
    while (await_offer(share))
        if (change_state(share, OFFERED, IDLE))
            run_unclaimed(pool, (int32_t)(share - pool->shares), pool->threads);
}

static void run_on_workers(Pool *pool, int32_t share_count, int32_t pieces)
{
    /* A first share of one piece is not offered, which spares its cache line a trip. */
    int32_t first = pieces == 1;
    atomic_store_explicit(&pool->unfinished, (share_count - first) * pieces, memory_order_relaxed);
    for (int32_t i = first; i < share_count; i++) {
        atomic_store_explicit(&pool->shares[i].unclaimed, ((Pieces){0, (int16_t)pieces}),
                              memory_order_release);
        if (i)
            set_and_wake(&pool->shares[i], OFFERED);
    }
    if (first)
        run_whole_share(pool, 0);
    run_unclaimed(pool, 0, share_count);
    for (uint32_t spins = 1; atomic_load_explicit(&pool->unfinished, memory_order_acquire); spins++)
        spin(spins);
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Also clears every thread's status for the next launch. */
static int32_t lowest_failure(Pool *pool)
{
    int32_t status = 0, lowest = INT32_MAX;
    for (Share *share = pool->shares; share < pool->shares + pool->threads; share++) {
        if (share->status && share->failed_piece < lowest) {
            status = share->status;
            lowest = share->failed_piece;
        }
        share->status = 0;
    }
    atomic_store_explicit(&pool->has_failed, false, memory_order_relaxed);
    return status;
}

/* In slices, if the launch is so long that a cancellation should not wait for its end. */
static int32_t run_alone(const Job *job, int64_t work)
{
    int64_t slices = least(job->tasks, work / WORK_PER_SLICE + 1);
    int32_t status = 0;
    for (int64_t i = 0, begin = 0; i < slices && !status; i++) {
        int64_t end = job->tasks * (i + 1) / slices;
        status = watch_check(job->watch, work / slices);
        if (!status)
            status = job->kernel(job->closure, i ? ~begin : begin, end, job->scratch);
        begin = end;
    }
    return status;
}

int32_t pool_launch(Pool *pool, TaskRange kernel, const void *closure, int64_t tasks, int64_t work,
                    void *scratch, Watch *watch)
{
    if (tasks <= 0)
        return 0;
    Job job = {kernel, closure, tasks, scratch, .watch = watch};
    if (!pool || tasks == 1 || work < POOL_MIN_WORK)
        return run_alone(&job, work);
    if (watch_check(watch, pool->parallel_for ? work : 0))
        return RESULT_CANCELLED;

    int32_t share_count = (int32_t)least(pool->threads, least(tasks, work / (POOL_MIN_WORK / 2)));
    int32_t pieces =
        (int32_t)least(least(tasks, work / LEAST_PIECE_WORK) / share_count, MOST_PIECES);
    job.share_count = share_count;
    job.pieces = pool->parallel_for || !pieces ? 1 : pieces;
    job.piece_work = work / share_count / job.pieces;
    pool->job = job;
    if (pool->parallel_for)
        pool->parallel_for(pool->context, run_whole_share, pool, share_count);
    else
        run_on_workers(pool, share_count, pool->job.pieces);
    return atomic_load_explicit(&pool->has_failed, memory_order_relaxed) ? lowest_failure(pool) : 0;
}

void pool_begin(Pool *pool, int64_t scratch_bytes)
{
    pool->scratch_bytes = scratch_bytes;
    pool->float_mode = float_mode();
    atomic_store_explicit(&pool->is_running, true, memory_order_relaxed);
}

void pool_end(Pool *pool)
{
    atomic_store_explicit(&pool->is_running, false, memory_order_relaxed);
}

void pool_abandon_launch(Pool *pool)
{
    for (int32_t i = 0; i < pool->threads; i++)
        atomic_store_explicit(&pool->shares[i].unclaimed, ((Pieces){0}), memory_order_relaxed);
    lowest_failure(pool);
}

static bool start_workers(Pool *pool)
{
    for (int32_t i = 1; i < pool->threads; i++) {
        Share *share = &pool->shares[i];
        share->pool = pool;
        share->worker = (Thread){work_until_stopped, share};
        if (!system_start_thread(&share->worker))
            break;
        pool->started = i;
    }
    return pool->started == pool->threads - 1;
}

Pool *pool_create(int32_t threads, onnxcc_parallel_for parallel_for, void *context)
{
    size_t bytes = sizeof(Pool) + (size_t)threads * sizeof(Share);
    Pool *pool = system_allocate(CACHE_LINE, bytes);
    if (!pool)
        return NULL;
    memset(pool, 0, bytes);
    pool->threads = threads;
    pool->process = system_process();
    pool->parallel_for = parallel_for;
    pool->context = context;
    if (parallel_for || start_workers(pool))
        return pool;
    pool_destroy(pool);
    return NULL;
}

void pool_destroy(Pool *pool)
{
    /* The child of a fork has no workers: it has been taking all the shares itself. */
    if (pool->process == system_process()) {
        for (int32_t i = 1; i <= pool->started; i++)
            set_and_wake(&pool->shares[i], STOP);
        for (int32_t i = 1; i <= pool->started; i++)
            system_join_thread(&pool->shares[i].worker);
    }
    system_free(pool);
}
