/* The shape of one host as far as placement needs it: the hardware threads that muster may use,
 * and which of them share a core, a cache, a NUMA domain or a package. This form
 * leaves out what differs between machines of one kind, so that they share one description.
 * A topology never changes. Its creator frees it with topology_free(). */
#ifndef MUSTER_UTIL_TOPOLOGY_TOPOLOGY_H
#define MUSTER_UTIL_TOPOLOGY_TOPOLOGY_H

#include "util/error.h"
#include "util/ranges.h"
#include "util/topology/devices.h"

enum level {
    LEVEL_HWTHREAD,
    LEVEL_CORE,
    LEVEL_L1CACHE,
    LEVEL_L2CACHE,
    LEVEL_L3CACHE,
    LEVEL_NUMA,
    LEVEL_PACKAGE,
    LEVEL_NODE,
    LEVEL_COUNT,
};

/* One object, as a run of hardware threads in logical order. */
struct span {
    int first, count;
};

struct topology {
    int thread_count;
    int *os_index; /* of each hardware thread, in logical order */
    /* Objects in logical order. Threads, cores and the node always exist; others may not. */
    struct span *objects[LEVEL_COUNT];
    int object_count[LEVEL_COUNT];
    int cpu_quota; /* CPUs' worth of time that the cgroup allows, rounded up; 0 for no limit */
    /* Of a machine that XML describes; else NULL. They are not encoded. */
    struct devices *described_devices;
};

/* This machine, less the CPUs that this process's cgroup and affinity forbid. */
struct topology *topology_discover(struct error *err);

/* The set of `allowed` CPUs of an x86 machine whose /sys/devices/system is `root`. NULL if that
 * takes hwloc's knowledge of old kernels and odd firmware. */
struct topology *topology_from_sysfs(const char *root, const struct ints *allowed);

/* From an hwloc synthetic description, or from hwloc XML (the text, not a path). */
struct topology *topology_from_synthetic(const char *description, struct error *err);
struct topology *topology_from_xml(const char *xml, struct error *err);

/* A short ASCII form for the wire; equal topologies give equal text. The caller frees it. */
char *topology_encode(const struct topology *topology);
struct topology *topology_decode(const char *text, struct error *err); /* checks all of `text` */

/* To build a topology, start with a zeroed one, and add each level's objects in logical order. */
void topology_add_thread(struct topology *topology, int os_index);
void topology_add_object(struct topology *topology, enum level level, struct span threads);

void topology_free(struct topology *topology); /* accepts NULL */
void topology_release(void *topology);         /* the same, for table_clear() */

#endif
