/* Builds a counted loop of tensor IR, whose body the caller writes once, in `body`. */
#pragma once

#include "ir/tensor/tensor.h"

typedef struct Repeat {
    Graph *outer, *body;
    Dim trips;
    Dim trip; /* Counts from 0; only for use in the body. */
    Values operands;
    int carried_count;
    LoopSize running; /* 1 until repeat_while stops the loop; unset in a counted loop. */
} Repeat;

Repeat repeat_begin(Graph *g, Dim trips);
/* The body's view of a loop-carried value. These calls come before any repeat_use. */
Value repeat_carry(Repeat *repeat, Value initial);
/* The body's view of a value from outside. */
Value repeat_use(Repeat *repeat, Value outside);
/* Ends the loop after a trip on which this bool of the body is false. Nothing may be stacked. */
void repeat_while(Repeat *repeat, Value goes_on);
/*
 * `values` holds the next of each carried value, and then those to stack along a new first axis.
 * Each is replaced by the loop's result.
 */
void repeat_end(Repeat *repeat, Value *values, int count);

/* The least k for which count <= 2^k. */
Dim doublings_to_reach(Dim count);
/* That 2^k. */
Dim power_of_two_to_reach(Dim count);
