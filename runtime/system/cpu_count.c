/*
 * A container is usually limited by a quota of CPU time, and still sees all the machine's CPUs.
 * /proc/self/cgroup names the process's group in each hierarchy, and /proc/self/mountinfo says
 * where that lies among the files. The quota of every group above it counts too.
 */
#include "runtime/system/libc.h"

enum { PATH_BYTES = 4096 };

typedef struct Cgroup {
    bool is_v2;
    const char *path; /* From the root of its hierarchy */
} Cgroup;

static long allowed_cpus(void)
{
    unsigned char mask[1024];
    long bytes = syscall(SYS_SCHED_GETAFFINITY, 0L, sizeof mask, mask), count = 0;
    for (long i = 0; i < bytes; i++)
        for (unsigned bits = mask[i]; bits; bits &= bits - 1)
            count++;
    return count ? count : 1;
}

/* Cuts off the text up to the next separator. At the end, the fields are empty. */
static char *take_field(char **rest, char separator)
{
    char *field = *rest, *end = field;
    while (*end && *end != separator)
        end++;
    *rest = *end ? end + 1 : end;
    *end = '\0';
    return field;
}

static bool lists_cpu(char *controllers)
{
    while (*controllers)
        if (strcmp(take_field(&controllers, ','), "cpu") == 0)
            return true;
    return false;
}

/* mountinfo spells a space, and the like, as a backslash and three octal digits. */
static char *take_path(char **rest)
{
    char *path = take_field(rest, ' '), *to = path;
    for (const char *from = path; *from; from++) {
        bool is_escape = from[0] == '\\' && from[1] && from[2] && from[3];
        *to++ = is_escape ? (char)((from[1] & 3) << 6 | (from[2] & 7) << 3 | (from[3] & 7)) : *from;
        from += is_escape ? 3 : 0;
    }
    *to = '\0';
    return path;
}

/* The number at a position in the file's first line. It is 0 for "max", or without the file. */
static long read_number(const char *folder, const char *name, int position)
{
    char text[PATH_BYTES], *rest = text;
    bool fits = snprintf(text, sizeof text, "%s/%s", folder, name) < PATH_BYTES;
    FILE *file = fits ? fopen(text, "re") : NULL;
    if (!file)
        return 0;
    if (!fgets(text, sizeof text, file))
        text[0] = '\0';
    fclose(file);
    while (position--)
        take_field(&rest, ' ');
    return strtol(rest, NULL, 10);
}

static long limit_by_folder(long cpus, const char *folder, bool is_v2)
{
    long quota = read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (quota <= 0)
        return cpus;
    long period = read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_period_us", is_v2);
    return period > 0 && quota / period < cpus ? (quota - 1) / period + 1 : cpus;
}

/* A line of mountinfo is: ID PARENT DEVICE ROOT POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS */
static long limit_by_mount(long cpus, char *line, Cgroup group)
{
    for (int i = 0; i < 3; i++)
        take_field(&line, ' ');
    const char *root = take_path(&line), *point = take_path(&line);
    while (*line && strcmp(take_field(&line, ' '), "-") != 0)
        continue;
    const char *type = take_field(&line, ' ');
    take_field(&line, ' ');
    if (group.is_v2 ? strcmp(type, "cgroup2") != 0
                    : strcmp(type, "cgroup") != 0 || !lists_cpu(take_field(&line, '\n')))
        return cpus;

    /* A container may have only its own part of the hierarchy mounted, from `root` down. */
    size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(group.path, root, hidden) != 0 || (group.path[hidden] && group.path[hidden] != '/'))
        return cpus;
    char folder[PATH_BYTES];
    int length = snprintf(folder, sizeof folder, "%s%s/", point, group.path + hidden);
    if (length >= PATH_BYTES)
        return cpus;
    for (int end = length - 1; end >= (int)strlen(point); end--) {
        if (folder[end] == '/') {
            folder[end] = '\0';
            cpus = limit_by_folder(cpus, folder, group.is_v2);
        }
    }
    return cpus;
}

typedef long (*LimitByLine)(long cpus, char *line, Cgroup group);

static long limit_by_lines(long cpus, const char *path, LimitByLine limit, Cgroup group)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return cpus;
    for (char line[PATH_BYTES]; fgets(line, sizeof line, file);)
        cpus = limit(cpus, line, group);
    fclose(file);
    return cpus;
}

/* A line of /proc/self/cgroup is ID:CONTROLLERS:PATH, with no controllers in version 2. */
static long limit_by_group(long cpus, char *line, Cgroup group)
{
    take_field(&line, ':');
    char *controllers = take_field(&line, ':');
    group.is_v2 = !*controllers;
    group.path = take_field(&line, '\n');
    if (!group.is_v2 && !lists_cpu(controllers))
        return cpus;
    return limit_by_lines(cpus, "/proc/self/mountinfo", limit_by_mount, group);
}

/* The CPUs that the process may run on or, if that is fewer, its cgroups' quota, rounded up. */
int32_t system_cpu_count(void)
{
    return (int32_t)limit_by_lines(allowed_cpus(), "/proc/self/cgroup", limit_by_group,
                                   (Cgroup){0});
}
