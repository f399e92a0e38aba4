/* Finds which objects of a topology (cores, caches, packages) lie within which. */
#ifndef MUSTER_MAPPER_POLICY_OBJECTS_H
#define MUSTER_MAPPER_POLICY_OBJECTS_H

#include "util/topology/topology.h"

/* The range of objects at `level` that have a hardware thread among `threads`; it may be empty. */
struct span objects_within(const struct topology *topology, enum level level, struct span threads);

/* The index of the package that holds a core, or -1. */
int package_of_core(const struct topology *topology, int core);

/* The logical index of the hardware thread with that OS index, or -1. */
int thread_of_cpu(const struct topology *topology, int os_index);

static inline int span_end(struct span span)
{
    return span.first + span.count;
}

#endif
