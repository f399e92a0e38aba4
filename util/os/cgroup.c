#include "util/os/cgroup.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/file.h"
#include "util/limits.h"
#include "util/strv.h"

/* Version 2 has the quota and the period in one file. A missing number, or "max", reads as 0. */
static int folder_quota(const char *folder, bool unified)
{
    struct kernel_text file =
        file_read_kernel("%s/%s", folder, unified ? "cpu.max" : "cpu.cfs_quota_us");
    char *rest;
    long long quota = strtoll(file.text, &rest, 10);

    if (quota <= 0)
        return 0;
    long long period =
        strtoll(unified ? rest : file_read_kernel("%s/cpu.cfs_period_us", folder).text, NULL, 10);

    return period <= 0 || quota / period >= LIMIT_CPUS ? 0 : (int)((quota - 1) / period) + 1;
}

static long long tighter(long long one, long long other)
{
    return one == 0 || (other != 0 && other < one) ? other : one;
}

typedef void folder_visitor(const char *folder, bool unified, void *result);

struct walk {
    const char *root, *controller;
    folder_visitor *visit;
    void *result;
};

/* Walking up also finds a container's own group when that is mounted as the root. */
static void walk_up(const struct walk *walk, const char *group, bool unified)
{
    CLEANUP_FREE char *mount =
        unified ? xstrdup(walk->root) : xasprintf("%s/%s", walk->root, walk->controller);
    CLEANUP_FREE char *folder = xasprintf("%s%s", mount, group[1] ? group : "");

    walk->visit(folder, unified, walk->result);
    for (char *slash; (slash = strrchr(folder + strlen(mount), '/'));) {
        *slash = '\0';
        walk->visit(folder, unified, walk->result);
    }
}

/* A line is ID:CONTROLLERS:GROUP, with no controllers in version 2. */
static void walk_line(const struct walk *walk, char *line)
{
    CLEANUP(strv_clear) struct strv controllers = {0};

    strsep(&line, ":");
    const char *names = strsep(&line, ":");
    if (line == NULL || line[0] != '/')
        return;
    strv_split(&controllers, names, ",");
    if (controllers.count == 0 || strv_has(&controllers, walk->controller))
        walk_up(walk, line, controllers.count == 0);
}

static void walk_groups(const struct walk *walk, const char *membership)
{
    CLEANUP(strv_clear) struct strv lines = {0};

    file_read_pieces(&lines, '\n', "%s", membership);
    for (int i = 0; i < lines.count; i++)
        walk_line(walk, lines.items[i]);
}

static void add_quota(const char *folder, bool unified, void *result)
{
    int *quota = result;

    *quota = (int)tighter(*quota, folder_quota(folder, unified));
}

int cgroup_cpu_quota(const char *membership, const char *root)
{
    int quota = 0;

    walk_groups(&(struct walk){root, "cpu", add_quota, &quota}, membership);
    return quota;
}

/* The kills are those of the nearest group that counts them. */
static void add_memory(const char *folder, bool unified, void *result)
{
    struct cgroup_memory *memory = result;
    struct kernel_text limit =
        file_read_kernel("%s/memory.%s", folder, unified ? "max" : "limit_in_bytes");
    struct kernel_text events =
        file_read_kernel("%s/memory.%s", folder, unified ? "events.local" : "oom_control");
    const char *kills = strstr(events.text, "\noom_kill ");

    memory->limit = tighter(memory->limit, strtoll(limit.text, NULL, 10));
    if (kills && memory->kills < 0)
        memory->kills = strtol(kills + strlen("\noom_kill "), NULL, 10);
}

struct cgroup_memory cgroup_memory(const char *membership, const char *root)
{
    struct cgroup_memory memory = {.kills = -1};

    walk_groups(&(struct walk){root, "memory", add_memory, &memory}, membership);
    return memory;
}
