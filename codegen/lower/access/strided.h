/* Loads a vector whose elements lie close together but not in a row, with a few shuffles. */
#pragma once

#include "codegen/lower/access/lanes.h"

/*
 * Serves small strides, reversals, repeats and the interleaving of a few rows. Returns NULL if it
 * would be no faster than a load for each lane. `*loads` is how many loads it took.
 */
Expr load_strided(Builder *b, const Buffer *buffer, Dim index, Lanes lanes, int *loads);
