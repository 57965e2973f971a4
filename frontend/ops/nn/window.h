/* What convolutions and pools share: their attributes, and the channels-last layout. */
#pragma once

#include "frontend/node.h"

typedef enum AutoPad { PAD_EXPLICIT, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_VALID } AutoPad;

/* A window, with the padding that the model declares at the end of each axis. */
/* How the windows along an axis are counted. The last is for ceil_mode. */
typedef enum Sliding { SLIDE_FILTER, SLIDE_POOL, SLIDE_POOL_CEILING } Sliding;

typedef struct PaddedWindow {
    Window window;
    Dim after[MAX_SPATIAL_RANK];
    AutoPad auto_pad;
} PaddedWindow;

/* Checks that x is [batch, channels, spatial...]. */
bool check_image(const OnnxNode *node, Value x);
/* The number of groups, or 0 after a failure. Also checks the ranks of the input and the filter. */
int read_groups(const OnnxNode *node, Value filter);
/* Reads `count` integers of at least `least`, which is also their default. */
void read_axis_list(const OnnxNode *node, const char *name, int count, int least, int64_t *values);
/* The attributes as they are written, for the node's first input. `filter` may be NULL. */
PaddedWindow read_window(const OnnxNode *node, Value filter);
/* Resolves automatic padding, and sets the size of the output. */
void slide_window(Graph *g, PaddedWindow *padded, Value x, Sliding sliding);

/* The distance from the first tap to the last, both included. */
Dim window_span(const Window *window, int axis);
/* How much of `total` automatic padding goes in front. */
Dim padding_before(AutoPad auto_pad, Dim total);

Value channels_last(Graph *g, Value x);
Value channels_first(Graph *g, Value x);
/* [output channels, input channels, window...] -> [window..., input, output] */
Value filter_last(Graph *g, Value filter);
