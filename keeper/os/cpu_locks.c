#include "keeper/os/cpu_locks.h"

#include <fcntl.h>
#include <sys/param.h>

#include "util/alloc.h"
#include "util/limits.h"

enum {
    LIMIT_PIDS = 1 << 22 /* the kernel's */
};

/* A daemon's CPU n is the byte at this offset plus n, and GPUs follow the CPUs of all daemons.
 * Musters of every version must agree. */
static off_t range_of(enum lock_kind kind, pid_t daemon)
{
    return ((off_t)kind * LIMIT_PIDS + daemon) * LIMIT_CPUS;
}

int cpu_locks_open(void)
{
    return open("/proc/version", O_RDONLY | O_CLOEXEC);
}

void cpu_locks_take(int fd, enum lock_kind kind, pid_t daemon, const struct ints *cpus)
{
    for (int i = 0, count; i < cpus->count; i += count) {
        for (count = 1; i + count < cpus->count; count++)
            if (cpus->items[i + count] != cpus->items[i] + count)
                break;
        struct flock lock = {
            .l_type = F_RDLCK, .l_start = range_of(kind, daemon) + cpus->items[i], .l_len = count};
        fcntl(fd, F_OFD_SETLK, &lock);
    }
}

/* The kernel names any one lock in a range, so the search goes on at both sides of it. */
static void find_locks(int fd, off_t start, off_t end, struct ints *cpus)
{
    while (start < end) {
        struct flock lock = {.l_type = F_WRLCK, .l_start = start, .l_len = end - start};

        if (fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type == F_UNLCK || lock.l_len == 0)
            return;
        for (off_t i = 0; i < MIN(lock.l_len, LIMIT_CPUS); i++)
            *APPEND(cpus->items, cpus->count) = (int)((lock.l_start + i) % LIMIT_CPUS);
        find_locks(fd, start, lock.l_start, cpus);
        start = lock.l_start + lock.l_len;
    }
}

void cpu_locks_of_others(int fd, enum lock_kind kind, pid_t daemon, struct ints *cpus)
{
    find_locks(fd, range_of(kind, 0), range_of(kind, daemon), cpus);
    find_locks(fd, range_of(kind, daemon + 1), range_of(kind, LIMIT_PIDS), cpus);
    ints_make_set(cpus);
}
