/* Whether onnxcc, in any release, wrote a file. A file that cannot be read is not onnxcc's. */
#pragma once

#include "support/arena.h"

#include <stdbool.h>

/* Ends each .pb file of `onnxcc run`: a TensorProto's doc_string, which is field 12. The other
 * messages have no such field, and their readers skip it. */
#define TENSOR_PROTO_MARK "\x62\x06onnxcc"

/* Not for compiled code or a depfile, which the user always names. */
bool is_written_by_onnxcc(const char *path, Arena *arena);
/* Whether `path` is a .bin, and a loader, plan or source of onnxcc's beside it names it. */
bool is_named_weights_file(const char *path, Arena *arena);
