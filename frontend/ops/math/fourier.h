/*
 * The discrete Fourier transform. Signals are [batch, parts, length], where the parts are the real
 * and, if there are two, the imaginary one.
 */
#pragma once

#include "frontend/node.h"

/* cos(2 pi j / n) for integers j >= 0, exact where it is 0 or 1, as a sine of at most pi / 2. */
Value cosine_of_turn(Graph *g, Value j, Dim n, Type type);
/* Cuts the signals, or extends them with zeros. */
Value with_length(Graph *g, Value x, Dim length);
/* The first `count` frequencies, with both parts. The inverse is not divided by the length. */
Value fourier_transform(Graph *g, Value x, Dim count, bool is_inverse);
