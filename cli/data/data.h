/*
 * Tensors in files. This folder takes a .npy, .pb, PNG or JPEG file and gives a Tensor, or the
 * reverse. Read data.c first, which tells the formats apart; npy.c and image.c have one each.
 * ports.c makes tensors of a sequence, a map or an optional.
 * authorship.c recognizes the files that onnxcc wrote, of any kind.
 */
#pragma once

#include "ir/evaluate/evaluate.h"
#include "support/file.h"

/* A file holds either a tensor or a picture. */
typedef struct DataFile {
    Tensor tensor;
    const StringTable *strings; /* What a tensor of strings indexes */
    const char *name;           /* Inside a .pb file; NULL for other formats */
    Bytes picture;              /* It stays undecoded until the input's layout is known (image.h) */
} DataFile;

bool data_file_read(DataFile *file, const char *path, Arena *arena, Diagnostic *diagnostic);
/* The same for a .npy or .pb file only. */
bool tensor_file_read(DataFile *file, const char *path, Arena *arena, Diagnostic *diagnostic);
