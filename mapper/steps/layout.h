/* A topology indexed by one job's CPUs (cores or hardware threads), with a cache of CPU sets.
 * Hosts with one topology share a layout, so a set is made once however many ranks have it.
 * The map owns the sets; the job frees the layout. */
#ifndef MUSTER_MAPPER_STEPS_LAYOUT_H
#define MUSTER_MAPPER_STEPS_LAYOUT_H

#include "mapper/steps/map.h"
#include "util/table.h"

struct cpu_layout {
    const struct topology *topology;
    struct map *map;
    enum level unit;
    int cpu_count;
    struct span *cpus[LEVEL_COUNT]; /* the CPUs of each object */
    bool *chosen;                   /* the CPUs gathered for layout_take_chosen() */

    const struct cpu_set **object_sets[LEVEL_COUNT];
    struct table mixed_sets;
    char *key; /* a buffer for a key of that table */
};

struct cpu_layout *layout_new(const struct topology *topology, enum level unit, struct map *map);
const struct cpu_set *layout_object_set(struct cpu_layout *layout, enum level level, int index);

/* Returns the set of the CPUs that are marked in `chosen`, and clears the marks. */
const struct cpu_set *layout_take_chosen(struct cpu_layout *layout);

void layout_free(void *layout);

#endif
