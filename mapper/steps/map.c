/* Runs the steps that job.h lists, then fills in the map's hosts. */
#include "mapper/steps/map.h"

#include <stdlib.h>

#include "mapper/steps/job.h"
#include "util/alloc.h"
#include "util/limits.h"

static void start_job(struct map_job *job, const struct map_request *request,
                      const struct pool_host *pool, int count)
{
    struct map *map = xcalloc(1, sizeof *map);

    policy_copy(&map->policy, &request->policy);
    map->hosts = xcalloc((size_t)count, sizeof *map->hosts);
    map->host_count = count;
    *job = (struct map_job){.request = request, .policy = &map->policy, .map = map};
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
            .daemon = host->daemon,
            .daemon_is_new = host->daemon_is_new,
        };
    }
}

static void end_job(struct map_job *job)
{
    for (int i = 0; i < job->usable_count; i++)
        if (!job->usable[i]->borrows_load)
            free(job->usable[i]->load);
    free(job->targets);
    free(job->usable);
    free(job->common_shares);
    table_clear(&job->by_name, NULL);
    table_clear(&job->layouts, layout_free);
}

static int count_ranks(struct map_job *job, struct error *err)
{
    struct map *map = job->map;

    map->program_count = job->request->program_count;
    map->program_sizes = xcalloc((size_t)map->program_count, sizeof(int));
    for (int i = 0; i < map->program_count; i++) {
        long long count = job->request->programs[i].rank_count;

        if (count == 0) {
            count = maps_by_lines(job->policy) ? sequential_count(job) : distributed_count(job);
            map->why_count = why_count(job);
        }
        if (count > LIMIT_RANKS)
            return fail(err, "these hosts make more than %d ranks, the limit for a job; give -n",
                        LIMIT_RANKS);
        map->program_sizes[i] = (int)count;
        map->rank_count += (int)count;
    }
    map->ranks = xcalloc((size_t)map->rank_count, sizeof *map->ranks);
    return 0;
}

static int map_program(struct map_job *job, const struct program_ranks *program, struct error *err)
{
    struct map_rank *ranks = &job->map->ranks[program->first];
    int status = maps_by_lines(job->policy) ? assign_by_lines(job, program, err)
                 : job->wraps               ? assign_wrapping(job, program, err)
                                            : distribute_ranks(job, program, err);

    if (status < 0)
        return -1;
    /* Each program starts again at the first object, but a ppr pattern is the whole job's. */
    for (int i = 0; job->policy->mapping.by != MAP_BY_PPR && i < program->count; i++)
        job->targets[ranks[i].host].cursor = 0;
    for (int i = 0; i < program->count; i++)
        if (place_rank(job, program->first + i, err) < 0)
            return -1;
    number_ranks(job, program);
    for (int i = 0; i < program->count; i++) {
        ranks[i].program = program->index;
        ranks[i].program_rank = i;
    }
    return 0;
}

static int map_programs(struct map_job *job, struct error *err)
{
    const struct map_request *request = job->request;
    int first = 0, from_common = 0;

    for (int i = 0; i < job->map->program_count; i++) {
        struct program_ranks program = {i, first, job->map->program_sizes[i],
                                        .list = program_list(request, &request->programs[i])};

        if (program.list == NULL) {
            program.earlier = first;
        } else if (!has_own_list(&request->programs[i])) {
            program.earlier = from_common;
            from_common += program.count;
        }
        if (map_program(job, &program, err) < 0)
            return -1;
        first += program.count;
    }
    return 0;
}

/* Oversubscription is decided here, from the counts alone, whatever the policy. */
static void finish_host(const struct map_job *job, const struct target *target,
                        struct map_host *host)
{
    int cpus = usable_cpus(host->topology, job->unit == LEVEL_HWTHREAD);
    bool over_cpus = host->slots_in_use + target->placed > cpus;

    host->oversubscribed = target->placed > target->room || target->over_slots > 0;
    host->yield = host->oversubscribed || over_cpus;
    host->unbound = target->unbound;
    if (target->taken_cpus)
        host->taken_cpus = ranges_format(target->taken_cpus->items, target->taken_cpus->count);
    if (host->yield && !job->must_bind && job->policy->binding.to != BIND_TO_NONE)
        host->unbound = over_cpus ? UNBOUND_OVER_CPUS : UNBOUND_OVER_SLOTS;
    host->ranks = xcalloc((size_t)target->placed, sizeof(int));
}

/* The local host may be oversubscribed by default when no host is named. The user did not ask for
 * that, and so gets a note. */
static char *note_for(const struct map_job *job, const struct map_host *host)
{
    if (!host->oversubscribed || host->rank_count == 0 || host->counted.wraps ||
        is_stated(&job->policy->oversubscribe.origin))
        return NULL;
    return xasprintf("%s is oversubscribed, with %d ranks on %d slot%s; --oversubscribe hides this "
                     "note",
                     host->name, host->slots_in_use + host->rank_count, host->slots,
                     plural(host->slots));
}

static void finish_map(const struct map_job *job)
{
    struct map *map = job->map;

    for (int i = 0; i < job->usable_count; i++)
        finish_host(job, job->usable[i], &map->hosts[job->usable[i] - job->targets]);
    for (int i = 0; i < map->rank_count; i++) {
        struct map_rank *rank = &map->ranks[i];
        struct map_host *host = &map->hosts[rank->host];

        rank->local_rank = host->rank_count;
        host->ranks[host->rank_count++] = i;
        if (host->unbound != UNBOUND_NOT)
            rank->binding = rank->claim = NULL;
    }
    for (int i = 0; map->note == NULL && i < map->host_count; i++)
        map->note = note_for(job, &map->hosts[i]);
}

static int build_map(struct map_job *job, struct error *err)
{
    if (job->request->program_count == 0)
        return fail(err, "there is no program to run");
    if (request_check(job->request, err) < 0)
        return -1;
    default_mapping(job);
    if (select_targets(job, err) < 0 || count_ranks(job, err) < 0)
        return -1;
    if (policy_wants_gpus(job->policy) && check_gpu_count(job, err) < 0)
        return -1;
    default_binding(job, job->map->rank_count);
    avoid_other_ranks(job);
    if (map_programs(job, err) < 0)
        return -1;
    finish_map(job);
    return policy_wants_gpus(job->policy) ? assign_gpus(job, err) : 0;
}

struct map *map_job(const struct map_request *request, const struct pool_host *pool, int count,
                    struct error *err)
{
    struct map_job job;

    start_job(&job, request, pool, count);
    int status = build_map(&job, err);
    end_job(&job);
    if (status == 0)
        return job.map;
    map_free(job.map);
    return NULL;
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
        free(map->hosts[i].taken_cpus);
        devices_clear(&map->hosts[i].devices);
    }
    for (int i = 0; i < map->set_count; i++) {
        free(map->sets[i]->threads);
        free(map->sets[i]->cpus);
        free(map->sets[i]);
    }
    for (int i = 0; map->ranks && i < map->rank_count; i++)
        free(map->ranks[i].gpus.items);
    policy_clear(&map->policy);
    free(map->sets);
    free(map->hosts);
    free(map->ranks);
    free(map->program_sizes);
    free(map->note);
    free(map);
}
