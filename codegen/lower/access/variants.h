/*
 * Guarded variants of a launch. A schedule may ask whether a size is small. If the Dims cannot
 * tell, the kernel is generated once with the answer no, and once more with a yes for each such
 * question. The entry function then launches the first variant whose guard the sizes of the run
 * meet.
 */
#pragma once

#include "codegen/lower/access/kernel.h"

/* Whether this variant of the kernel runs only when size <= limit. */
bool kernel_assumes_at_most(Kernel *k, Dim size, int64_t limit);
/*
 * The step of a slice along the axis of a vector. One that may be 0 at run time means a load for
 * each lane, so the kernel gets one more variant, UNSTRETCHED, for the runs in which no such step
 * is.
 */
Dim kernel_step_along_lanes(Kernel *k, Dim step);
