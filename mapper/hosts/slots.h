/* The rule for counting one host's slots, as plain data. It is gathered from host lists before
 * the host is contacted, and gives a number once the host's topology is known. */
#ifndef MUSTER_MAPPER_HOSTS_SLOTS_H
#define MUSTER_MAPPER_HOSTS_SLOTS_H

#include <stdbool.h>

#include "util/topology/topology.h"

struct host_slots {
    int stated;     /* the sum of the counts written */
    int automatic;  /* mentions that add the core count: name:*, or a sole bare hostfile line */
    int bare;       /* bare names in -H: one slot each, but at least the core count in all */
    int bare_limit; /* replaces that core count, from a hostfile or allocation; or 0 */
    int lent;       /* extra slots, which last while the ranks of a bare add-host live */
    int max;        /* max_slots; 0 for no limit */
    bool hwthreads; /* automatic counts are of hardware threads, not cores */
    bool wraps;     /* from a Hydra list: ranks may exceed the slots, up to the cores */
    /* May be oversubscribed unless the policy forbids it. Set for Hydra's hosts, and for the local
     * host when no host was named. Clear it where jobs should wait for free slots instead. */
    bool elastic;

    /* These two say how a list changes a host that has slots already: see host_slots_change(). */
    bool has_count; /* a mention gave a count, even 0, or was a hostfile's bare line */
    int adjustment; /* the sum of its +N and -N */
};

int host_slots_count(const struct host_slots *slots, const struct topology *topology);

/* The part of host_slots_count() that was asked for explicitly. These slots are filled first. */
int host_slots_explicit(const struct host_slots *slots, const struct topology *topology);

/* Adds two slot counts of at most LIMIT_RANKS each, and caps the sum at LIMIT_RANKS. */
int slots_sum(int one, int other);

bool has_slots(const struct host_slots *slots);

/* Whether an add-host entry provides slots, rather than only removing some. */
bool offers_slots(const struct host_slots *mention);

/* Applies an add-host entry to a host: a count replaces its slots, and +N or -N changes them,
 * within 0 and max_slots. `topology` may be NULL if the host has no slots before or after. */
void host_slots_change(struct host_slots *slots, const struct host_slots *mention,
                       const struct topology *topology);

/* The arithmetic in words, such as "2 stated + 8 cores". The caller frees it. */
char *host_slots_describe(const struct host_slots *slots, const struct topology *topology);

/* The CPUs that can run at once: cores or hardware threads, within the cgroup's quota. */
int usable_cpus(const struct topology *topology, bool hwthreads);

#endif
