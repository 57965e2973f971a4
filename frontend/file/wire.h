/* A look at protobuf's wire format, for what must be known before a file is unpacked. */
#pragma once

#include "frontend/file/proto.h"

/* Whether the bytes start with fields of this message, the last of which runs past their end. */
bool wire_ends_early(Bytes bytes, const ProtobufCMessageDescriptor *descriptor);

/* The nodes in a message and in all that it holds. */
int64_t wire_count_nodes(Bytes bytes, const ProtobufCMessageDescriptor *descriptor);

/* Where in a model's file the raw data of an initializer lies. */
typedef struct RawData {
    size_t initializer, offset, size;
} RawData;

typedef LIST(RawData) RawDataList;

/* A model without the raw data of its large initializers, or the same bytes if it has none. */
Bytes wire_set_aside_weights(Bytes model, RawDataList *set_aside, Arena *arena);
