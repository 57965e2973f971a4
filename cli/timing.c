#include "cli/timing.h"

#include <stdlib.h>
#include <time.h>

enum { SECOND = 1000000000, FEWEST_RUNS = 3, MOST_RUNS = 100000 };

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * SECOND + time.tv_nsec;
}

static int compare(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static bool is_enough(int64_t wanted, int done, int64_t elapsed)
{
    if (wanted != RUNS_FOR_A_SECOND)
        return done >= wanted;
    return done >= MOST_RUNS || (done >= FEWEST_RUNS && elapsed >= SECOND);
}

bool time_runs(Timing *timing, int64_t runs, bool (*run)(void *context), void *context,
               Arena *arena)
{
    int64_t start = now();
    if (!run(context))
        return false;
    *timing = (Timing){.first = now() - start};

    LIST(int64_t) times = {0};
    for (int64_t elapsed = 0; !is_enough(runs, times.count, elapsed);) {
        start = now();
        if (!run(context))
            return false;
        int64_t time = now() - start;
        LIST_PUSH(arena, &times, time);
        elapsed += time;
    }
    if (times.count) {
        qsort(times.items, (size_t)times.count, sizeof *times.items, compare);
        *timing = (Timing){times.count, timing->first, times.items[0], times.items[times.count / 2],
                           times.items[times.count * 9 / 10]};
    }
    return true;
}
