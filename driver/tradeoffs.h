/* Chooses how much time to give for memory, under --max-ram and --ram. */
#pragma once

#include "driver/artifact.h"

/* Compiles the model for a goal. NULL after a failure. */
typedef const Artifact *(*Drafter)(void *context, MemoryGoal goal);

/* The fastest goal that meets the limits, or else the one that takes the least. Lists those tried.
 */
MemoryGoal tradeoffs_choose(const Driver *driver, const Hardware *hardware, Tradeoffs *tradeoffs,
                            Drafter draft, void *context);
