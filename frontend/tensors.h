/* Tensors, in every form in which ONNX stores them. */
#pragma once

#include "frontend/file/proto.h"
#include "frontend/import.h"

typedef struct TensorReader {
    Arena *arena;
    Diagnostic *diagnostic;
    const char *path; /* Of the file that holds the tensors; external data lies beside it. */
    Table mapped;     /* From a location to its Bytes */
    LIST(const char *) files; /* Of external data, as they are read */
    Table converted;          /* From an external TensorProto to its elements, if they are a copy */
    size_t converted_bytes;   /* Of all those copies */
    const char *spill_folder; /* For those that are not kept in memory, or NULL */
    StringTable *strings;     /* Receives the strings, of which tensors hold the indices */
} TensorReader;

TensorReader tensor_reader(const char *path, Arena *arena, Diagnostic *diagnostic);
bool read_tensor(TensorReader *reader, const TensorProto *proto, Tensor *tensor);
bool read_sparse_tensor(TensorReader *reader, const SparseTensorProto *proto, Tensor *tensor);
const int32_t *read_strings(TensorReader *reader, const ProtobufCBinaryData *texts, size_t count);
/* The bytes that a tensor keeps in another file; without a length, the rest of that file. */
bool read_external_data(TensorReader *reader, const TensorProto *proto, Bytes *bytes);

/* The result points to the tensor's elements, unless they must be packed. */
TensorProto *tensor_proto_of(Arena *arena, const char *name, const Tensor *tensor);

/* To and from a TensorProto.DataType. */
int32_t type_to_onnx(Type type);
bool type_from_onnx(int64_t code, Type *type, Diagnostic *diagnostic);
/* Refuses a shape that has a negative extent, or that no machine could hold. */
bool check_extents(Shape shape, Diagnostic *diagnostic);
