/* What a library that was compiled for `bench --profile` keeps for each launch. */
#pragma once

#include <stdint.h>

typedef struct LaunchTime {
    int64_t calls; /* More than one in a loop */
    int64_t nanoseconds;
} LaunchTime;

/* Segments call these around a launch on the CPU. */
int64_t profile_begin(void);
void profile_end(LaunchTime *time, int64_t start);
