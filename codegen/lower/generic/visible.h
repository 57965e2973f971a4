/* Finds the keys that an attention's mask hides from a block of queries, so they can be skipped. */
#pragma once

#include "codegen/lower/access/kernel.h"

typedef struct KeyRange {
    Dim begin, end;
} KeyRange;

/* A range outside which the bias hides every key from the queries first .. first + count - 1. */
KeyRange find_visible_keys(Kernel *k, Shape batch, Dim first, Dim count);
