/* Reading and writing files. support/folder.h makes several appear together. */
#pragma once

#include "support/diagnostic.h"

typedef struct Bytes {
    const unsigned char *data;
    size_t size;
} Bytes;

/* Maps a file for as long as the arena lives. */
bool file_map(Bytes *bytes, const char *path, Arena *arena, Diagnostic *diagnostic);
/* Writable memory that a new file backs, for as long as the arena lives. NULL after a failure. */
void *file_map_new(const char *path, size_t size, Arena *arena, Diagnostic *diagnostic);
/* Takes the arena's mapped files out of resident memory. What is read again comes back by itself.
 */
void file_drop_pages(Arena *arena);
/* Appends the rest of an open file or pipe. On failure, errno says why. */
bool file_read_to_end(Text *text, int file);
/* The file appears whole or not at all. */
bool file_write(const char *path, const void *data, size_t size, Diagnostic *diagnostic);
/* Whether both paths exist and lead to one file. */
bool file_is_same(const char *path, const char *other);
/* Whether both files can be read, and hold the same. */
bool file_has_same_bytes(const char *path, const char *other, Arena *arena);

/* "a/b.c" has the folder "a", the name "b.c" and the extension ".c". */
const char *path_folder(Arena *arena, const char *path);
const char *path_name(const char *path);
const char *path_extension(const char *path);
const char *path_without_extension(Arena *arena, const char *path);
