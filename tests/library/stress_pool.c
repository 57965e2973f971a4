/* Built with runtime/pool.c under ThreadSanitizer, which sees any access that is not ordered. */
#include "runtime/pool.h"

#include <stdio.h>
#include <threads.h>

enum { MAX_TASKS = 23, MAX_THREADS = 6, RUNS = 40, LAUNCHES = 50, AMPLE_WORK = 1 << 22 };

typedef struct Step {
    const int *from;
    int *to;
    int first_failing_task;
} Step;

/* Each task reads what another wrote in the launch before, and leaves its number in the scratch. */
static int32_t advance(const void *closure, int64_t begin, int64_t end, void *scratch)
{
    const Step *step = closure;
    volatile int *mine = scratch;
    for (int64_t task = begin < 0 ? ~begin : begin; task < end; task++) {
        if (task >= step->first_failing_task)
            return (int32_t)task;
        if (task != begin && *mine != task - 1)
            return MAX_TASKS;
        *mine = (int)task;
        step->to[task] = step->from[MAX_TASKS - 1 - task] + 1;
    }
    return 0;
}

static bool run_is_right(Pool *pool, int failing_task)
{
    int counts[2][MAX_TASKS] = {{0}}, scratch[MAX_THREADS];
    pool_begin(pool, sizeof *scratch);
    for (int i = 0; i < LAUNCHES; i++) {
        Step step = {counts[i % 2], counts[1 - i % 2], MAX_TASKS};
        /* The work decides into how many shares and pieces a launch is cut. */
        int64_t work = (int64_t)POOL_MIN_WORK / 2 << i % 9;
        if (pool_launch(pool, advance, &step, MAX_TASKS, work, scratch, NULL))
            return false;
    }
    Step failing = {counts[0], counts[1], failing_task};
    bool is_right =
        pool_launch(pool, advance, &failing, MAX_TASKS, AMPLE_WORK, scratch, NULL) == failing_task;
    pool_end(pool);
    for (int task = 0; task < MAX_TASKS; task++)
        is_right &= counts[0][task] == LAUNCHES;
    return is_right;
}

int main(void)
{
    for (int threads = 2; threads <= MAX_THREADS; threads++) {
        Pool *pool = pool_create(threads, NULL, NULL);
        for (int run = 0; run < RUNS; run++) {
            if (!run_is_right(pool, 1 + run % (MAX_TASKS - 1))) {
                printf("run %d on %d threads is wrong\n", run, threads);
                return 1;
            }
            /* Long enough for the workers to fall asleep. */
            if (run % 8 == 0)
                thrd_sleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
        }
        pool_destroy(pool);
    }
    return 0;
}
