/* What a container or a cgroup allows this process. `membership` is the path of /proc/self/cgroup,
 * and `root` that of /sys/fs/cgroup. */
#ifndef MUSTER_UTIL_OS_CGROUP_H
#define MUSTER_UTIL_OS_CGROUP_H

/* The tightest quota of the process's cgroup and its ancestors, in CPUs rounded up; 0 for none. */
int cgroup_cpu_quota(const char *membership, const char *root);

struct cgroup_memory {
    long long limit; /* the tightest, in bytes; 0 for none */
    long kills;      /* of the cgroup's processes, for lack of memory; -1 if that is not known */
};

struct cgroup_memory cgroup_memory(const char *membership, const char *root);

#endif
