/* Tells whether the kernel has killed a process for lack of memory. The kernel gives an ordinary
 * user only counts of such kills, for the host and for each cgroup. */
#ifndef MUSTER_KEEPER_OS_MEMORY_KILL_H
#define MUSTER_KEEPER_OS_MEMORY_KILL_H

long memory_kill_count(void); /* on this host, since it booted */

/* For a process that SIGKILL has ended. `explained` is the host's count from before it started,
 * plus the kills that earlier calls have accounted for. If the count has risen beyond that, adds
 * one and returns what happened, as a predicate for the caller to free. Otherwise returns NULL. */
char *memory_kill_describe(long *explained, long peak_kib);

#endif
