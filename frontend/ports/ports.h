/*
 * A model's boundary. This folder takes the inputs and outputs that a model declares, and gives the
 * plain tensors of ir/boundary.h. Read inputs.c first, which rewrites the model so that the rest of
 * the importer sees only tensors. datum.h is about the same values in files.
 */
#pragma once

#include "frontend/importer.h"

/* The type that a model declares for an input or an output. */
typedef struct Declared {
    ItemKind kind; /* A tensor, a packed sequence or a map; ITEM_NONE for any other type */
    bool is_optional;
    int32_t element, key;    /* Each a TensorProto.DataType */
    const ShapeProto *shape; /* Of the tensor, or of each in the sequence; may be NULL */
} Declared;

/* An input that is made of several tensors. */
typedef struct Composite {
    const char *name;
    Declared declared;
    const Shape *extents; /* Of a sequence, as in Item; NULL if its tensors may have any rank */
} Composite;

struct ModelPorts {
    const GraphProto *graph;
    Boundary *boundary;
    LIST(Composite) composites;
    Table input_forms;  /* From a plain input's name to its PortForm */
    Table output_types; /* From an output's name to its TypeProto */
};

/* declared.c */

/* `type` may be NULL. */
Declared declared_of(const TypeProto *type);
/* An extent of NO_AXIS is open, and has the label unless that is empty. */
ValueInfoProto *declare_tensor(Arena *arena, const char *name, int32_t element, Shape shape,
                               const char *label);
/* The name of a port of this value: "boxes.shapes". */
const char *part_port_name(Arena *arena, const char *value, Part part);

/* defaults.c */

/* From the name of each input that a caller may override to the Tensor that is its default. */
Table find_defaults(const Importer *importer, const GraphProto *graph, const Table *initializers);

/* metadata.c */

Metadata metadata_of(const ModelProto *model, Arena *arena);
