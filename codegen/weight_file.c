#include "codegen/weight_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool weight_file_write(const char *path, const Program *program, int64_t size,
                       Diagnostic *diagnostic)
{
    FILE *file = fopen(path, "wbe");
    bool is_whole = file && ftruncate(fileno(file), size) == 0;
    for (int i = 0; is_whole && i < program->weights.count; i++) {
        const Weights *weights = &program->weights.items[i];
        size_t count = (size_t)weights->byte_count;
        is_whole = !count || (fseeko(file, weights->offset, SEEK_SET) == 0 &&
                              fwrite(weights->bytes, 1, count, file) == count);
    }
    if (file && fclose(file) != 0)
        is_whole = false;
    return is_whole ||
           fail(diagnostic, STATUS_MISSING, "cannot write '%s': %s", path, strerror(errno));
}
