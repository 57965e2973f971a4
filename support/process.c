#include "support/process.h"

#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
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

/*
 * The child's side of the fork. If the program cannot start, its errno goes to `failure`.
 * SIGTERM comes however the parent ends, and lets a C compiler remove its own temporary files.
 */
static _Noreturn void become(const char *const *arguments, pid_t parent, int output, int failure)
{
    signal(SIGTERM, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent)
        _exit(1);
    if (dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0)
        execvp(arguments[0], (char *const *)arguments);
    int error = errno;
    while (write(failure, &error, sizeof error) < 0 && errno == EINTR) {
    }
    _exit(1);
}

static int wait_for(pid_t child)
{
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return status;
}

/* Returns 0 or an errno. Not posix_spawn, which cannot tie the child's life to ours. */
static int spawn(pid_t *child, const char *const *arguments, int output)
{
    int failure[2];
    if (pipe2(failure, O_CLOEXEC))
        return errno;
    pid_t parent = getpid();
    *child = fork();
    if (*child == 0)
        become(arguments, parent, output, failure[1]);
    int error = *child < 0 ? errno : 0;
    close(failure[1]);
    /* A program that starts closes the pipe without a word. */
    while (read(failure[0], &error, sizeof error) < 0 && errno == EINTR) {
    }
    close(failure[0]);
    if (error && *child > 0)
        wait_for(*child);
    return error;
}

bool process_run(ProcessResult *result, const char *const *arguments, Arena *arena,
                 Diagnostic *diagnostic)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return fail(diagnostic, STATUS_MISSING, "cannot run %s: %s", arguments[0], strerror(errno));
    pid_t child = 0;
    int error = spawn(&child, arguments, ends[1]);
    close(ends[1]);
    Text output = {.arena = arena};
    file_read_to_end(&output, ends[0]);
    *result = (ProcessResult){.output = text_string(&output)};
    close(ends[0]);
    if (error)
        return fail(diagnostic, STATUS_MISSING, "cannot run %s: %s", arguments[0], strerror(error));

    int status = wait_for(child);
    result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    result->status = result->signal ? 128 + result->signal : WEXITSTATUS(status);
    return true;
}
