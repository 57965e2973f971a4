/* PNG and JPEG pictures as inputs. */
#pragma once

#include "cli/signature.h"
#include "ir/evaluate.h"
#include "support/file.h"

bool image_recognize(Bytes bytes);
/* Lays the picture out as `input` wants it: floats run from 0 to 1, and integers to 255. */
bool image_decode(Tensor *tensor, Bytes bytes, const TensorInfo *input, Arena *arena,
                  Diagnostic *diagnostic);
