/*
 * Convolutions and pools are channels-last, and their vectors run along the channels. One whose
 * input lies channels-first and whose result is wanted so would pay for two transposes, and one
 * with few channels would waste most lanes. Such an anchor works *on planes* instead, with vectors
 * along the lines of the image. The transposes on both sides then only cancel in its addresses.
 */
#pragma once

#include "ir/graph/graph.h"
#include "ir/target.h"

/* Whether the anchor is faster on planes, if its result is wanted channels-first. */
bool suits_planes(const Target *target, Value anchor);
/* Whether v transposes a channels-last image to channels-first. */
bool puts_channels_first(Value v);
/* Whether that image follows elementwise from an anchor that suits planes, and from no other. */
bool leads_from_planes(const Target *target, Value transpose);
