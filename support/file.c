#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void unmap(void *resource)
{
    const Bytes *bytes = resource;
    munmap((void *)bytes->data, bytes->size);
}

bool file_read_to_end(Text *text, int file)
{
    char block[1 << 14];
    for (;;) {
        ssize_t count = read(file, block, sizeof block);
        if (count > 0)
            text_append(text, block, (size_t)count);
        else if (count == 0 || errno != EINTR)
            return count == 0;
    }
}

/* For what cannot be mapped: a pipe, or an empty file. */
static bool read_stream(Bytes *bytes, int file, Arena *arena)
{
    Text text = {.arena = arena};
    if (!file_read_to_end(&text, file))
        return false;
    *bytes = (Bytes){(const unsigned char *)text_string(&text), text.length};
    return true;
}

static bool map_open_file(Bytes *bytes, int file, Arena *arena)
{
    struct stat status;
    if (fstat(file, &status))
        return false;
    if (!S_ISREG(status.st_mode) || !status.st_size)
        return read_stream(bytes, file, arena);
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (data == MAP_FAILED)
        return false;
    *bytes = (Bytes){data, (size_t)status.st_size};
    arena_defer(arena, unmap, ARENA_COPY(arena, Bytes, bytes, 1));
    return true;
}

bool file_map(Bytes *bytes, const char *path, Arena *arena, Diagnostic *diagnostic)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    bool mapped = file >= 0 && map_open_file(bytes, file, arena);
    if (!mapped)
        fail(diagnostic, STATUS_REFUSED, "cannot read '%s': %s", path, strerror(errno));
    if (file >= 0)
        close(file);
    return mapped;
}

void *file_map_new(const char *path, size_t size, Arena *arena, Diagnostic *diagnostic)
{
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    /* With its blocks reserved, a full disk is an error here and not a SIGBUS later. */
    void *data = file < 0 || (errno = posix_fallocate(file, 0, (off_t)size))
                     ? MAP_FAILED
                     : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (data == MAP_FAILED)
        fail(diagnostic, STATUS_MISSING, "cannot write '%s': %s", path, strerror(errno));
    else
        arena_defer(arena, unmap, ARENA_COPY(arena, Bytes, (&(Bytes){data, size}), 1));
    if (file >= 0)
        close(file);
    return data == MAP_FAILED ? NULL : data;
}

static void drop_pages(void *resource)
{
    const Bytes *bytes = resource;
    madvise((void *)bytes->data, bytes->size, MADV_DONTNEED);
}

void file_drop_pages(Arena *arena)
{
    arena_visit_deferred(arena, unmap, drop_pages);
}

static bool write_and_close(int file, const unsigned char *data, size_t size)
{
    while (size) {
        ssize_t count = write(file, data, size);
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0) {
            int cause = errno;
            close(file);
            errno = cause;
            return false;
        }
        data += count;
        size -= (size_t)count;
    }
    return close(file) == 0;
}

/* Not mkstemp, whose files ignore the umask. */
static int create_beside(const char *path, const char **created, Arena *arena)
{
    for (int attempt = 0;; attempt++) {
        *created =
            arena_format(arena, "%s/.onnxcc-%d-%d", path_folder(arena, path), getpid(), attempt);
        int file = open(*created, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file >= 0 || errno != EEXIST)
            return file;
    }
}

bool file_write(const char *path, const void *data, size_t size, Diagnostic *diagnostic)
{
    const char *temporary;
    int file = create_beside(path, &temporary, diagnostic->arena);
    if (file >= 0 && write_and_close(file, data, size) && rename(temporary, path) == 0)
        return true;
    fail(diagnostic, STATUS_MISSING, "cannot write '%s': %s", path, strerror(errno));
    if (file >= 0)
        unlink(temporary);
    return false;
}

bool file_is_same(const char *path, const char *other)
{
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

bool file_has_same_bytes(const char *path, const char *other, Arena *arena)
{
    Diagnostic ignored = {.arena = arena};
    Bytes a = {0}, b = {0};
    return file_map(&a, path, arena, &ignored) && file_map(&b, other, arena, &ignored) &&
           a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_folder(Arena *arena, const char *path)
{
    int length = (int)(path_name(path) - path);
    return length ? arena_format(arena, "%.*s", length > 1 ? length - 1 : 1, path) : ".";
}

const char *path_extension(const char *path)
{
    const char *dot = strrchr(path_name(path), '.');
    return dot ? dot : path + strlen(path);
}

const char *path_without_extension(Arena *arena, const char *path)
{
    return arena_format(arena, "%.*s", (int)(path_extension(path) - path), path);
}
