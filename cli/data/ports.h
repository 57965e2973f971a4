/* Between a whole value and the plain tensors at its ports (ir/boundary.h). */
#pragma once

#include "driver/signature.h"
#include "frontend/ports/datum.h"

/* A value of the kind that these ports make, with nothing in it yet. */
Datum datum_for(TensorInfos ports);
/* Sets a tensor for each of the value's ports. Their strings join `strings`. */
bool datum_split(const Datum *datum, TensorInfos ports, Tensor *tensors, StringTable *strings,
                 Diagnostic *diagnostic);
Datum datum_join(TensorInfos ports, const Tensor *tensors, const StringTable *strings,
                 Arena *arena);
