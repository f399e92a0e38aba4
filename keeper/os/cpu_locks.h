/* Records which CPUs the ranks of every muster on this host are bound to, and which GPUs they
 * have, across all users.
 *
 * The record is a set of byte-range read locks on /proc/version. So every user can take part,
 * nothing is written, and the kernel drops the locks of a killed process. Each daemon has its own
 * range of offsets, because its HNP knows its own ranks and needs to hear only of the others. Where
 * the file cannot be locked, no CPU is ever seen as taken. */
#ifndef MUSTER_KEEPER_OS_CPU_LOCKS_H
#define MUSTER_KEEPER_OS_CPU_LOCKS_H

#include <sys/types.h>

#include "util/ranges.h"

enum lock_kind {
    LOCK_CPUS, /* by OS index */
    LOCK_GPUS, /* by index among the host's GPUs */
};

/* Returns a descriptor for the calls below, or -1. Closing it releases the locks taken through
 * it. */
int cpu_locks_open(void);

/* Marks CPUs or GPUs as taken by ranks of `daemon`, whether or not others have them too. */
void cpu_locks_take(int fd, enum lock_kind kind, pid_t daemon, const struct ints *cpus);

/* Fills the empty `cpus` with those that the ranks of other daemons have taken, ascending. */
void cpu_locks_of_others(int fd, enum lock_kind kind, pid_t daemon, struct ints *cpus);

#endif
