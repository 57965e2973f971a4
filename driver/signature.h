/* The inputs and outputs of a model, whether it is a graph or a compiled library. */
#pragma once

#include "ir/evaluate/evaluate.h"
#include "ir/kernel/program.h"

typedef struct TensorInfo {
    const char *name;
    Type type;
    int rank;
    ProgramAxis axes[MAX_RANK];
    PortForm form;

    /* A compiled library does not record these. */
    bool has_open_rank;      /* A run may give it fewer axes */
    int64_t steps[MAX_RANK]; /* As in --dim h=32../32; 0 where there is none */
    PixelFormat image;
    Quantization quantization;
} TensorInfo;

typedef LIST(TensorInfo) TensorInfos;

typedef struct Signature {
    TensorInfos inputs, outputs; /* The ports; see ir/boundary.h */
    const Boundary *boundary;
} Signature;

/* It lives in `arena` alone, so it outlasts the graph. */
Signature signature_of_graph(const Graph *g, Arena *arena);
Signature signature_of_program(const Program *program, Arena *arena);
/* The same names, with the types and shapes that these tensors have. */
TensorInfos signature_of_tensors(TensorInfos named, const Tensor *tensors, Arena *arena);

/* The ports of the value that starts at this one. */
TensorInfos value_ports(TensorInfos ports, int first);
/* The inputs that a caller must give, and those that have a default. */
TensorInfos required_inputs(Signature signature);
TensorInfos overridable_inputs(Signature signature);

/* Whether no input has a dimension that varies. */
bool signature_is_fixed(Signature signature);
bool axis_is_fixed(ProgramAxis axis);
bool axis_is_bounded(ProgramAxis axis);

/* "f32 [batch, 384]" */
const char *tensor_info_string(Arena *arena, const TensorInfo *info);
