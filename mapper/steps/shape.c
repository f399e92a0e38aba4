#include "mapper/steps/shape.h"

#include <stdlib.h>
#include <string.h>

#include "mapper/policy/objects.h"
#include "util/alloc.h"
#include "util/ranges.h"

enum {
    KEY_DIGITS = 3, /* of base 64, for any CPU's index */
};

struct shape *shape_new(const struct topology *topology, enum level unit, struct map *map)
{
    struct shape *shape = xcalloc(1, sizeof *shape);

    shape->topology = topology;
    shape->map = map;
    shape->unit = unit;
    shape->cpu_count = topology->object_count[unit];
    shape->chosen = xcalloc((size_t)shape->cpu_count, sizeof(bool));
    shape->key = xmalloc((size_t)shape->cpu_count * KEY_DIGITS + 1);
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

/* The first chosen CPU from `cpu` on, or -1. */
static int next_chosen(const struct shape *shape, int cpu)
{
    const bool *found = memchr(shape->chosen + cpu, true, (size_t)(shape->cpu_count - cpu));

    return found ? (int)(found - shape->chosen) : -1;
}

const struct cpu_set *shape_take_chosen(struct shape *shape)
{
    char *end = shape->key;

    for (int cpu = -1; (cpu = next_chosen(shape, cpu + 1)) >= 0;)
        for (int digit = 0; digit < KEY_DIGITS; digit++)
            *end++ = (char)('0' + (cpu >> 6 * digit & 63));
    *end = '\0';
    struct cpu_set *set = table_get(&shape->mixed_sets, shape->key);
    if (set == NULL) {
        set = xcalloc(1, sizeof *set);
        for (int cpu = -1; (cpu = next_chosen(shape, cpu + 1)) >= 0;)
            add_threads(set, shape->topology->objects[shape->unit][cpu]);
        finish_set(shape, set);
        table_put(&shape->mixed_sets, shape->key, set);
    }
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
    free(self->key);
    free(self);
}
