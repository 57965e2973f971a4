/* The value that each stage of the pipeline returns, in order. No later stage changes it. */
#pragma once

#include "codegen/c/source.h"
#include "codegen/llvm/native.h"
#include "driver/options.h"
#include "driver/signature.h"
#include "passes/passes.h"

typedef struct BackEnd BackEnd;

/* What every stage reads. */
typedef struct Driver {
    const CompileOptions *options;
    const BackEnd *back_end;
    Arena *arena;
    Diagnostic *diagnostic;
} Driver;

/* An ONNX file as tensor IR. */
typedef struct ImportedModel {
    Imported imported;
    Signature signature;
    Arena *graph_arena; /* Of the graph, and of those that passes make of it; NULL once freed */
} ImportedModel;

/* The model as its caller sees it, once --state has taken some of its inputs and outputs. */
typedef struct Interface {
    const Graph *graph;
    Signature signature;
} Interface;

/* What the code will run on. */
typedef struct Hardware {
    const char *triple, *cpu; /* As `inspect` names them */
    const char *summary;      /* "haswell or core2", "vulkan" */
    /* The model is lowered once for each: the CPUs of --cpu A,B, or a GPU and its fallback. */
    LIST(Target) targets;

    LIST(Machine) machines; /* For LLVM: one for each target, the most capable first */
    Dialect dialect;        /* For generated C */
} Hardware;

/* The model in kernel IR. */
typedef struct Lowered {
    const Hardware *hardware;
    LIST(const Program *) programs; /* One for each of the hardware's targets */
} Lowered;

typedef struct Footprint {
    int64_t weight_bytes;
    int64_t workspace_bytes; /* -1 if there is no bound */
    int64_t multiply_adds;
} Footprint;

/* One way to trade time for memory. */
typedef struct Tradeoff {
    MemoryGoal goal;
    MemoryTrade trade;
    int64_t ram_bytes; /* As --max-ram counts them */
    bool is_chosen;
} Tradeoff;
typedef LIST(Tradeoff) Tradeoffs;

typedef struct Artifact {
    const Driver *driver;
    Lowered lowered;
    const Program *program; /* The first of the programs, which reports describe */
    Signature signature;
    Footprint footprint;
    FloatNodes float_nodes; /* What a quantized model still computes in floats */
    const Source *source;   /* NULL except for generated C */
    Tradeoffs tradeoffs;    /* The fastest first. Only `inspect` gets them all. */
} Artifact;
