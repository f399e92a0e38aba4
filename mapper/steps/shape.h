/* A topology as one job sees it: measured in that job's CPUs, with the CPU sets made on it so far.
 * Hosts with one topology share a shape, so a set is made once however many ranks have it.
 * The map owns the sets; the job frees the shape. */
#ifndef MUSTER_MAPPER_STEPS_SHAPE_H
#define MUSTER_MAPPER_STEPS_SHAPE_H

#include "mapper/steps/map.h"
#include "util/table.h"

struct shape {
    const struct topology *topology;
    struct map *map;
    enum level unit;
    int cpu_count;
    struct span *cpus[LEVEL_COUNT]; /* the CPUs of each object */
    bool *chosen;                   /* the CPUs gathered for shape_take_chosen() */

    const struct cpu_set **object_sets[LEVEL_COUNT];
    struct table mixed_sets;
    char *key; /* room to spell a key of that table */
};

struct shape *shape_new(const struct topology *topology, enum level unit, struct map *map);
const struct cpu_set *shape_object_set(struct shape *shape, enum level level, int index);

/* The set of the chosen CPUs, which are then chosen no longer. */
const struct cpu_set *shape_take_chosen(struct shape *shape);

void shape_free(void *shape);

#endif
