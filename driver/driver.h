/*
 * The compiler as a library. It takes CompileOptions (options.h), and gives an Artifact
 * (artifact.h): the model as kernel IR for one back end, ready to be written as files.
 *
 *     const Driver *driver = driver_create(&options, arena, &diagnostic);
 *     ImportedModel *model = driver_import(driver, samples);
 *     const Artifact *artifact = driver_compile(driver, model);
 *     driver_write(artifact, "model.so", &staging);
 *
 * Each call gives NULL after a failure, which is in the diagnostic. Read pipeline.c first, which
 * lists the stages, and then back_ends.c, which has a row for each kind of output.
 */
#pragma once

#include "codegen/lower/plan/probe.h"
#include "driver/back_end.h"

/* Picks the back end and checks the options, so that a typo does not cost a compilation. */
const Driver *driver_create(const CompileOptions *options, Arena *arena, Diagnostic *diagnostic);

typedef LIST(NamedTensor) NamedTensors;

/* Reads the ONNX file, specialized on the sample inputs, if there are any. */
ImportedModel *driver_import(const Driver *driver, NamedTensors samples);
/* Frees the graph and its weights early. The signature and the facts about the file remain. */
void driver_free_graph(ImportedModel *model);

/*
 * Runs the rest of the pipeline. The model's graph may be freed afterwards, to save memory. If
 * --dump of a graph is all that was asked for, this stops there, and gives NULL without a failure.
 */
const Artifact *driver_compile(const Driver *driver, ImportedModel *model);

/* Stages `path` and the files that go with it. Gives the names of the latter, for people. */
const char *driver_write(const Artifact *artifact, const char *path, Staging *staging);

/* The stages of driver_compile one by one, for tools that look between them. */

const Hardware *driver_describe_hardware(const Driver *driver);

/* A graph, and the pass that made it. */
typedef struct Snapshot {
    const char *pass;
    Graph *graph;
} Snapshot;

typedef LIST(Snapshot) Snapshots;

/* Runs the passes that all back ends share. The list is empty if it did not reach the end. */
Snapshots driver_optimize(const Driver *driver, const Graph *g);
/* The name of the pass that follows those for this target, which is "gpu" or "firmware"; or NULL.
 */
const char *driver_last_pass(const Target *target);
/* Runs that pass. Without one it gives `g`. */
Graph *driver_optimize_for(const Target *target, Graph *g);
/* Takes a graph that has been through all of its back end's passes. `probes` may be NULL. */
const Artifact *driver_compile_graph(const Driver *driver, Graph *g, Probes *probes);
