/*
 * ELF files. The weights never pass through LLVM, which would copy them three times. They are
 * streamed to the end of its object, and the header of an empty section is pointed at them. Far
 * weights bypass the linker in the same way, since it would hold them in memory.
 */
#include "codegen/llvm/library.h"

#include "codegen/llvm/elf.h"
#include "codegen/llvm/linker.h"
#include "codegen/weight_file.h"
#include "support/integers.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

int64_t library_weight_bytes(Variants variants)
{
    return variants.items[variants.count - 1].program->weight_bytes;
}

bool library_has_far_weights(Variants variants)
{
    Isa isa = variants.items[0].machine.isa;
    return (isa == ISA_X86_64 || isa == ISA_AARCH64) && library_weight_bytes(variants) >= 1 << 30;
}

/* Each variant has the part of the block that it added. */
static void put_weights(FILE *file, Variants variants)
{
    int64_t begin = 0;
    for (int i = 0; i < variants.count; i++) {
        const Program *program = variants.items[i].program;
        weight_file_put(file, program, begin, program->weight_bytes, NULL);
        begin = program->weight_bytes;
    }
}

static void put_padding(FILE *file, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        putc(0, file);
}

/* Where the weights start in the object file. */
static int64_t weights_offset(const Library *library)
{
    return round_up((int64_t)library->code.size,
                    library->variants.items[0].program->target.alignment);
}

/* Even, as the members of an archive must be. */
static int64_t object_size(const Library *library)
{
    return round_up(weights_offset(library) + library_weight_bytes(library->variants), 2);
}

/* All but the weights, whose section is given this size. */
static void put_code(FILE *file, const Library *library, int64_t weight_bytes, Arena *arena)
{
    unsigned char *elf = ARENA_COPY(arena, unsigned char, library->code.data, library->code.size);
    bool is_far = library_has_far_weights(library->variants);
    if (!elf_place_section(elf, is_far ? FAR_WEIGHTS_SECTION : WEIGHTS_SECTION,
                           weights_offset(library), weight_bytes))
        BUG("the object has no section for the weights");
    fwrite(elf, 1, library->code.size, file);
    put_padding(file, weights_offset(library) - (int64_t)library->code.size);
}

static void put_object(FILE *file, const Library *library, Arena *arena)
{
    int64_t weight_bytes = library_weight_bytes(library->variants);
    put_code(file, library, weight_bytes, arena);
    put_weights(file, library->variants);
    put_padding(file, object_size(library) - weights_offset(library) - weight_bytes);
}

/* An object with one byte in place of its weights. */
static void put_hollow_object(FILE *file, const Library *library, Arena *arena)
{
    put_code(file, library, 1, arena);
    put_padding(file, 1);
}

/* No time and no owner, so that the same model gives the same bytes. */
const char *archive_member_header(Arena *arena, const char *name, int64_t size)
{
    return arena_format(arena, "%-16s%-12d%-6d%-6d%-8d%-10lld`\n", name, 0, 0, 0, 644,
                        (long long)size);
}

static void put_big_endian(FILE *file, uint32_t word)
{
    for (int shift = 24; shift >= 0; shift -= 8)
        putc((int)(word >> shift & 0xff), file);
}

/* A System V archive: an index of the symbols, and the one object that defines them all. */
static void put_archive(FILE *file, const Library *library, Arena *arena)
{
    int count = library->exports.count;
    Text names = {.arena = arena};
    for (int i = 0; i < count; i++)
        text_append(&names, library->exports.items[i], strlen(library->exports.items[i]) + 1);
    if (names.length % 2)
        text_append(&names, "", 1);
    uint32_t index_size = 4 * (1 + count) + names.length;

    fputs(ARCHIVE_MAGIC, file);
    fputs(archive_member_header(arena, "/", index_size), file);
    put_big_endian(file, count);
    for (int i = 0; i < count; i++)
        put_big_endian(file, strlen(ARCHIVE_MAGIC) + MEMBER_HEADER_BYTES + index_size);
    fwrite(text_string(&names), 1, names.length, file);
    const char *name = arena_format(arena, "%.13s.o/", library->names.prefix);
    fputs(archive_member_header(arena, name, object_size(library)), file);
    put_object(file, library, arena);
}

/* `file` may be NULL, if it could not be opened. */
static bool finish_file(FILE *file, const char *path, Diagnostic *diagnostic)
{
    bool is_whole = file && !ferror(file);
    if (file && fclose(file) == 0 && is_whole)
        return true;
    return fail(diagnostic, STATUS_MISSING, "cannot write %s: %s", path_name(path),
                strerror(errno));
}

static bool write_unlinked(const Library *library, void (*put)(FILE *, const Library *, Arena *),
                           const char *path, Arena *arena, Diagnostic *diagnostic)
{
    FILE *file = fopen(path, "wb");
    if (file)
        put(file, library, arena);
    return finish_file(file, path, diagnostic);
}

bool library_write_weights(Variants variants, const char *path, Diagnostic *diagnostic)
{
    FILE *file = fopen(path, "wb");
    if (file)
        put_weights(file, variants);
    return finish_file(file, path, diagnostic);
}

/* Before glibc 2.34, threads and dlopen were libraries of their own. Later ones keep the names. */
static Strings needed_libraries(const Library *library, Arena *arena)
{
    const Machine *machine = &library->variants.items[0].machine;
    const unsigned char *object = library->code.data;
    Strings needed = {0};
    if (!machine->has_sessions) {
        /* Kernels call only the compiler's helpers, such as __divdi3. */
        if (machine->system == SYSTEM_GLIBC && elf_imports(object, "__"))
            LIST_PUSH(arena, &needed, "libgcc_s.so.1");
    } else if (machine->system == SYSTEM_MUSL || machine->system == SYSTEM_ANDROID) {
        LIST_PUSH(arena, &needed, "libc.so");
    } else {
        if (elf_imports(object, "dl"))
            LIST_PUSH(arena, &needed, "libdl.so.2");
        LIST_PUSH(arena, &needed, "libpthread.so.0");
        LIST_PUSH(arena, &needed, "libc.so.6");
    }
    return needed;
}

/* Links against an empty stub of each library that the model needs. So the link needs no sysroot,
 * and records no symbol versions, which would tie the model to this machine's glibc or a later
 * one. */
static bool add_stand_ins(Strings *arguments, const Library *library, const char *folder,
                          Arena *arena, Diagnostic *diagnostic)
{
    Strings needed = needed_libraries(library, arena);
    for (int i = 0; i < needed.count; i++) {
        const char *path = arena_format(arena, "%s/%s", folder, needed.items[i]);
        Bytes stand_in = elf_empty_library(library->code.data, needed.items[i], arena);
        if (!file_write(path, stand_in.data, stand_in.size, diagnostic))
            return false;
        LIST_PUSH(arena, arguments, path);
    }
    return true;
}

/*
 * Gives the far weights a segment of their own, which is the last and starts on a huge page. GNU ld
 * would put the note in there too, unless told otherwise.
 */
static const char FAR_SCRIPT[] =
    "SECTIONS { .note.gnu.property : { *(.note.gnu.property) } } INSERT BEFORE .dynsym;\n"
    "SECTIONS { .weights ALIGN(0x200000) : { *(" FAR_WEIGHTS_SECTION ") } } INSERT AFTER .bss;\n";

static bool add_far_script(Strings *arguments, const char *folder, Arena *arena,
                           Diagnostic *diagnostic)
{
    const char *path = arena_format(arena, "%s/weights.ld", folder);
    LIST_PUSH(arena, arguments, arena_format(arena, "--script=%s", path));
    return file_write(path, FAR_SCRIPT, strlen(FAR_SCRIPT), diagnostic);
}

/* Appends the weights to a library that was linked without them, and points that segment at them.
 */
static bool fill_library(const Library *library, const char *path, Arena *arena,
                         Diagnostic *diagnostic)
{
    const int64_t huge_page = 0x200000;
    Bytes linked;
    if (!file_map(&linked, path, arena, diagnostic))
        return false;
    unsigned char *elf = ARENA_COPY(arena, unsigned char, linked.data, linked.size);
    int64_t offset = round_up((int64_t)linked.size, huge_page);
    if (!elf_place_last_segment(elf, ".weights", offset, library_weight_bytes(library->variants)))
        return fail(
            diagnostic, STATUS_MISSING,
            "%s did not place the weights last; use GNU ld or lld, or write a .a or .o file",
            library->linker);
    FILE *file = fopen(path, "wb");
    if (file) {
        fwrite(elf, 1, linked.size, file);
        put_padding(file, offset - (int64_t)linked.size);
        put_weights(file, library->variants);
    }
    return finish_file(file, path, diagnostic);
}

static bool write_linked(const Library *library, const char *path, Arena *arena,
                         Diagnostic *diagnostic)
{
    static const char *const flags[] = {"-shared", "-znoexecstack",  "-znow",
                                        "-zrelro", "--eh-frame-hdr", "--no-as-needed"};
    const char *folder = library->folder;
    const char *object = arena_format(arena, "%s/model.o", folder);

    Strings arguments = {0};
    for (int i = 0; i < COUNT_OF(flags); i++)
        LIST_PUSH(arena, &arguments, flags[i]);
    if (library->variants.items[0].machine.system == SYSTEM_ANDROID)
        LIST_PUSH(arena, &arguments, "-zmax-page-size=16384");
    if (library->names.soname)
        LIST_PUSH(arena, &arguments, arena_format(arena, "--soname=%s", library->names.soname));
    LIST_PUSH(arena, &arguments, arena_format(arena, "--output=%s", path));
    LIST_PUSH(arena, &arguments, object);
    bool is_far = library_has_far_weights(library->variants);
    if (!write_unlinked(library, is_far ? put_hollow_object : put_object, object, arena,
                        diagnostic) ||
        (is_far && !add_far_script(&arguments, folder, arena, diagnostic)) ||
        !add_stand_ins(&arguments, library, folder, arena, diagnostic))
        return false;
    if (!linker_run(library->linker, "gnu", arguments, arena, diagnostic))
        return false;
    remove(object);
    return !is_far || fill_library(library, path, arena, diagnostic);
}

bool library_write(const Library *library, const char *path, Arena *arena, Diagnostic *diagnostic)
{
    const int64_t largest_member = 9999999999; /* An archive has ten digits for its size. */
    if (library->format == NATIVE_SHARED)
        return write_linked(library, path, arena, diagnostic);
    bool is_archive = library->format == NATIVE_ARCHIVE;
    if (is_archive && object_size(library) > largest_member)
        return fail(
            diagnostic, STATUS_REFUSED,
            "an archive holds less than 10 GB, and this model is larger; write a .so or .o file");
    return write_unlinked(library, is_archive ? put_archive : put_object, path, arena, diagnostic);
}
