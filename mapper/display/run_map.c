#include "mapper/display/run_map.h"

#include <stdlib.h>

#include "mapper/display/picture.h"
#include "util/alloc.h"

static struct map_host *find_or_add_host(struct run_map *run, const struct map_host *from)
{
    struct map *map = run->map;
    const int *index = table_get(&run->host_indexes, from->name);

    if (index)
        return &map->hosts[*index];
    table_put(&run->host_indexes, from->name, xmemdup(&map->host_count, sizeof(int)));
    struct map_host *host = APPEND(map->hosts, map->host_count);

    *host = (struct map_host){xstrdup(from->name), from->topology, .selected = true};
    return host;
}

/* `copies` has the job's sets that were copied before, so that its ranks still share them. */
static const struct cpu_set *copy_set(struct map *map, const struct cpu_set *set,
                                      struct table *copies)
{
    char key[32];

    snprintf(key, sizeof key, "%p", (const void *)set);
    struct cpu_set *copy = table_get(copies, key);

    if (set && copy == NULL) {
        copy = *APPEND(map->sets, map->set_count) = xmalloc(sizeof *copy);
        *copy = (struct cpu_set){xmemdup(set->threads, (size_t)set->count * sizeof(int)),
                                 set->count, xstrdup(set->cpus)};
        table_put(copies, key, copy);
    }
    return copy;
}

/* A host that came back from a reboot with other CPUs is drawn with its first topology, on which
 * the later bindings have no place. */
static void add_host_ranks(struct run_map *run, const struct map *job, const struct map_host *from,
                           struct table *copies)
{
    struct map *map = run->map;
    struct map_host *host = find_or_add_host(run, from);

    if (host->devices.gpu_count == 0 && from->devices.gpu_count > 0)
        devices_copy(&host->devices, &from->devices);
    for (int i = 0; host->topology == from->topology && i < from->rank_count; i++) {
        const struct map_rank *placed = &job->ranks[from->ranks[i]];

        *APPEND(host->ranks, host->rank_count) = map->rank_count;
        struct map_rank *rank = APPEND(map->ranks, map->rank_count);

        *rank = (struct map_rank){.program = map->program_count,
                                  .program_rank = from->ranks[i],
                                  .binding = copy_set(map, placed->binding, copies)};
        for (int j = 0; j < placed->gpus.count; j++)
            *APPEND(rank->gpus.items, rank->gpus.count) = placed->gpus.items[j];
    }
    map->wanted_count = map->rank_count;
}

void run_map_add(struct run_map *run, const struct map *map, int job, const char *name)
{
    struct table copies = {0};

    if (run->jobs.count == MOST_JOBS_DRAWN) {
        run->left_out++;
        return;
    }
    if (run->map == NULL)
        run->map = xcalloc(1, sizeof *run->map);
    for (int i = 0; i < map->host_count; i++)
        if (map->hosts[i].rank_count > 0)
            add_host_ranks(run, map, &map->hosts[i], &copies);
    *APPEND(run->map->program_sizes, run->map->program_count) = map->rank_count;
    *APPEND(run->jobs.items, run->jobs.count) = job;
    strv_add(&run->names, name);
    run->levels |= named_levels(map);
    table_clear(&copies, NULL);
}

void run_map_clear(struct run_map *run)
{
    map_free(run->map);
    free(run->jobs.items);
    strv_clear(&run->names);
    table_clear(&run->host_indexes, free);
    *run = (struct run_map){0};
}
