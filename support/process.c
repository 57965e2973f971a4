#include "support/process.h"

#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_executable(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

const char *process_find(Arena *arena, const char *name)
{
    if (strchr(name, '/'))
        return is_executable(name) ? name : NULL;
    const char *folders = getenv("PATH");
    if (!folders)
        folders = "/usr/bin:/bin";
    while (*folders) {
        int length = (int)strcspn(folders, ":");
        const char *path = arena_format(arena, "%.*s/%s", length, folders, name);
        if (length && is_executable(path))
            return path;
        folders += length + (folders[length] == ':');
    }
    return NULL;
}

const char *process_own_folder(Arena *arena)
{
    char path[PATH_MAX];
    return realpath("/proc/self/exe", path) ? path_folder(arena, path) : NULL;
}

/* Returns 0 or an errno. */
static int spawn(pid_t *child, const char *const *arguments, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    int error =
        posix_spawnp(child, arguments[0], &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

bool process_run(ProcessResult *result, const char *const *arguments, Arena *arena,
                 Diagnostic *diagnostic)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return fail(diagnostic, STATUS_MISSING, "cannot run %s: %s", arguments[0], strerror(errno));
    pid_t child;
    int error = spawn(&child, arguments, ends[1]);
    close(ends[1]);
    Text output = {.arena = arena};
    file_read_to_end(&output, ends[0]);
    *result = (ProcessResult){.output = text_string(&output)};
    close(ends[0]);
    if (error)
        return fail(diagnostic, STATUS_MISSING, "cannot run %s: %s", arguments[0], strerror(error));

    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    result->status = result->signal ? 128 + result->signal : WEXITSTATUS(status);
    return true;
}
