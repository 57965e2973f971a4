/* Activations, for the operators that have one built in. */
#pragma once

#include "frontend/node.h"

/* An activation that an attribute names, as in LSTM and FusedConv. */
typedef struct Activation {
    const char *name;
    Value (*apply)(Graph *g, Value x, const double *parameters);
    int parameter_count;
    double parameters[2]; /* The operator's attributes in its own order, at first their defaults */
} Activation;

/* Ignores case. An unknown name is refused as the fault of `attribute`. */
Activation find_activation(Graph *g, const char *attribute, const char *name);
Value activate(Graph *g, Activation f, Value x);

/* x * sigmoid(alpha * x) */
Value swish(Graph *g, Value x, double alpha);
/* GELU's approximation by a tanh. */
Value gelu_by_tanh(Graph *g, Value x);
