/* What Linux, Android and Apple's systems have in common. */
#include "runtime/system/thread_state.h"

void *system_allocate(size_t alignment, size_t size)
{
    void *memory;
    return posix_memalign(&memory, alignment, size) == 0 ? memory : NULL;
}

void system_free(void *memory)
{
    free(memory);
}

void *system_map(size_t size, bool usable)
{
    void *pages = mmap(NULL, size, usable ? PROT_READ | PROT_WRITE : PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return (intptr_t)pages == -1 ? NULL : pages;
}

bool system_open_pages(void *pages, size_t size)
{
    return mprotect(pages, size, PROT_READ | PROT_WRITE) == 0;
}

void system_unmap(void *pages, size_t size)
{
    munmap(pages, size);
}

static void *thread_main(void *argument)
{
    const Thread *thread = argument;
    thread->work(thread->argument);
    return NULL;
}

bool system_start_thread(Thread *thread)
{
#if defined(__APPLE__)
    if (pthread_mutex_init(thread->lock, NULL) || pthread_cond_init(thread->condition, NULL))
        return false;
#endif
    ThreadState callers = thread_state_clean();
    int error = pthread_create(&thread->handle, NULL, thread_main, thread);
    thread_state_restore(&callers);
    return !error;
}

void system_join_thread(Thread *thread)
{
    pthread_join(thread->handle, NULL);
#if defined(__APPLE__)
    pthread_cond_destroy(thread->condition);
    pthread_mutex_destroy(thread->lock);
#endif
}

void system_yield(void)
{
    sched_yield();
}

int system_process(void)
{
    return getpid();
}

int64_t system_nanoseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}
