/* Sorting and suppression for a GPU: loops of steps whose tasks need no atomics. */
#pragma once

#include "ir/tensor/tensor.h"

/* What t_sort_keys gives, by passes of a merge sort. */
Value sort_in_steps(Graph *g, Value keys, Dim count);
/* What a T_SURVIVORS gives, by settling a block of boxes at a time. */
Value suppress_in_steps(Graph *g, Value survivors);
