/* Which CPUs the ranks of any muster on this host are bound to, whoever runs it.
 *
 * The record is a set of read locks on a file of /proc. So every user can take part, nothing is
 * written, and the kernel strikes out what a killed process held. Each daemon has its own range of
 * offsets, because its HNP knows of its own ranks and needs to hear only of the others.
 * Where the file cannot be locked, no CPU is ever seen as taken. */
#ifndef MUSTER_KEEPER_OS_CPU_LOCKS_H
#define MUSTER_KEEPER_OS_CPU_LOCKS_H

#include <sys/types.h>

#include "util/ranges.h"

/* Returns a descriptor for the calls below, or -1. Closing it gives up all that it holds. */
int cpu_locks_open(void);

/* Marks CPUs as taken by ranks of `daemon`, whether or not others have them too. */
void cpu_locks_take(int fd, pid_t daemon, const struct ints *cpus);

/* Fills the empty `cpus` with those that the ranks of other daemons have taken, ascending. */
void cpu_locks_of_others(int fd, pid_t daemon, struct ints *cpus);

#endif
