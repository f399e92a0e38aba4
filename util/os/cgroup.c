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

static int tighter(int one, int other)
{
    return one == 0 || (other != 0 && other < one) ? other : one;
}

/* Walking up also finds a container's own group when that is mounted as the root. */
static int group_quota(const char *root, const char *group, bool unified)
{
    CLEANUP_FREE char *folder =
        xasprintf("%s%s%s", root, unified ? "" : "/cpu", group[1] ? group : "");
    char *below_mount = folder + strlen(root) + (unified ? 0 : strlen("/cpu"));
    int quota = folder_quota(folder, unified);

    for (char *slash; (slash = strrchr(below_mount, '/'));) {
        *slash = '\0';
        quota = tighter(quota, folder_quota(folder, unified));
    }
    return quota;
}

/* A line is ID:CONTROLLERS:GROUP, with no controllers in version 2. */
static int line_quota(char *line, const char *root)
{
    struct strv controllers = {0};
    int quota = 0;

    strsep(&line, ":");
    const char *names = strsep(&line, ":");
    if (line == NULL || line[0] != '/')
        return 0;
    strv_split(&controllers, names, ",");
    if (controllers.count == 0 || strv_has(&controllers, "cpu"))
        quota = group_quota(root, line, controllers.count == 0);
    strv_clear(&controllers);
    return quota;
}

int cgroup_cpu_quota(const char *membership, const char *root)
{
    CLEANUP(strv_clear) struct strv lines = {0};
    int quota = 0;

    file_read_pieces(&lines, '\n', "%s", membership);
    for (int i = 0; i < lines.count; i++)
        quota = tighter(quota, line_quota(lines.items[i], root));
    return quota;
}
