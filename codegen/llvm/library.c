/*
 * The weights never pass through LLVM, which would copy them three times. They are streamed to the
 * end of its object, and the header of an empty section is pointed at them.
 */
#include "codegen/llvm/library.h"

#include "codegen/weight_file.h"
#include "support/folder.h"
#include "support/integers.h"
#include "support/process.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

/* A field of an ELF header, whose place and width depend on the file's class. */
typedef struct Field {
    size_t offset, size;
} Field;

#define FIELD_OF(Struct, member) ((Field){offsetof(Struct, member), sizeof((Struct *)0)->member})
#define ELF_FIELD(elf, Header, member)                                \
    ((elf)[EI_CLASS] == ELFCLASS64 ? FIELD_OF(Elf64_##Header, member) \
                                   : FIELD_OF(Elf32_##Header, member))

static uint64_t field_get(const unsigned char *header, Field field)
{
    uint64_t value = 0;
    for (size_t i = 0; i < field.size; i++)
        value |= (uint64_t)header[field.offset + i] << 8 * i;
    return value;
}

static void field_set(unsigned char *header, Field field, uint64_t value)
{
    for (size_t i = 0; i < field.size; i++)
        header[field.offset + i] = (unsigned char)(value >> 8 * i);
}

static unsigned char *section_header(unsigned char *elf, uint64_t number)
{
    return elf + field_get(elf, ELF_FIELD(elf, Ehdr, e_shoff)) +
           number * field_get(elf, ELF_FIELD(elf, Ehdr, e_shentsize));
}

static void place_weights(unsigned char *elf, uint64_t offset, uint64_t size)
{
    unsigned char *table = section_header(elf, field_get(elf, ELF_FIELD(elf, Ehdr, e_shstrndx)));
    const char *names = (const char *)elf + field_get(table, ELF_FIELD(elf, Shdr, sh_offset));
    for (uint64_t i = 0; i < field_get(elf, ELF_FIELD(elf, Ehdr, e_shnum)); i++) {
        unsigned char *section = section_header(elf, i);
        const char *name = names + field_get(section, ELF_FIELD(elf, Shdr, sh_name));
        if (strcmp(name, WEIGHTS_SECTION) == 0 || strcmp(name, FAR_WEIGHTS_SECTION) == 0) {
            field_set(section, ELF_FIELD(elf, Shdr, sh_offset), offset);
            field_set(section, ELF_FIELD(elf, Shdr, sh_size), size);
            return;
        }
    }
    BUG("the object has no section for the weights");
}

static int64_t aligned(Variants variants, int64_t size)
{
    return round_up(size, variants.items[0].program->target.alignment);
}

int64_t library_weights_start(Variants variants, int number)
{
    int64_t end = 0;
    for (int i = 0; i < number; i++)
        end = aligned(variants, end) + variants.items[i].program->weight_bytes;
    return number < variants.count ? aligned(variants, end) : end;
}

/* In the object. */
static int64_t weights_offset(const Library *library, int variant)
{
    return aligned(library->variants, (int64_t)library->code.size) +
           library_weights_start(library->variants, variant);
}

/* Even, as the members of an archive must be. */
static int64_t object_size(const Library *library)
{
    return round_up(weights_offset(library, library->variants.count), 2);
}

static void put_object(FILE *file, const Library *library, Arena *arena)
{
    Variants variants = library->variants;
    unsigned char *elf = ARENA_COPY(arena, unsigned char, library->code.data, library->code.size);
    place_weights(elf, weights_offset(library, 0), library_weights_start(variants, variants.count));
    fwrite(elf, 1, library->code.size, file);
    for (int64_t i = (int64_t)library->code.size; i < weights_offset(library, 0); i++)
        putc(0, file);

    for (int i = 0; i < variants.count; i++) {
        int64_t end =
            i + 1 < variants.count ? weights_offset(library, i + 1) : object_size(library);
        weight_file_put(file, variants.items[i].program, 0, end - weights_offset(library, i), NULL);
    }
}

enum { MEMBER_HEADER_BYTES = 60 };

/* No time and no owner, so that the same model gives the same bytes. */
static void put_member_header(FILE *file, const char *name, int64_t size)
{
    fprintf(file, "%-16s%-12d%-6d%-6d%-8d%-10lld`\n", name, 0, 0, 0, 644, (long long)size);
}

static void put_big_endian(FILE *file, uint32_t word)
{
    for (int shift = 24; shift >= 0; shift -= 8)
        putc((int)(word >> shift & 0xff), file);
}

/* A System V archive: an index of the symbols, and the one object that defines them all. */
static void put_archive(FILE *file, const Library *library, Arena *arena)
{
    static const char magic[] = "!<arch>\n";
    int count = library->exports.count;
    Text names = {.arena = arena};
    for (int i = 0; i < count; i++)
        text_append(&names, library->exports.items[i], strlen(library->exports.items[i]) + 1);
    if (names.length % 2)
        text_append(&names, "", 1);
    uint32_t index_size = 4 * (1 + count) + names.length;

    fputs(magic, file);
    put_member_header(file, "/", index_size);
    put_big_endian(file, count);
    for (int i = 0; i < count; i++)
        put_big_endian(file, strlen(magic) + MEMBER_HEADER_BYTES + index_size);
    fwrite(text_string(&names), 1, names.length, file);
    put_member_header(file, arena_format(arena, "%.13s.o/", library->prefix), object_size(library));
    put_object(file, library, arena);
}

static bool write_unlinked(const Library *library, const char *path, Arena *arena,
                           Diagnostic *diagnostic)
{
    FILE *file = fopen(path, "wb");
    if (file) {
        (library->format == NATIVE_ARCHIVE ? put_archive : put_object)(file, library, arena);
        bool is_whole = !ferror(file);
        if (fclose(file) == 0 && is_whole)
            return true;
    }
    return fail(diagnostic, STATUS_MISSING, "cannot write %s: %s", path_name(path),
                strerror(errno));
}

const char *library_find_linker(const Machine *machine, Arena *arena, Diagnostic *diagnostic)
{
    /* GNU ld starts sooner and needs half the memory, but knows only its own architecture. */
    const char *linker = machine->is_host ? process_find(arena, "ld") : NULL;
    if (!linker)
        linker = process_find(arena, "ld.lld-19");
    if (!linker)
        linker = process_find(arena, "ld.lld");
    if (!linker)
        fail(diagnostic, STATUS_MISSING,
             "a shared library needs a linker, and there is no %s on PATH; install lld, or write a "
             ".a or .o file, which need none",
             machine->is_host ? "ld or ld.lld" : "ld.lld");
    return linker;
}

/* The link names no libc, which a cross-compiler may lack: the loader finds it in the process. */
static bool write_linked(const Library *library, const char *path, Arena *arena,
                         Diagnostic *diagnostic)
{
    const char *folder = folder_temporary(path_folder(arena, path), arena, diagnostic);
    if (!folder)
        return false;
    const char *object = arena_format(arena, "%s%s/model.o", folder[0] == '/' ? "" : "./", folder);
    const char *arguments[] = {
        library->linker,
        "-shared",
        "-z",
        "noexecstack",
        "-z",
        "now",
        "--eh-frame-hdr",
        "-z",
        "relro",
        object,
        arena_format(arena, "--output=%s", path),
        NULL,
    };
    ProcessResult result;
    if (!write_unlinked(library, object, arena, diagnostic) ||
        !process_run(&result, arguments, arena, diagnostic))
        return false;
    remove(object);
    if (result.status != 0)
        return fail(diagnostic, STATUS_MISSING, "%s failed with status %d: %s", library->linker,
                    result.status, result.output);
    return true;
}

bool library_write(const Library *library, const char *path, Arena *arena, Diagnostic *diagnostic)
{
    return (library->format == NATIVE_SHARED ? write_linked : write_unlinked)(library, path, arena,
                                                                              diagnostic);
}
