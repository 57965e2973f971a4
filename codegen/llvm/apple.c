/* Mach-O files: a signed dylib, linked against a description of libSystem, or a BSD archive. */
#include "codegen/llvm/library.h"
#include "codegen/llvm/linker.h"
#include "support/integers.h"

#include <string.h>

/* All that the runtime calls, with runtime/system/apple.c. */
static const char LIB_SYSTEM[] =
    "--- !tapi-tbd\n"
    "tbd-version: 4\n"
    "targets: [x86_64-macos, arm64-macos]\n"
    "install-name: /usr/lib/libSystem.B.dylib\n"
    "exports:\n"
    "  - targets: [x86_64-macos, arm64-macos]\n"
    "    symbols: [___bzero, ___chkstk_darwin, _arc4random_buf, _bzero, _calloc, _clock_gettime,\n"
    "      _free, _getpid, _madvise, _memcmp, _memcpy, _memset, _mmap, _mprotect, _munmap,\n"
    "      _posix_memalign, _pthread_cond_destroy, _pthread_cond_init, _pthread_cond_signal,\n"
    "      _pthread_cond_wait, _pthread_create, _pthread_join, _pthread_mutex_destroy,\n"
    "      _pthread_mutex_init, _pthread_mutex_lock, _pthread_mutex_unlock, _pthread_sigmask,\n"
    "      _sched_yield, _sigdelset, _sigfillset, _strlen, _sysctlbyname, _vsnprintf,\n"
    "      dyld_stub_binder]\n"
    "...\n";

static bool write_dylib(const Library *library, const char *path, Arena *arena,
                        Diagnostic *diagnostic)
{
    const char *object = arena_format(arena, "%s/model.o", library->folder);
    const char *stand_in = arena_format(arena, "%s/libSystem.tbd", library->folder);
    const char *arch = library->variants.items[0].machine.isa == ISA_X86_64 ? "x86_64" : "arm64";
    const char *name = arena_format(arena, "@rpath/%s", path_name(path));
    const char *words[] = {"-dylib",
                           "-adhoc_codesign",
                           "-arch",
                           arch,
                           "-platform_version",
                           "macos",
                           "11.0",
                           "11.0",
                           "-install_name",
                           name,
                           "-o",
                           path,
                           object,
                           stand_in};
    return file_write(object, library->code.data, library->code.size, diagnostic) &&
           file_write(stand_in, LIB_SYSTEM, strlen(LIB_SYSTEM), diagnostic) &&
           linker_run(library->linker, "darwin", (Strings){words, COUNT_OF(words)}, arena,
                      diagnostic);
}

/* A member's name comes first in its contents, padded so that the rest starts on a multiple of 8.
 */
enum { NAME_BYTES = 12, MEMBER_ALIGNMENT = 8 };

static void put_member(Text *archive, const char *name, const void *contents, size_t size)
{
    static const char zeros[NAME_BYTES];
    size_t padded = (size_t)round_up((int64_t)size, MEMBER_ALIGNMENT);
    text_put(archive, archive_member_header(archive->arena, "#1/12", NAME_BYTES + (int64_t)padded));
    text_put(archive, name);
    text_append(archive, zeros, NAME_BYTES - strlen(name));
    text_append(archive, contents, size);
    text_append(archive, zeros, padded - size);
}

static void put_word(Text *text, size_t word)
{
    for (int shift = 0; shift < 32; shift += 8)
        text_append(text, &(char){(char)(word >> shift)}, 1);
}

/* The index has an entry of two words for each symbol, and then their names. */
static bool write_archive(const Library *library, const char *path, Arena *arena,
                          Diagnostic *diagnostic)
{
    Text names = {.arena = arena}, index = {.arena = arena}, archive = {.arena = arena};
    size_t count = (size_t)library->exports.count, *starts = ARENA_ARRAY(arena, size_t, count);
    for (size_t i = 0; i < count; i++) {
        starts[i] = names.length;
        text_printf(&names, "_%s", library->exports.items[i]);
        text_append(&names, "", 1);
    }
    while (names.length % MEMBER_ALIGNMENT)
        text_append(&names, "", 1);
    size_t object =
        strlen(ARCHIVE_MAGIC) + MEMBER_HEADER_BYTES + NAME_BYTES + 8 * (count + 1) + names.length;
    put_word(&index, 8 * count);
    for (size_t i = 0; i < count; i++) {
        put_word(&index, starts[i]);
        put_word(&index, object);
    }
    put_word(&index, names.length);
    text_append(&index, names.bytes, names.length);

    text_put(&archive, ARCHIVE_MAGIC);
    put_member(&archive, "__.SYMDEF", index.bytes, index.length);
    put_member(&archive, "model.o", library->code.data, library->code.size);
    return file_write(path, archive.bytes, archive.length, diagnostic);
}

bool apple_write(const Library *library, const char *path, Arena *arena, Diagnostic *diagnostic)
{
    if (library->format == NATIVE_OBJECT)
        return file_write(path, library->code.data, library->code.size, diagnostic);
    return (library->format == NATIVE_SHARED ? write_dylib : write_archive)(library, path, arena,
                                                                            diagnostic);
}
