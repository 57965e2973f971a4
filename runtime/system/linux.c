/* Linux, with glibc, musl or Android's libc. It goes with posix.c and cpu_count.c. */
#include "runtime/system/libc.h"

void system_advise(void *pages, size_t size, Advice advice)
{
    static const int numbers[] = {[ADVISE_HUGE_PAGES] = MADV_HUGEPAGE,
                                  [ADVISE_READ_SOON] = MADV_POPULATE_READ,
                                  [ADVISE_DISCARD] = MADV_DONTNEED};
    madvise(pages, size, numbers[advice]);
}

void system_wait(Thread *thread, _Atomic int32_t *word, int32_t value)
{
    (void)thread;
    syscall(SYS_FUTEX, word, (long)FUTEX_WAIT_PRIVATE, (long)value, NULL);
}

void system_wake(Thread *thread, _Atomic int32_t *word)
{
    (void)thread;
    syscall(SYS_FUTEX, word, (long)FUTEX_WAKE_PRIVATE, 1L);
}

#if defined(__aarch64__)
bool system_has_dot_product(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}
#endif

bool system_random(uint64_t *number)
{
    return syscall(SYS_GETRANDOM, number, sizeof *number, 0) == sizeof *number;
}
