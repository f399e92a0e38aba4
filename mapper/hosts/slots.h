/* The rule for counting one host's slots, as plain data. It is gathered from host lists before
 * the host is contacted, and gives a number once the host's topology is known. */
#ifndef MUSTER_MAPPER_HOSTS_SLOTS_H
#define MUSTER_MAPPER_HOSTS_SLOTS_H

#include <stdbool.h>

#include "util/topology/topology.h"

struct host_slots {
    int stated;     /* the sum of the counts written */
    int automatic;  /* mentions worth the core count each: name:*, or a hostfile's lone bare line */
    int bare;       /* mentions that state no limit: one rank each first, then up to the cores */
    int bare_limit; /* what a hostfile or an allocation puts in place of those cores; or 0 */
    int lent;       /* beyond those, for the children of spawns that gave a bare name */
    int max;        /* max_slots; 0 for no limit */
    bool hwthreads; /* automatic counts are of hardware threads, not cores */
    bool wraps;     /* from a Hydra list: oversubscribed only beyond its cores */
    /* Takes more ranks than slots unless the policy forbids it: the local host when none was
     * named, and Hydra's hosts. Clear it where jobs should wait for room instead. */
    bool elastic;

    /* These two say how a list changes a host that has slots already: see host_slots_change(). */
    bool has_count; /* some mention gave one, which may be 0; a hostfile's bare line does */
    int adjustment; /* the sum of its +N and -N */
};

int host_slots_count(const struct host_slots *slots, const struct topology *topology);

/* The part of that count which was explicitly asked for, and so is filled first. */
int host_slots_explicit(const struct host_slots *slots, const struct topology *topology);

/* Adds two counts of slots, neither above the most ranks that a job can have. Nor is the sum. */
int slots_sum(int one, int other);

bool has_slots(const struct host_slots *slots);

/* Whether an add-host that says this of a host offers slots there, and does not only take some. */
bool offers_slots(const struct host_slots *mention);

/* Applies what an add-host says of a host: a count replaces its slots, and an adjustment moves them
 * between 0 and its max_slots. `topology` may be NULL for a host that has no slots before or after.
 */
void host_slots_change(struct host_slots *slots, const struct host_slots *mention,
                       const struct topology *topology);

/* The arithmetic in words, such as "2 stated + 8 cores". The caller frees it. */
char *host_slots_describe(const struct host_slots *slots, const struct topology *topology);

/* The CPUs that can run at once: cores or hardware threads, within the cgroup's quota. */
int usable_cpus(const struct topology *topology, bool hwthreads);

#endif
