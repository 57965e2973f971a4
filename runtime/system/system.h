/*
 * All that the runtime asks of an operating system. Each system's file is beside this one. The
 * runtime is compiled for every target on any machine, so none of them includes a system's headers.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if __STDC_HOSTED__
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#else
void *calloc(size_t count, size_t size);
void free(void *memory);
int memcmp(const void *left, const void *right, size_t size);
void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
size_t strlen(const char *string);
int vsnprintf(char *to, size_t size, const char *format, va_list arguments);
#endif

/* Memory. What allocates gives NULL on failure. */

void *system_allocate(size_t alignment, size_t size);
void system_free(void *memory);
/* Whole pages of zeros. Unless they are `usable`, any access faults until system_open_pages. */
void *system_map(size_t size, bool usable);
bool system_open_pages(void *pages, size_t size);
void system_unmap(void *pages, size_t size);

typedef enum Advice { ADVISE_HUGE_PAGES, ADVISE_READ_SOON, ADVISE_DISCARD } Advice;
/* A hint, which a system may ignore. */
void system_advise(void *pages, size_t size, Advice advice);

/* Threads */

typedef struct Thread {
    void (*work)(void *argument);
    void *argument;
    uintptr_t handle;
    int64_t lock[8], condition[6]; /* Where a thread cannot wait on a word of memory */
} Thread;

/* The thread gets the default floating-point mode, and none of the program's signals. */
bool system_start_thread(Thread *thread);
void system_join_thread(Thread *thread);
/* The thread itself sleeps while the word has this value, until it is woken. It may return early.
 */
void system_wait(Thread *thread, _Atomic int32_t *word, int32_t value);
void system_wake(Thread *thread, _Atomic int32_t *word);
void system_yield(void);

/* The process and the machine */

/* It differs in the child of a fork. */
int system_process(void);
/* How many threads are worth starting. */
int32_t system_cpu_count(void);
bool system_has_dot_product(void); /* Of NEON */
bool system_random(uint64_t *number);
int64_t system_nanoseconds(void);
