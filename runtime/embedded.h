/* The parts of the runtime that the build puts inside the compiler. */
#pragma once

#include <stddef.h>

typedef struct Embedded {
    const char *bytes;
    size_t size;
} Embedded;

extern const Embedded embedded_onnxcc_h;
/* LLVM bitcode. */
extern const Embedded embedded_x86_64, embedded_aarch64;
