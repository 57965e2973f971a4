/* The frontend. This folder takes an ONNX file and the options that shape its inputs, and gives a
 * graph of tensor IR; nothing after it knows ONNX. operators.def lists the operators, and ops/ has
 * their lowerings by family. Read import.c first for the flow, or node.h to add an operator. */
#pragma once

#include "frontend/excerpt.h"
#include "frontend/image.h"
#include "ir/evaluate/evaluate.h"
#include "ir/graph/graph.h"
#include "ir/tensor/subscript.h"

/* A dimension's allowed values: the multiples of `step` in the range. */
typedef struct Extent {
    Range range;
    int64_t step;
} Extent;

typedef struct DimOption {
    const char *name; /* A dimension's label, or TENSOR:AXIS */
    Extent extent;
    const char *same_as; /* NULL, or the name of an input's dimension that stands in for it */
} DimOption;

typedef struct ShapeOption {
    const char *input;
    int rank;
    Extent extents[MAX_RANK];
} ShapeOption;

/* A tensor for the input of this name or, if the name is NULL, at this position. */
typedef struct NamedTensor {
    const char *name;
    int position;
    Tensor tensor;
    const StringTable *strings; /* What a tensor of strings indexes */
} NamedTensor;

typedef struct ImportOptions {
    LIST(DimOption) dims;
    LIST(ShapeOption) shapes;
    LIST(NamedTensor) bound;    /* These inputs become constants. */
    LIST(const char *) outputs; /* If any, they replace the model's. */
    Strings states;             /* The inputs that --state feeds */
    Subscripts slices;
    ImageOptions images, image_outputs;
    bool has_quantized_io; /* The sample for a float input may then hold integers. */
    /* Inputs to specialize on. Their shapes become fixed, and those that only determine shapes or
     * act as attributes become constants. They all remain inputs of the graph. */
    LIST(NamedTensor) samples;
    bool wants_listing;
} ImportOptions;

typedef struct Imported {
    Graph *graph;
    int opset;
    int node_count;
    const char *producer;
    LIST(const char *) node_operators; /* The operator of each of the model's nodes. */
    LIST(const char *) files;          /* Every file read: the model, and its external data. */
    LIST(const Listing *) listings;    /* If wanted: one for `graph`, and one for each fallback */
} Imported;

/* Everything lives in `arena`, mapped files included. */
bool import_model(Imported *imported, const char *path, const ImportOptions *options, Arena *arena,
                  Diagnostic *diagnostic);

/* ONNX's TensorProto files. The name that is read may be empty. */
bool tensor_proto_read(NamedTensor *tensor, const char *path, Arena *arena, Diagnostic *diagnostic);
/* For a tensor of numbers; frontend/ports/datum.h has the other values. */
void tensor_proto_write(Text *bytes, const char *name, const Tensor *tensor);

typedef struct AttributeText {
    const char *name, *value; /* Text from the model */
} AttributeText;

typedef LIST(AttributeText) AttributeTexts;

/* The attributes that the node itself has, for people. */
AttributeTexts origin_attributes(const Origin *origin, Arena *arena);
