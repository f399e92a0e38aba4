#include "mapper/shape.h"

#include <stdlib.h>
#include <string.h>

#include "mapper/objects.h"
#include "util/alloc.h"
#include "util/ranges.h"

struct shape *shape_new(const struct topology *topology, enum level unit, struct map *map)
{
    struct shape *shape = xcalloc(1, sizeof *shape);

    shape->topology = topology;
    shape->map = map;
    shape->unit = unit;
    shape->cpu_count = topology->object_count[unit];
    shape->chosen = xcalloc((size_t)shape->cpu_count, sizeof(bool));
    for (int level = 0; level < LEVEL_COUNT; level++) {
        int count = topology->object_count[level];

        shape->cpus[level] = xcalloc((size_t)count, sizeof(struct span));
        shape->object_sets[level] = xcalloc((size_t)count, sizeof(struct cpu_set *));
        for (int i = 0; i < count; i++)
            shape->cpus[level][i] = objects_within(topology, unit, topology->objects[level][i]);
    }
    return shape;
}

static int compare_ints(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

static void add_threads(struct cpu_set *set, struct span threads)
{
    for (int thread = threads.first; thread < span_end(threads); thread++)
        *APPEND(set->threads, set->count) = thread;
}

/* Completes a set that has its threads, and gives it to the map. */
static void finish_set(const struct shape *shape, struct cpu_set *set)
{
    int *indexes = xcalloc((size_t)set->count, sizeof(int));

    for (int i = 0; i < set->count; i++)
        indexes[i] = shape->topology->os_index[set->threads[i]];
    qsort(indexes, (size_t)set->count, sizeof(int), compare_ints);
    set->cpus = ranges_format(indexes, set->count);
    free(indexes);
    *APPEND(shape->map->sets, shape->map->set_count) = set;
}

const struct cpu_set *shape_object_set(struct shape *shape, enum level level, int index)
{
    if (shape->object_sets[level][index] == NULL) {
        struct cpu_set *set = xcalloc(1, sizeof *set);

        add_threads(set, shape->topology->objects[level][index]);
        finish_set(shape, set);
        shape->object_sets[level][index] = set;
    }
    return shape->object_sets[level][index];
}

const struct cpu_set *shape_take_chosen(struct shape *shape)
{
    char *key = xcalloc((size_t)shape->cpu_count / 4 + 2, 1);

    for (int cpu = 0; cpu < shape->cpu_count; cpu++)
        key[cpu / 4] |= '@' | shape->chosen[cpu] << (cpu % 4);
    struct cpu_set *set = table_get(&shape->mixed_sets, key);
    if (set == NULL) {
        set = xcalloc(1, sizeof *set);
        for (int cpu = 0; cpu < shape->cpu_count; cpu++)
            if (shape->chosen[cpu])
                add_threads(set, shape->topology->objects[shape->unit][cpu]);
        finish_set(shape, set);
        table_put(&shape->mixed_sets, key, set);
    }
    free(key);
    memset(shape->chosen, 0, (size_t)shape->cpu_count * sizeof(bool));
    return set;
}

void shape_free(void *shape)
{
    struct shape *self = shape;

    for (int level = 0; level < LEVEL_COUNT; level++) {
        free(self->cpus[level]);
        free(self->object_sets[level]);
    }
    table_clear(&self->mixed_sets, NULL);
    free(self->chosen);
    free(self);
}
