#include "keeper/os/memory_kill.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysinfo.h>

#include "util/alloc.h"
#include "util/file.h"
#include "util/os/cgroup.h"

enum {
    MOST_VMSTAT_BYTES = 16 << 10
};

long memory_kill_count(void)
{
    CLEANUP_FREE char *counters = file_read("/proc/vmstat", MOST_VMSTAT_BYTES, NULL);
    const char *line = counters ? strstr(counters, "\noom_kill ") : NULL;

    return line ? strtol(line + strlen("\noom_kill "), NULL, 10) : 0;
}

char *memory_kill_describe(long *explained, long peak_kib)
{
    struct sysinfo host;

    if (memory_kill_count() <= *explained || sysinfo(&host) < 0)
        return NULL;
    struct cgroup_memory group = cgroup_memory("/proc/self/cgroup", "/sys/fs/cgroup");
    long long total = (long long)host.totalram * host.mem_unit;
    bool is_limited = group.limit > 0 && group.limit < total;
    const char *limit = is_limited        ? "the limit of its cgroup is"
                        : group.kills > 0 ? "the limit is the host's"
                                          : "no limit can be seen but the host's";
    long peak = howmany(peak_kib, 1024);

    ++*explained;
    /* The victim was in another cgroup: a stranger, or a rank whose wrapper has moved it. */
    if (group.kills == 0)
        return xasprintf(
            "was killed by signal 9 (Killed) at a peak of %ld MiB, perhaps for lack of "
            "memory: the kernel has killed a process of another cgroup for that",
            peak);
    return xasprintf(
        "ran out of memory, and the kernel killed it (signal 9): its peak was %ld MiB, "
        "and %s %lld MiB",
        peak, limit, (is_limited ? group.limit : total) >> 20);
}
