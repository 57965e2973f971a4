/* NumPy's .npy files. */
#pragma once

#include "ir/evaluate/evaluate.h"
#include "support/file.h"

bool npy_recognize(Bytes bytes);
bool npy_has_type(Type type);
/* Takes either byte order, and C or Fortran order. Strings join the table. */
bool npy_decode(Tensor *tensor, StringTable *strings, Bytes bytes, Arena *arena,
                Diagnostic *diagnostic);
bool npy_encode(Text *bytes, const Tensor *tensor, const StringTable *strings,
                Diagnostic *diagnostic);
