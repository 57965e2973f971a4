/* What a new thread inherits from the one that starts it: a signal mask and a floating-point mode.
 */
#pragma once

#include "runtime/system/float_mode.h"
#include "runtime/system/libc.h"

typedef struct ThreadState {
    SignalSet blocked;
    FloatMode float_mode;
} ThreadState;

/*
 * Goes before a call that may start threads, and gives the state to restore after it. They get the
 * default mode, and never take the program's signals. Faults stay unblocked, or they would end the
 * process without calling the program's crash handler.
 */
static inline ThreadState thread_state_clean(void)
{
    static const int faults[] = {SIGNAL_ILL, SIGNAL_TRAP, SIGNAL_BUS,
                                 SIGNAL_FPE, SIGNAL_SEGV, SIGNAL_SYS};
    SignalSet signals;
    sigfillset(&signals);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&signals, faults[i]);
    ThreadState before = {.float_mode = float_mode_swap(DEFAULT_FLOAT_MODE)};
    pthread_sigmask(MASK_ADD, &signals, &before.blocked);
    return before;
}

static inline void thread_state_restore(const ThreadState *state)
{
    float_mode_swap(state->float_mode);
    pthread_sigmask(MASK_SET, &state->blocked, NULL);
}
