/* What the files of this folder call in one another. */
#pragma once

#include "driver/driver.h"

/* options.c. Refuses the options that the back end does not take, or that contradict each other. */
bool check_options(const Driver *driver);

/* The functions in the rows of back_ends.c, and the printers of --dump, by file. */

/* native.c: libraries through LLVM, for a CPU or for Vulkan */
bool describe_native(Hardware *hardware, const Driver *driver);
bool describe_vulkan(Hardware *hardware, const Driver *driver);
bool package_native(Artifact *artifact, const Interface *interface);
const char *write_native(const Artifact *artifact, const char *path, Staging *staging);
void print_llvm_ir(Text *text, const Driver *driver, const Lowered *lowered);
void print_assembly(Text *text, const Driver *driver, const Lowered *lowered);

/* source.c: generated C */
bool describe_source(Hardware *hardware, const Driver *driver);
bool check_source(const Driver *driver, const ImportedModel *model);
bool package_source(Artifact *artifact, const Interface *interface);
const char *write_source(const Artifact *artifact, const char *path, Staging *staging);

/* web.c: a bundle for WebAssembly, or for WebGPU too */
bool describe_wasm(Hardware *hardware, const Driver *driver);
bool describe_webgpu(Hardware *hardware, const Driver *driver);
const char *write_bundle(const Artifact *artifact, const char *path, Staging *staging);

/* spirv.c: shaders and a plan of dispatches, for the user's own Vulkan engine */
bool describe_spirv(Hardware *hardware, const Driver *driver);
bool check_spirv(const Driver *driver, const ImportedModel *model);
bool package_spirv(Artifact *artifact, const Interface *interface);
const char *write_spirv(const Artifact *artifact, const char *path, Staging *staging);
