/* Reading files, and writing them so that they appear whole or not at all. */
#pragma once

#include "support/diagnostic.h"

typedef struct Bytes {
    const unsigned char *data;
    size_t size;
} Bytes;

/* Maps a file for as long as the arena lives. */
bool file_map(Bytes *bytes, const char *path, Arena *arena, Diagnostic *diagnostic);
bool file_write(const char *path, const void *data, size_t size, Diagnostic *diagnostic);
