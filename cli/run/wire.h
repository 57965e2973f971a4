/*
 * The files through which the command and the runner talk. Both come from one build, so the
 * format needs no version.
 *
 *     onnxcc-runner LIBRARY REPLY            describes the library
 *     onnxcc-runner LIBRARY REPLY REQUEST    runs it
 *
 * The session's seed is 0, so that a model that draws gives the same outputs on every target.
 * Tensors are the model's ports, those with defaults too, and strings are their indices.
 *
 *     request       threads, runs, a tensor for each input, --gpu, --pipeline-cache (each may be
 *                   empty), and the number of launches to profile, which is 0 without --profile
 *     reply         an onnxcc_status, a message, and on success a description or an outcome
 *     description   target, cpu, device (may be empty), weight bytes, workspace bytes,
 *                   multiply-adds; then for the inputs and for the outputs a count, and for each:
 *                   name, type, rank, for each axis: label, minimum, maximum, and then its part,
 * its default, its labels and whether those are strings; then the boundary boundary      a count
 * and the strings, a count and the folded inputs, six strings and the version of the metadata, and
 * a count and its keys with their values outcome       threads, a Timing, a tensor for each output,
 * the GPU's name and kind (empty on a CPU), and as bytes a LaunchTime for each launch to profile
 */
#pragma once

#include "runtime/onnxcc.h"
#include "support/file.h"

#include <stdio.h>

FILE *wire_create(const char *path, Diagnostic *diagnostic);
bool wire_close(FILE *file, const char *path, Diagnostic *diagnostic);

void wire_put_integer(FILE *file, int64_t value);
void wire_put_bytes(FILE *file, const void *data, size_t size);
void wire_put_string(FILE *file, const char *string); /* NULL is put as "" */
void wire_put_tensor(FILE *file, const onnxcc_tensor *tensor);

/* What is taken points into the mapped file, and is aligned for any vector. */
typedef struct WireReader {
    Bytes file;
    size_t offset;
} WireReader;

int64_t wire_take_integer(WireReader *reader);
Bytes wire_take_bytes(WireReader *reader);
const char *wire_take_string(WireReader *reader);
/* NULL for an empty string. */
const char *wire_take_optional(WireReader *reader);
onnxcc_tensor wire_take_tensor(WireReader *reader);
