/* The files of a bundle: the code, the weights in one or more parts, the loader and its types. */
#include "codegen/wasm/printer.h"
#include "support/file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct Writer {
    Bundle *bundle;
    Staging *staging;
    Arena *arena;
    const Program *program;
    const char *stem; /* The path without ".wasm" */
    Diagnostic *diagnostic;
} Writer;

static const char *stamp_of(Arena *arena, uint64_t hash)
{
    return arena_format(arena, "%0*" PRIx64, STAMP_BYTES, hash);
}

/* Returns the file's name. */
static const char *write_text(const Writer *writer, const char *suffix, const Text *text)
{
    const char *path = arena_format(writer->arena, "%s%s", writer->stem, suffix);
    const char *staged = staging_add(writer->staging, path, writer->diagnostic);
    if (staged)
        file_write(staged, text->bytes, text->length, writer->diagnostic);
    return path_name(path);
}

/* Its stamp is the contents of a custom section. */
static void write_code(const Writer *writer, Text *binary)
{
    static const char section[] = {0, 1 + 6 + STAMP_BYTES, 6, 'o', 'n', 'n', 'x', 'c', 'c'};
    const char *stamp = stamp_of(writer->arena, hash_bytes(0, binary->bytes, binary->length));
    text_append(binary, section, sizeof section);
    text_put(binary, stamp);
    writer->bundle->code =
        (BundleFile){write_text(writer, ".wasm", binary), (int64_t)binary->length, stamp};
}

/* Writes bytes begin .. end - 1 of the block of weights, and returns their hash. */
static uint64_t put_weights(FILE *file, const Program *program, int64_t begin, int64_t end)
{
    uint64_t hash = hash_integer(0, (uint64_t)begin);
    for (int i = 0; i < program->weights.count; i++) {
        const Weights *weights = &program->weights.items[i];
        if (!weights->bytes)
            continue;
        int64_t last = weights->offset + weights->byte_count;
        last = last < end ? last : end;
        for (; begin < weights->offset && begin < end; begin++)
            fputc(0, file);
        if (begin >= last)
            continue;
        const char *bytes = (const char *)weights->bytes + (begin - weights->offset);
        fwrite(bytes, 1, (size_t)(last - begin), file);
        hash = hash_bytes(hash, bytes, (size_t)(last - begin));
        begin = last;
    }
    return hash;
}

static bool write_part(const Writer *writer, const char *path, int64_t begin, int64_t end)
{
    const char *staged = staging_add(writer->staging, path, writer->diagnostic);
    FILE *file = staged ? fopen(staged, "wbe") : NULL;
    if (file) {
        const char *stamp = stamp_of(writer->arena, put_weights(file, writer->program, begin, end));
        fputs(stamp, file);
        LIST_PUSH(writer->arena, &writer->bundle->weights,
                  (BundleFile){path_name(path), end - begin + STAMP_BYTES, stamp});
        bool is_whole = !ferror(file);
        if (fclose(file) == 0 && is_whole)
            return true;
    }
    return fail(writer->diagnostic, STATUS_MISSING, "cannot write '%s': %s", path, strerror(errno));
}

static bool write_weights(const Writer *writer, int64_t most_file_bytes)
{
    int64_t total = writer->program->weight_bytes;
    int64_t room = most_file_bytes ? most_file_bytes - STAMP_BYTES : total;
    for (int64_t begin = 0; begin < total; begin += room) {
        const char *number =
            total > room ? arena_format(writer->arena, ".%" PRId64, begin / room) : "";
        const char *path = arena_format(writer->arena, "%s.weights%s.bin", writer->stem, number);
        if (!write_part(writer, path, begin, total - begin > room ? begin + room : total))
            return false;
    }
    return true;
}

/* The loader checks sizes that vary. */
static bool check_size(const Program *program, Diagnostic *diagnostic)
{
    double bytes = FLAT_MEMORY_START + (double)(program->weight_bytes + program->derived_bytes);
    if (program->is_fixed) {
        bytes += (double)program->max_workspace_bytes + (double)program->max_scratch_bytes;
        for (int i = 0; i < program->inputs.count; i++)
            bytes += (double)program->inputs.items[i].max_bytes;
        for (int i = 0; i < program->outputs.count; i++)
            bytes += (double)program->outputs.items[i].max_bytes;
    }
    return bytes < FLAT_MEMORY_END ||
           fail(
               diagnostic, STATUS_REFUSED,
               "the model needs %.0f MiB, but in WebAssembly it can have %d; try smaller inputs or "
               "--weights f16",
               bytes / (1 << 20), FLAT_MEMORY_END >> 20);
}

bool bundle_write(Bundle *bundle, Staging *staging, const Program *program, BundleOptions options,
                  Diagnostic *diagnostic)
{
    Arena *arena = staging->arena;
    Writer writer = {
        bundle, staging, arena, program, path_without_extension(arena, options.path), diagnostic};
    *bundle = (Bundle){0};
    if (!check_size(program, diagnostic) || !write_weights(&writer, options.most_file_bytes))
        return false;
    WasmCode code = wasm_compile(program, arena);
    bundle->weights_address = code.reserved_bytes;
    bundle->uses_threads = code.uses_threads;
    write_code(&writer, &code.binary);

    Text loader = {arena}, types = {arena}, demo = {arena};
    bundle->loader = arena_format(arena, "%s.mjs", path_name(writer.stem));
    loader_print(&loader, program, bundle);
    write_text(&writer, ".mjs", &loader);
    loader_print_types(&types, program);
    bundle->types = write_text(&writer, ".d.mts", &types);
    if (options.has_demo) {
        loader_print_demo(&demo, bundle);
        bundle->demo = write_text(&writer, ".html", &demo);
    }
    return !failed(diagnostic);
}
