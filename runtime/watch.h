/* Notices that a run has been cancelled, between its kernels and the pieces of a long one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What a segment then returns. No error of a program has this number. */
enum { RESULT_CANCELLED = INT32_MAX };

typedef struct Watch {
    _Atomic bool is_cancelled;
    int (*should_cancel)(void *context); /* May be NULL */
    void *context;
    int64_t cycles_left; /* Until the clock is read again */
    int64_t asked_at;    /* 0 until it has been read in this run */
} Watch;

void watch_begin(Watch *watch);
/*
 * For the thread that called the run, before about this much work. Returns RESULT_CANCELLED or 0.
 * `watch` may be NULL.
 */
int32_t watch_check(Watch *watch, int64_t cycles);
/* For any thread. */
bool watch_has_fired(const Watch *watch);
