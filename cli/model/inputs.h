/* From --data and --input to a tensor for each of the model's input ports (ir/boundary.h). */
#pragma once

#include "cli/model/model.h"

/* What to do about an input that no file gives. */
typedef enum Absent { ABSENT_REFUSE, ABSENT_IGNORE, ABSENT_MAKE_UP } Absent;

/*
 * Reads the inputs and opens the model, specialized on them unless --dynamic. Returns them in graph
 * order, or NULL after a failure. An ignored input has no elements. One with a default is never
 * absent.
 */
Tensor *open_with_inputs(Model *model, Absent absent);
/* Opens the model again, specialized on these inputs, if they fix a size that is still open. */
bool specialize_on(Model *model, Tensor *tensors);

/*
 * output_0.EXTENSION and so on, which must have the types of the model's. An empty optional takes
 * its contents from `ours`, as they mean nothing. NULL after a failure.
 */
Tensor *read_outputs(const Model *model, const char *folder, const char *extension,
                     const Tensor *ours);
