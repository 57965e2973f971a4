/* Finds elements among constant keys, in a time that does not grow in step with their number. */
#pragma once

#include "frontend/node.h"

/*
 * The i32 position of each element of x in the known vector `keys`, or the number of keys if it is
 * not there. Of equal keys the last counts. NaN matches NaN, and the two zeros match.
 */
Value key_positions(Graph *g, Value keys, Value x);
