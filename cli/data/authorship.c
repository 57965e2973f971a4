#include "cli/data/authorship.h"

#include "cli/data/data.h"
#include "cli/data/npy.h"
#include "codegen/wasm/wasm.h"
#include "support/escape.h"
#include "support/file.h"
#include "support/json.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * A text file is recognized by its words alone, which survive a formatter and a change of line
 * ends. Both columns are shell patterns. The files of every earlier release must go on matching.
 */
static const struct {
    const char *name, *words;
} TEXTS[] = {
    {"*.h", "The model * compiled by onnxcc Tensors are dense *"},
    {"*.c", "The model * compiled by onnxcc for * Do not edit *"},
    {"*.mjs", "A model compiled by onnxcc The d mts file beside this one *"},
    {"*.d.mts", "The types of a model compiled by onnxcc *"},
    {"*.html", "doctype html * title onnxcc demo title * A browser loads modules only from *"},
    {"*.json", "*format onnxcc plan *"},
    /* --report and --trace */
    {"*", "doctype html * onnxcc verify title h1 *"},
    {"*", "traceEvents name * args median ms * of peak *"},
};

enum { HEAD_BYTES = 8192 };

/* Gives no bytes for what cannot be read, or is a pipe, on which a read would wait. */
static Bytes contents_of(const char *path, Arena *arena)
{
    struct stat status;
    Bytes bytes = {(const unsigned char *)"", 0};
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        file_map(&bytes, path, arena, &(Diagnostic){.arena = arena});
    return bytes;
}

/* Each run of letters and digits, with a space after it. */
static const char *words_of(const void *text, size_t size, Arena *arena)
{
    const unsigned char *bytes = text;
    char *words = arena_allocate(arena, size + 2, 1), *end = words;
    for (size_t i = 0; i <= size; i++) {
        if (i < size && isalnum(bytes[i]))
            *end++ = (char)bytes[i];
        else if (end > words && end[-1] != ' ')
            *end++ = ' ';
    }
    *end = '\0';
    return words;
}

/* Only a pattern that starts with a star looks beyond the head of the file. */
static bool has_words(Bytes file, const char *pattern, Arena *arena)
{
    size_t size = *pattern == '*' || file.size < HEAD_BYTES ? file.size : HEAD_BYTES;
    return fnmatch(pattern, words_of(file.data, size, arena), FNM_CASEFOLD) == 0;
}

static bool is_own_text(const char *path, Bytes file, Arena *arena)
{
    for (int i = 0; i < COUNT_OF(TEXTS); i++)
        if (fnmatch(TEXTS[i].name, path, 0) == 0 && has_words(file, TEXTS[i].words, arena))
            return true;
    return false;
}

static bool own_text_says(const char *stem, const char *extension, const char *words, Arena *arena)
{
    const char *path = arena_format(arena, "%s%s", stem, extension);
    Bytes file = contents_of(path, arena);
    return is_own_text(path, file, arena) &&
           has_words(file, arena_format(arena, "* %s*", words), arena);
}

/* The "m" of m.weights.bin or m.webgpu.3.bin; NULL if no web bundle has such a file. */
static const char *bundle_stem(const char *path, Arena *arena)
{
    if (fnmatch("*.@(weights|webgpu)?(.+([0-9])).bin", path, FNM_EXTMATCH))
        return NULL;
    const char *stem = path_without_extension(arena, path);
    if (isdigit((unsigned char)path_extension(stem)[1]))
        stem = path_without_extension(arena, stem);
    return path_without_extension(arena, stem);
}

static bool plan_names_weights(const char *stem, const char *name, Arena *arena)
{
    const char *path = arena_format(arena, "%s.json", stem);
    Bytes file = contents_of(path, arena);
    if (!is_own_text(path, file, arena))
        return false;
    const json_t *weights = json_object_get(json_parse(arena, file.data, file.size), "weights");
    const char *named = json_string_value(json_object_get(weights, "file"));
    return named && strcmp(named, escape_broken_utf8(arena, name)) == 0;
}

static bool loader_names_file(const char *stem, const char *name, Arena *arena)
{
    const char *url = arena_format(arena, "new URL %s import", escape_url(arena, name));
    return own_text_says(stem, ".mjs", words_of(url, strlen(url), arena), arena);
}

bool is_named_weights_file(const char *path, Arena *arena)
{
    if (strcmp(path_extension(path), ".bin") != 0)
        return false;
    const char *stem = path_without_extension(arena, path), *bundle = bundle_stem(path, arena);
    return plan_names_weights(stem, path_name(path), arena) ||
           own_text_says(stem, ".h", "WEIGHT BYTES bytes of the bin file ", arena) ||
           own_text_says(stem, ".c", "define ONNXCC WEIGHTS type offset ", arena) ||
           (bundle && loader_names_file(bundle, path_name(path), arena));
}

/* A bundle of 0.1.0 may lie beside parts of an earlier one, which its loader does not name. */
static bool is_leftover_part(const char *path, Bytes file, Arena *arena)
{
    const char *bundle = bundle_stem(path, arena);
    if (!bundle || file.size < STAMP_BYTES)
        return false;
    const char *stamp = (const char *)file.data + file.size - STAMP_BYTES;
    return strspn(arena_format(arena, "%.*s", STAMP_BYTES, stamp), "0123456789abcdef") ==
               STAMP_BYTES &&
           own_text_says(bundle, ".mjs", "", arena);
}

static bool has_bytes_at(Bytes file, size_t offset, const char *bytes)
{
    return offset <= file.size && file.size - offset >= strlen(bytes) &&
           memcmp(file.data + offset, bytes, strlen(bytes)) == 0;
}

/* numpy ends the dictionary in a header with "), }", and onnxcc with ")}". */
static bool is_own_npy(Bytes file)
{
    const unsigned char *end = npy_recognize(file) ? memchr(file.data, '}', file.size) : NULL;
    return end && end[-1] == ')';
}

/* stb's encoder puts the pixels right after the header, at a zlib level that others seldom use. */
static bool is_own_png(Bytes file)
{
    enum { SECOND_CHUNK_TYPE = 37 };
    return has_bytes_at(file, 0, "\x89PNG") && has_bytes_at(file, SECOND_CHUNK_TYPE, "IDATx^");
}

/*
 * 0.1.0 wrote the same bytes as ONNX's own tools, with no mark. Beside input_0.pb, such a tensor is
 * taken for the expected output of a test.
 */
static bool is_own_tensor_proto(const char *path, Bytes file, Arena *arena)
{
    if (has_bytes_at(file, file.size - strlen(TENSOR_PROTO_MARK), TENSOR_PROTO_MARK))
        return true;
    return access(arena_format(arena, "%s/input_0.pb", path_folder(arena, path)), F_OK) != 0 &&
           tensor_file_read(&(DataFile){0}, path, arena, &(Diagnostic){.arena = arena});
}

bool is_written_by_onnxcc(const char *path, Arena *arena)
{
    Bytes file = contents_of(path, arena);
    const char *extension = path_extension(path);
    if (!file.size)
        return false;
    if (strcmp(extension, ".bin") == 0)
        return is_named_weights_file(path, arena) || is_leftover_part(path, file, arena);
    if (strcmp(extension, ".lib") == 0)
        return memmem(file.data, file.size, "__imp_onnxcc_describe",
                      strlen("__imp_onnxcc_describe")) != NULL;
    if (strcmp(extension, ".npy") == 0)
        return is_own_npy(file);
    if (strcmp(extension, ".png") == 0)
        return is_own_png(file);
    if (strcmp(extension, ".pb") == 0)
        return is_own_tensor_proto(path, file, arena);
    return is_own_text(path, file, arena);
}
