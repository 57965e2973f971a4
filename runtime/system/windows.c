/* Windows 10 and later, on x86-64. codegen/llvm/windows.c says which DLL has each function. */
#include "runtime/system/system.h"

enum { MEM_COMMIT = 0x1000, MEM_RESERVE = 0x2000, MEM_RELEASE = 0x8000 };
enum { PAGE_NOACCESS = 1, PAGE_READWRITE = 4, ALL_PROCESSOR_GROUPS = 0xffff };
#define INFINITE UINT32_MAX

void *VirtualAlloc(void *address, size_t size, uint32_t kind, uint32_t protection);
int VirtualFree(void *address, size_t size, uint32_t kind);
uint32_t WaitForSingleObject(uintptr_t handle, uint32_t milliseconds);
int CloseHandle(uintptr_t handle);
int SwitchToThread(void);
int WaitOnAddress(volatile void *address, void *unwanted, size_t size, uint32_t milliseconds);
void WakeByAddressSingle(void *address);
int GetProcessAffinityMask(uintptr_t process, uint64_t *allowed, uint64_t *present);
uint32_t GetActiveProcessorCount(uint16_t group);
int QueryPerformanceCounter(int64_t *ticks);
int QueryPerformanceFrequency(int64_t *ticks_a_second);

/* NOLINTBEGIN(bugprone-reserved-identifier): these are the C runtime's names. */
void *_aligned_malloc(size_t size, size_t alignment);
void _aligned_free(void *memory);
uintptr_t _beginthreadex(void *security, unsigned stack_size, unsigned (*start)(void *),
                         void *argument, unsigned flags, unsigned *id);
int __stdio_common_vsprintf(uint64_t options, char *to, size_t size, const char *format,
                            void *locale, va_list arguments);
/* NOLINTEND(bugprone-reserved-identifier) */
int rand_s(unsigned *number);

#if !__STDC_HOSTED__
/* Microsoft's headers have this inline. */
int vsnprintf(char *to, size_t size, const char *format, va_list arguments)
{
    enum { AS_IN_C99 = 2 };
    return __stdio_common_vsprintf(AS_IN_C99, to, size, format, NULL, arguments);
}

/* A function whose frame spans pages calls this first, with the size in rax, to touch each in turn.
 */
__asm__(".text\n"
        "___chkstk_ms:\n"
        "    push %rcx\n"
        "    push %rax\n"
        "    lea 24(%rsp), %rcx\n"
        "1:  sub $0x1000, %rcx\n"
        "    test %rcx, (%rcx)\n"
        "    sub $0x1000, %rax\n"
        "    jg 1b\n"
        "    pop %rax\n"
        "    pop %rcx\n"
        "    ret\n");
#endif

void *system_allocate(size_t alignment, size_t size)
{
    return _aligned_malloc(size, alignment);
}

void system_free(void *memory)
{
    _aligned_free(memory);
}

void *system_map(size_t size, bool usable)
{
    return usable ? VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)
                  : VirtualAlloc(NULL, size, MEM_RESERVE, PAGE_NOACCESS);
}

bool system_open_pages(void *pages, size_t size)
{
    return !size || VirtualAlloc(pages, size, MEM_COMMIT, PAGE_READWRITE);
}

void system_unmap(void *pages, size_t size)
{
    (void)size;
    VirtualFree(pages, 0, MEM_RELEASE);
}

/* Large pages need a privilege there. */
void system_advise(void *pages, size_t size, Advice advice)
{
    (void)pages, (void)size, (void)advice;
}

static unsigned thread_main(void *argument)
{
    const Thread *thread = argument;
    thread->work(thread->argument);
    return 0;
}

bool system_start_thread(Thread *thread)
{
    thread->handle = _beginthreadex(NULL, 0, thread_main, thread, 0, NULL);
    return thread->handle != 0;
}

void system_join_thread(Thread *thread)
{
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}

void system_wait(Thread *thread, _Atomic int32_t *word, int32_t value)
{
    (void)thread;
    WaitOnAddress(word, &value, sizeof value, INFINITE);
}

void system_wake(Thread *thread, _Atomic int32_t *word)
{
    (void)thread;
    WakeByAddressSingle(word);
}

void system_yield(void)
{
    SwitchToThread();
}

int system_process(void)
{
    return 0;
}

/* A process that spans several groups of processors has no mask. */
int32_t system_cpu_count(void)
{
    const uintptr_t this_process = UINTPTR_MAX;
    uint64_t allowed = 0, present;
    int32_t count = 0;
    GetProcessAffinityMask(this_process, &allowed, &present);
    for (; allowed; allowed &= allowed - 1)
        count++;
    return count ? count : (int32_t)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

bool system_random(uint64_t *number)
{
    unsigned low, high;
    if (rand_s(&low) || rand_s(&high))
        return false;
    *number = (uint64_t)high << 32 | low;
    return true;
}

int64_t system_nanoseconds(void)
{
    int64_t ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return ticks / rate * 1000000000 + ticks % rate * 1000000000 / rate;
}
