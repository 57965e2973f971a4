#include "runtime/watch.h"

#include "runtime/system/system.h"

#include <stdatomic.h>

/* Asking may be slow: in Python it waits for the interpreter's lock. */
enum { CYCLES_PER_LOOK = 10000000, NANOSECONDS_PER_QUESTION = 100000000 };

void watch_begin(Watch *watch)
{
    atomic_store_explicit(&watch->is_cancelled, false, memory_order_relaxed);
    watch->cycles_left = CYCLES_PER_LOOK;
    watch->asked_at = 0;
}

bool watch_has_fired(const Watch *watch)
{
    return watch && atomic_load_explicit(&watch->is_cancelled, memory_order_relaxed);
}

static void ask_if_due(Watch *watch)
{
    int64_t now = system_nanoseconds();
    watch->cycles_left = CYCLES_PER_LOOK;
    if (!watch->asked_at)
        watch->asked_at = now;
    if (now - watch->asked_at < NANOSECONDS_PER_QUESTION)
        return;
    watch->asked_at = now;
    if (watch->should_cancel(watch->context))
        atomic_store_explicit(&watch->is_cancelled, true, memory_order_relaxed);
}

int32_t watch_check(Watch *watch, int64_t cycles)
{
    if (watch && watch->should_cancel) {
        watch->cycles_left -= cycles;
        if (watch->cycles_left < 0)
            ask_if_due(watch);
    }
    return watch_has_fired(watch) ? RESULT_CANCELLED : 0;
}
