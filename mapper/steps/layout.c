#include "mapper/steps/layout.h"

#include <stdlib.h>
#include <string.h>

#include "mapper/policy/objects.h"
#include "mapper/steps/words.h"
#include "util/alloc.h"
#include "util/ranges.h"

enum {
    KEY_DIGITS = 3, /* of base 64, for any CPU's index */
};

struct cpu_layout *layout_new(const struct topology *topology, enum level unit, struct map *map)
{
    struct cpu_layout *layout = xcalloc(1, sizeof *layout);

    layout->topology = topology;
    layout->map = map;
    layout->unit = unit;
    layout->cpu_count = topology->object_count[unit];
    layout->chosen = xcalloc((size_t)layout->cpu_count, sizeof(bool));
    layout->key = xmalloc((size_t)layout->cpu_count * KEY_DIGITS + 1);
    for (int level = 0; level < LEVEL_COUNT; level++) {
        int count = topology->object_count[level];

        layout->cpus[level] = xcalloc((size_t)count, sizeof(struct span));
        layout->object_sets[level] = xcalloc((size_t)count, sizeof(struct cpu_set *));
        for (int i = 0; i < count; i++)
            layout->cpus[level][i] = objects_within(topology, unit, topology->objects[level][i]);
    }
    return layout;
}

static void add_threads(struct cpu_set *set, struct span threads)
{
    for (int thread = threads.first; thread < span_end(threads); thread++)
        *APPEND(set->threads, set->count) = thread;
}

/* Completes a set that has its threads, and gives it to the map. */
static void finish_set(const struct cpu_layout *layout, struct cpu_set *set)
{
    set->cpus = threads_words(layout->topology, &(struct ints){set->threads, set->count});
    *APPEND(layout->map->sets, layout->map->set_count) = set;
}

const struct cpu_set *layout_object_set(struct cpu_layout *layout, enum level level, int index)
{
    if (layout->object_sets[level][index] == NULL) {
        struct cpu_set *set = xcalloc(1, sizeof *set);

        add_threads(set, layout->topology->objects[level][index]);
        finish_set(layout, set);
        layout->object_sets[level][index] = set;
    }
    return layout->object_sets[level][index];
}

/* The first chosen CPU from `cpu` on, or -1. */
static int next_chosen(const struct cpu_layout *layout, int cpu)
{
    const bool *found = memchr(layout->chosen + cpu, true, (size_t)(layout->cpu_count - cpu));

    return found ? (int)(found - layout->chosen) : -1;
}

const struct cpu_set *layout_take_chosen(struct cpu_layout *layout)
{
    char *end = layout->key;

    for (int cpu = -1; (cpu = next_chosen(layout, cpu + 1)) >= 0;)
        for (int digit = 0; digit < KEY_DIGITS; digit++)
            *end++ = (char)('0' + (cpu >> 6 * digit & 63));
    *end = '\0';
    struct cpu_set *set = table_get(&layout->mixed_sets, layout->key);
    if (set == NULL) {
        set = xcalloc(1, sizeof *set);
        for (int cpu = -1; (cpu = next_chosen(layout, cpu + 1)) >= 0;)
            add_threads(set, layout->topology->objects[layout->unit][cpu]);
        finish_set(layout, set);
        table_put(&layout->mixed_sets, layout->key, set);
    }
    memset(layout->chosen, 0, (size_t)layout->cpu_count * sizeof(bool));
    return set;
}

void layout_free(void *layout)
{
    CLEANUP_FREE struct cpu_layout *self = layout;

    for (int level = 0; level < LEVEL_COUNT; level++) {
        free(self->cpus[level]);
        free(self->object_sets[level]);
    }
    table_clear(&self->mixed_sets, NULL);
    free(self->chosen);
    free(self->key);
}
