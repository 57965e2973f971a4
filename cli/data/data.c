#include "cli/data/data.h"

#include "cli/data/image.h"
#include "cli/data/npy.h"
#include "frontend/import.h"

#include <string.h>

bool data_file_read(DataFile *file, const char *path, Arena *arena, Diagnostic *diagnostic)
{
    Bytes bytes;
    if (!file_map(&bytes, path, arena, diagnostic))
        return false;
    if (image_recognize(bytes)) {
        file->picture = bytes;
        return true;
    }
    if (!npy_recognize(bytes) && strcmp(path_extension(path), ".pb") == 0) {
        NamedTensor stored = {0};
        bool is_read = tensor_proto_read(&stored, path, arena, diagnostic);
        file->tensor = stored.tensor;
        file->strings = stored.strings;
        file->name = stored.name ? stored.name : "";
        return is_read;
    }
    StringTable *strings = string_table_create(arena);
    file->strings = strings;
    if (npy_recognize(bytes))
        npy_decode(&file->tensor, strings, bytes, arena, diagnostic);
    else if (bytes.size >= 2 && memcmp(bytes.data, "PK", 2) == 0)
        fail(diagnostic, STATUS_REFUSED,
             "it is an archive, such as a .npz; unzip it, and give each .npy inside with --input "
             "NAME=FILE");
    else
        fail(diagnostic, STATUS_REFUSED, "it is not a .npy, .pb, PNG or JPEG file");
    fail_context(diagnostic, "'%s'", path);
    return !failed(diagnostic);
}

bool tensor_file_read(DataFile *file, const char *path, Arena *arena, Diagnostic *diagnostic)
{
    if (!data_file_read(file, path, arena, diagnostic))
        return false;
    return !file->picture.data ||
           fail(diagnostic, STATUS_REFUSED, "'%s' is a picture; this takes .npy or .pb", path);
}
