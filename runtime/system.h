/*
 * The little of libc and Linux that the runtime uses. It is compiled for every architecture on any
 * machine, so it cannot include their headers. All of this is the same on x86-64 and AArch64, in
 * glibc and in musl, except the numbers of the system calls.
 */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#if __STDC_HOSTED__
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#else
void *aligned_alloc(size_t alignment, size_t size);
void *calloc(size_t count, size_t size);
void free(void *memory);
int memcmp(const void *left, const void *right, size_t size);
void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
int strcmp(const char *left, const char *right);
int strncmp(const char *left, const char *right, size_t size);
size_t strlen(const char *string);
size_t strspn(const char *string, const char *accepted);
int strncasecmp(const char *left, const char *right, size_t size);
long strtol(const char *string, char **end, int base);
unsigned long strtoul(const char *string, char **end, int base);
int snprintf(char *to, size_t size, const char *format, ...);
int vsnprintf(char *to, size_t size, const char *format, va_list arguments);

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

enum { CLOCK_MONOTONIC = 1 };
struct timespec {
    long tv_sec, tv_nsec;
};
int clock_gettime(int clock, struct timespec *time);
#endif

enum { PROT_NONE = 0, PROT_READ = 1, PROT_WRITE = 2, MAP_PRIVATE = 2, MAP_ANONYMOUS = 32 };
enum { MADV_DONTNEED = 4, MADV_HUGEPAGE = 14, MADV_POPULATE_READ = 22 };
void *mmap(void *address, size_t size, int protection, int flags, int file, long offset);
int mprotect(void *address, size_t size, int protection);
int munmap(void *address, size_t size);
int madvise(void *address, size_t size, int advice);

typedef unsigned long Thread;
int pthread_create(Thread *thread, const void *attributes, void *(*start)(void *), void *argument);
int pthread_join(Thread thread, void **result);
int sched_yield(void);
int getpid(void);

typedef struct SignalSet {
    unsigned long words[16];
} SignalSet;
enum { SIGNAL_ILL = 4, SIGNAL_TRAP, SIGNAL_BUS = 7, SIGNAL_FPE, SIGNAL_SEGV = 11, SIGNAL_SYS = 31 };
enum { MASK_ADD = 0, MASK_SET = 2 }; /* SIG_BLOCK and SIG_SETMASK */
int sigfillset(SignalSet *set);
int sigdelset(SignalSet *set, int signal);
int pthread_sigmask(int how, const SignalSet *set, SignalSet *before);

enum { AT_HWCAP = 16, HWCAP_ASIMDDP = 1 << 20 };
unsigned long getauxval(unsigned long type);

enum { FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129 };
#if defined(__x86_64__)
enum { SYS_FUTEX = 202, SYS_SCHED_GETAFFINITY = 204, SYS_GETRANDOM = 318 };
#else
enum { SYS_FUTEX = 98, SYS_SCHED_GETAFFINITY = 123, SYS_GETRANDOM = 278 };
#endif
long syscall(long number, ...);
