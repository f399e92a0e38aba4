/* Sets up a job's working state, has its groups mapped, and then fills in the map's hosts. */
#include "mapper/steps/map.h"

#include <stdlib.h>

#include "mapper/steps/job.h"
#include "util/alloc.h"
#include "util/limits.h"

static void start_job(struct map_job *job, const struct map_request *request,
                      const struct pool_host *pool, int count)
{
    struct map *map = xcalloc(1, sizeof *map);

    map->hosts = xcalloc((size_t)count, sizeof *map->hosts);
    map->host_count = count;
    *job = (struct map_job){.request = request, .map = map};
    job->targets = xcalloc((size_t)count, sizeof *job->targets);
    for (int i = 0; i < count; i++) {
        const struct pool_host *host = &pool[i];

        job->targets[i].host = host;
        map->hosts[i] = (struct map_host){
            .name = xstrdup(host->name),
            .topology = host->topology,
            .slots = host_slots_count(&host->slots, host->topology),
            .slots_in_use = host->slots_in_use,
            .counted = host->slots,
            .cpu_unit = LEVEL_CORE,
            .daemon = host->daemon,
            .daemon_is_new = host->daemon_is_new,
        };
    }
}

static void end_job(struct map_job *job)
{
    release_targets(job);
    for (int i = 0; i < job->map->host_count; i++) {
        free(job->targets[i].claims);
        free(job->targets[i].gpus.left.items);
    }
    free(job->targets);
    free(job->named);
    free(job->usable);
    free(job->common_shares);
    table_clear(&job->by_name, NULL);
    table_clear(&job->layouts, layout_free);
}

static void list_held(const struct pool_host *host, struct ints *held)
{
    bool has_taken = host->taken_cpus && host->taken_cpus->count;

    for (int i = 0; (host->load || has_taken) && i < host->topology->thread_count; i++)
        if ((host->load && host->load[i]) ||
            (has_taken && ints_set_has(host->taken_cpus, host->topology->os_index[i])))
            *APPEND(held->items, held->count) = i;
}

static bool has_more_ranks_than_cpus(const struct map_host *host, int ranks)
{
    return host->slots_in_use + ranks >
           usable_cpus(host->topology, host->cpu_unit == LEVEL_HWTHREAD);
}

/* Oversubscription is decided from the counts alone, whatever the policy. */
static void finish_host(struct map *map, const struct target *target, struct map_host *host)
{
    host->oversubscribed |= target->over_slots > 0;
    host->yield = host->oversubscribed || has_more_ranks_than_cpus(host, target->placed);
    host->ranks = xcalloc((size_t)target->placed, sizeof(int));
    if (target->placed > 0 || map->is_refused)
        list_held(target->host, &host->held);
    map->total_slots = slots_sum(map->total_slots, host->slots);
}

/* A default binding gives way on a crowded host. Too many threads are the more telling reason. */
static void unbind_if_crowded(const struct map *map, struct map_rank *rank)
{
    const struct map_group *group = &map->groups[rank->group];
    const struct map_host *host = &map->hosts[rank->host];

    if (!host->yield || group->is_chosen || rank->unbound == UNBOUND_ASKED ||
        (rank->unbound && group->binds_threads))
        return;
    rank->unbound =
        has_more_ranks_than_cpus(host, host->rank_count) ? UNBOUND_OVER_CPUS : UNBOUND_OVER_SLOTS;
    rank->binding = rank->claim = NULL;
}

/* The local host may be oversubscribed by default when no host is named. The user did not ask for
 * that, and so gets a note. */
static char *note_for(const struct map_job *job, const struct target *target)
{
    const struct map_host *host = map_host_of(job, target);
    int ranks = host->slots_in_use + host->rank_count;
    bool by_threads = ranks <= host->slots;

    if (!host->oversubscribed || host->rank_count == 0 || host->counted.wraps ||
        is_stated(&job->policy.oversubscribe.origin))
        return NULL;
    return xasprintf(
        "%s is oversubscribed, with %d %s on %d slot%s; --oversubscribe hides this note",
        host->name, by_threads ? host->slots_in_use + target->threads : ranks,
        by_threads ? "threads" : "ranks", host->slots, plural(host->slots));
}

static void finish_map(struct map_job *job)
{
    struct map *map = job->map;

    map->rank_count = job->assigned;
    for (int i = 0; i < map->host_count; i++)
        if (map->hosts[i].selected)
            finish_host(map, &job->targets[i], &map->hosts[i]);
    for (int i = 0; i < map->rank_count; i++) {
        struct map_host *host = &map->hosts[map->ranks[i].host];

        if (host->rank_count == 0)
            host->position = map->used_host_count++;
        map->ranks[i].local_rank = host->rank_count;
        host->ranks[host->rank_count++] = i;
    }
    for (int i = 0; i < map->rank_count; i++)
        unbind_if_crowded(map, &map->ranks[i]);
    bind_to_domains(job);
    for (int i = 0; map->note == NULL && i < map->host_count; i++)
        map->note = note_for(job, &job->targets[i]);
}

struct map *map_job(const struct map_request *request, const struct pool_host *pool, int count,
                    struct error *err)
{
    struct map_job job;

    if (request->program_count == 0) {
        error_set(err, "there is no program to run");
        return NULL;
    }
    start_job(&job, request, pool, count);
    bool is_mapped = request_check(request, err) == 0 && name_targets(&job, err) == 0 &&
                     map_groups(&job, err) == 0;

    if (is_mapped)
        finish_map(&job);
    end_job(&job);
    if (is_mapped)
        return job.map;
    map_free(job.map);
    return NULL;
}

struct map *map_refused(const struct map_request *request, const struct pool_host *pool, int count)
{
    struct map_job job;
    struct error known;

    start_job(&job, request, pool, count);
    job.keeps_partial = job.map->is_refused = true;
    name_targets(&job, &known);
    map_groups(&job, &known);
    finish_map(&job);
    end_job(&job);
    return job.map;
}

void map_charge(const struct map_rank *rank, int *load, int change)
{
    for (int i = 0; rank->claim && i < rank->claim->count; i++)
        load[rank->claim->threads[i]] += change;
}

void map_free(struct map *map)
{
    if (map == NULL)
        return;
    for (int i = 0; i < map->host_count; i++) {
        free(map->hosts[i].name);
        free(map->hosts[i].ranks);
        free(map->hosts[i].held.items);
        free(map->hosts[i].taken_cpus);
        free(map->hosts[i].taken_gpus);
        devices_clear(&map->hosts[i].devices);
    }
    for (int i = 0; i < map->set_count; i++) {
        free(map->sets[i]->threads);
        free(map->sets[i]->cpus);
        free(map->sets[i]);
    }
    for (int i = 0; i < map->wanted_count; i++)
        free(map->ranks[i].gpus.items);
    for (int i = 0; i < map->group_count; i++)
        policy_clear(&map->groups[i].policy);
    free(map->groups);
    free(map->sets);
    free(map->hosts);
    free(map->ranks);
    free(map->program_sizes);
    free(map->note);
    free(map);
}
