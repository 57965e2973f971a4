/*
 * The little of libc that posix.c, linux.c and the Vulkan executor use. It is the same on x86-64
 * and AArch64, and in glibc, musl and Android's libc. Apple has other numbers.
 */
#pragma once

#include "runtime/system/system.h"

#if __STDC_HOSTED__
#include <errno.h>
#include <strings.h>
#include <time.h>
#else
int posix_memalign(void **memory, size_t alignment, size_t size);
int strcmp(const char *left, const char *right);
int strncmp(const char *left, const char *right, size_t size);
size_t strspn(const char *string, const char *accepted);
int strncasecmp(const char *left, const char *right, size_t size);
long strtol(const char *string, char **end, int base);
unsigned long strtoul(const char *string, char **end, int base);
int snprintf(char *to, size_t size, const char *format, ...);

int *__errno_location(void);
#define errno (*__errno_location())
enum { ENOENT = 2 };
char *strerror(int number);

typedef struct FILE FILE;
FILE *fopen(const char *path, const char *mode);
size_t fread(void *to, size_t size, size_t count, FILE *file);
size_t fwrite(const void *from, size_t size, size_t count, FILE *file);
char *fgets(char *line, int capacity, FILE *file);
int ferror(FILE *file);
int fclose(FILE *file);
int rename(const char *from, const char *to);
int remove(const char *path);

enum { RTLD_NOW = 2 };
void *dlopen(const char *name, int flags);
void *dlsym(void *library, const char *name);
int dlclose(void *library);
char *dlerror(void);

#if defined(__APPLE__)
enum { CLOCK_MONOTONIC = 6 };
#else
enum { CLOCK_MONOTONIC = 1 };
#endif
struct timespec {
    long tv_sec, tv_nsec;
};
int clock_gettime(int clock, struct timespec *time);
#endif

enum { PROT_NONE = 0, PROT_READ = 1, PROT_WRITE = 2, MAP_PRIVATE = 2 };
void *mmap(void *address, size_t size, int protection, int flags, int file, long offset);
int mprotect(void *address, size_t size, int protection);
int munmap(void *address, size_t size);
int madvise(void *address, size_t size, int advice);

int pthread_create(uintptr_t *thread, const void *attributes, void *(*start)(void *),
                   void *argument);
int pthread_join(uintptr_t thread, void **result);
int sched_yield(void);
int getpid(void);

typedef struct SignalSet {
    unsigned long words[16];
} SignalSet;
enum { SIGNAL_ILL = 4, SIGNAL_TRAP, SIGNAL_FPE = 8, SIGNAL_SEGV = 11 };
int sigfillset(SignalSet *set);
int sigdelset(SignalSet *set, int signal);
int pthread_sigmask(int how, const SignalSet *set, SignalSet *before);

#if defined(__APPLE__)
enum { MAP_ANONYMOUS = 0x1000, SIGNAL_BUS = 10, SIGNAL_SYS = 12 };
enum { MASK_ADD = 1, MASK_SET = 3 };
int pthread_mutex_init(void *mutex, const void *attributes);
int pthread_mutex_destroy(void *mutex);
int pthread_cond_init(void *condition, const void *attributes);
int pthread_cond_destroy(void *condition);
#else
enum { MAP_ANONYMOUS = 32, SIGNAL_BUS = 7, SIGNAL_SYS = 31 };
enum { MASK_ADD = 0, MASK_SET = 2 }; /* SIG_BLOCK and SIG_SETMASK */
enum { MADV_DONTNEED = 4, MADV_HUGEPAGE = 14, MADV_POPULATE_READ = 22 };

enum { AT_HWCAP = 16, HWCAP_ASIMDDP = 1 << 20 };
unsigned long getauxval(unsigned long type);

enum { FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129 };
#if defined(__x86_64__)
enum { SYS_FUTEX = 202, SYS_SCHED_GETAFFINITY = 204, SYS_GETRANDOM = 318 };
#else
enum { SYS_FUTEX = 98, SYS_SCHED_GETAFFINITY = 123, SYS_GETRANDOM = 278 };
#endif
long syscall(long number, ...);
#endif
