/*
 * A launch is cut into contiguous shares, and share i is offered to thread i, which so meets the
 * same part of each tensor in kernel after kernel. Whoever is free takes a share that is still on
 * offer, so a launch never waits for a worker that is asleep or has no CPU.
 */
#include "runtime/pool.h"

#include "runtime/system.h"

#include <stdatomic.h>

enum { CACHE_LINE = 128 }; /* Two lines on x86, which fetches them in pairs */

/* A spin is some tens of nanoseconds. */
enum { SPINS_IN_A_RUN = 1 << 15, SPINS_AFTER_A_RUN = 1 << 10, SPINS_PER_YIELD = 1 << 9 };

/* Only a share's own worker sets ASLEEP, and only the launching thread sets OFFERED or STOP. */
enum { IDLE, ASLEEP, OFFERED, STOP };

typedef struct Share {
    _Alignas(CACHE_LINE) _Atomic int32_t state;
    int32_t status;
    Pool *pool;
    Thread worker;
} Share;

typedef struct Job {
    TaskRange kernel;
    const void *closure;
    int64_t tasks;
    char *scratch;
    int32_t share_count;
} Job;

struct Pool {
    int32_t threads, started;
    int process;
    onnxcc_parallel_for parallel_for;
    void *context;
    int64_t scratch_bytes;
    _Atomic bool is_running;

    /* A worker reads the job only while it holds a share, which keeps the job from changing. */
    _Alignas(CACHE_LINE) Job job;
    _Alignas(CACHE_LINE) _Atomic int32_t unfinished;
    Share shares[];
};

static void spin(uint32_t spins)
{
    /* With more threads than CPUs, the one that we wait for may need ours. */
    if (spins % SPINS_PER_YIELD == 0)
        sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

static void set_and_wake(Share *share, int32_t state)
{
    if (atomic_exchange(&share->state, state) == ASLEEP)
        syscall(SYS_FUTEX, &share->state, (long)FUTEX_WAKE_PRIVATE, 1L);
}

static bool change_state(Share *share, int32_t from, int32_t to)
{
    return atomic_load_explicit(&share->state, memory_order_relaxed) == from &&
           atomic_compare_exchange_strong(&share->state, &from, to);
}

static void run_share(void *argument, int32_t index)
{
    Pool *pool = argument;
    const Job *job = &pool->job;
    int64_t begin = job->tasks * index / job->share_count;
    int64_t end = job->tasks * (index + 1) / job->share_count;
    char *scratch = job->scratch + index * pool->scratch_bytes;
    pool->shares[index].status = job->kernel(job->closure, begin, end, scratch);
}

/* Goes once round the shares that workers own, from `first`. */
static void run_offered_shares(Pool *pool, int32_t first, int32_t share_count)
{
    for (int32_t step = 0; step < share_count - 1; step++) {
        int32_t index = 1 + (first - 1 + step) % (share_count - 1);
        if (change_state(&pool->shares[index], OFFERED, IDLE)) {
            run_share(pool, index);
            atomic_fetch_sub_explicit(&pool->unfinished, 1, memory_order_release);
        }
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
            syscall(SYS_FUTEX, &share->state, (long)FUTEX_WAIT_PRIVATE, (long)ASLEEP, NULL);
            spins = 0;
        } else if (spins < (is_running ? SPINS_IN_A_RUN : SPINS_AFTER_A_RUN)) {
            spin(spins);
        } else if (!change_state(share, IDLE, ASLEEP)) {
            spins = 0;
        }
    }
}

static void *work_until_stopped(void *argument)
{
    Share *share = argument;
    Pool *pool = share->pool;
    while (await_offer(share))
        run_offered_shares(pool, (int32_t)(share - pool->shares), pool->threads);
    return NULL;
}

static void run_on_workers(Pool *pool, int32_t share_count)
{
    atomic_store_explicit(&pool->unfinished, share_count - 1, memory_order_relaxed);
    for (int32_t i = 1; i < share_count; i++)
        set_and_wake(&pool->shares[i], OFFERED);
    run_share(pool, 0);
    run_offered_shares(pool, 1, share_count);
    for (uint32_t spins = 1; atomic_load_explicit(&pool->unfinished, memory_order_acquire); spins++)
        spin(spins);
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

int32_t pool_launch(Pool *pool, TaskRange kernel, const void *closure, int64_t tasks, int64_t work,
                    void *scratch)
{
    if (tasks <= 0)
        return 0;
    if (!pool || tasks == 1 || work < POOL_MIN_WORK)
        return kernel(closure, 0, tasks, scratch);

    int32_t share_count = (int32_t)least(pool->threads, least(tasks, work / (POOL_MIN_WORK / 2)));
    pool->job = (Job){kernel, closure, tasks, scratch, share_count};
    if (pool->parallel_for)
        pool->parallel_for(pool->context, run_share, pool, share_count);
    else
        run_on_workers(pool, share_count);
    for (int32_t i = 0; i < share_count; i++)
        if (pool->shares[i].status)
            return pool->shares[i].status;
    return 0;
}

void pool_begin(Pool *pool, int64_t scratch_bytes)
{
    pool->scratch_bytes = scratch_bytes;
    atomic_store_explicit(&pool->is_running, true, memory_order_relaxed);
}

void pool_end(Pool *pool)
{
    atomic_store_explicit(&pool->is_running, false, memory_order_relaxed);
}

int32_t pool_available_cpus(void)
{
    unsigned char mask[1024];
    long bytes = syscall(SYS_SCHED_GETAFFINITY, 0L, sizeof mask, mask);
    int32_t count = 0;
    for (long i = 0; i < bytes; i++)
        for (unsigned bits = mask[i]; bits; bits &= bits - 1)
            count++;
    return count ? (int32_t)least(count, POOL_MAX_THREADS) : 1;
}

Pool *pool_create(int32_t threads, onnxcc_parallel_for parallel_for, void *context)
{
    size_t bytes = sizeof(Pool) + (size_t)threads * sizeof(Share);
    Pool *pool = aligned_alloc(CACHE_LINE, bytes);
    if (!pool)
        return NULL;
    memset(pool, 0, bytes);
    pool->threads = threads;
    pool->process = getpid();
    pool->parallel_for = parallel_for;
    pool->context = context;
    for (int32_t i = 1; i < threads && !parallel_for; i++) {
        Share *share = &pool->shares[i];
        share->pool = pool;
        if (pthread_create(&share->worker, NULL, work_until_stopped, share)) {
            pool_destroy(pool);
            return NULL;
        }
        pool->started = i;
    }
    return pool;
}

void pool_destroy(Pool *pool)
{
    /* The child of a fork has no workers: it has been taking all the shares itself. */
    if (pool->process == getpid()) {
        for (int32_t i = 1; i <= pool->started; i++)
            set_and_wake(&pool->shares[i], STOP);
        for (int32_t i = 1; i <= pool->started; i++)
            pthread_join(pool->shares[i].worker, NULL);
    }
    free(pool);
}
