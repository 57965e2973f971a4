/* A whole value of an input or an output, and ONNX's files for one. */
#pragma once

#include "frontend/import.h"

typedef struct Datum {
    Part kind; /* That of its first port: PART_TENSOR, PART_ELEMENTS or PART_VALUES */
    bool is_optional;
    bool is_absent;
    /* The tensor, those of the sequence, or the map's values and then its keys, as vectors */
    LIST(Tensor) tensors;
    const StringTable *strings; /* What the tensors of strings index */
} Datum;

/*
 * Reads a TensorProto, a SequenceProto, a MapProto or an OptionalProto. A file does not say which
 * it holds, so the caller sets `kind` and `is_optional`. An optional may also be its bare contents.
 */
bool datum_read(Datum *datum, const char *path, Arena *arena, Diagnostic *diagnostic);
void datum_write(Text *bytes, const char *name, const Datum *datum);

/* The shape in a row of a sequence's table of shapes. */
Shape shape_of_row(const int64_t *row, int64_t width);
