/* ONNX's protobuf messages, read from files that may hold anything. */
#pragma once

#include "frontend/file/onnx.pb-c.h"
#include "support/file.h"

typedef Onnx__AttributeProto AttributeProto;
typedef Onnx__FunctionProto FunctionProto;
typedef Onnx__GraphProto GraphProto;
typedef Onnx__MapProto MapProto;
typedef Onnx__ModelProto ModelProto;
typedef Onnx__NodeProto NodeProto;
typedef Onnx__OperatorSetIdProto OpsetProto;
typedef Onnx__OptionalProto OptionalProto;
typedef Onnx__SequenceProto SequenceProto;
typedef Onnx__SparseTensorProto SparseTensorProto;
typedef Onnx__TensorProto TensorProto;
typedef Onnx__TensorShapeProto ShapeProto;
typedef Onnx__TensorShapeProto__Dimension DimensionProto;
typedef Onnx__TypeProto TypeProto;
typedef Onnx__ValueInfoProto ValueInfoProto;

/* Limits on a model's nodes with all functions inlined, and on the depth of subgraphs and calls. */
enum { MAX_NODES = 1 << 20, MAX_NESTING = 100 };

/* Both give NULL on failure. A model always has a graph. */
const ModelProto *proto_read_model(const char *path, Arena *arena, Diagnostic *diagnostic);
const TensorProto *proto_read_tensor(const char *path, Arena *arena, Diagnostic *diagnostic);
/* A SequenceProto, a MapProto or an OptionalProto. `noun` is for messages: "map". */
const void *proto_read_value(const char *path, const char *noun,
                             const ProtobufCMessageDescriptor *descriptor, Arena *arena,
                             Diagnostic *diagnostic);

void proto_write(Text *bytes, const ProtobufCMessage *message);

/* What a file is instead of ONNX and what to do about it, if its first bytes tell; or NULL. */
const char *describe_foreign_file(Bytes bytes);
