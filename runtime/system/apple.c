/* macOS and iOS, by their public calls alone, as the App Store asks. It goes with posix.c. */
#include "runtime/system/libc.h"

int pthread_mutex_lock(void *mutex);
int pthread_mutex_unlock(void *mutex);
int pthread_cond_wait(void *condition, void *mutex);
int pthread_cond_signal(void *condition);
int sysctlbyname(const char *name, void *value, size_t *size, void *replacement, size_t its_size);
#if !__STDC_HOSTED__
void arc4random_buf(void *bytes, size_t size);
#endif

void system_advise(void *pages, size_t size, Advice advice)
{
    enum { WILL_NEED = 3, MAY_FREE = 5 };
    if (advice != ADVISE_HUGE_PAGES)
        madvise(pages, size, advice == ADVISE_READ_SOON ? WILL_NEED : MAY_FREE);
}

void system_wait(Thread *thread, _Atomic int32_t *word, int32_t value)
{
    pthread_mutex_lock(thread->lock);
    if (*word == value)
        pthread_cond_wait(thread->condition, thread->lock);
    pthread_mutex_unlock(thread->lock);
}

void system_wake(Thread *thread, _Atomic int32_t *word)
{
    (void)word;
    pthread_mutex_lock(thread->lock);
    pthread_cond_signal(thread->condition);
    pthread_mutex_unlock(thread->lock);
}

/* 0 if the system does not know the name. */
static int32_t setting(const char *name)
{
    int32_t value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) == 0 ? value : 0;
}

/* The performance cores, where there are several kinds. */
int32_t system_cpu_count(void)
{
    int32_t count = setting("hw.perflevel0.logicalcpu");
    count = count ? count : setting("hw.logicalcpu");
    return count ? count : 1;
}

#if defined(__aarch64__)
/* macOS 11 does not know the name, but every Mac has the instruction. */
bool system_has_dot_product(void)
{
#if defined(__ENVIRONMENT_MAC_OS_X_VERSION_MIN_REQUIRED__)
    return true;
#else
    return setting("hw.optional.arm.FEAT_DotProd");
#endif
}
#endif

bool system_random(uint64_t *number)
{
    arc4random_buf(number, sizeof *number);
    return true;
}
