/* The CPU time that a container or a cgroup allows this process. */
#ifndef MUSTER_UTIL_OS_CGROUP_H
#define MUSTER_UTIL_OS_CGROUP_H

/* The tightest quota of the process's cgroup and its ancestors, in CPUs rounded up; 0 for none.
 * `membership` is the path of /proc/self/cgroup, and `root` that of /sys/fs/cgroup. */
int cgroup_cpu_quota(const char *membership, const char *root);

#endif
