/* Takes each group of programs through the steps that job.h lists. */
#include <stdlib.h>
#include <sys/param.h>

#include "mapper/steps/job.h"
#include "util/alloc.h"
#include "util/limits.h"

/* Only a job of one program may lack a count, so the first group's limits are enough. */
static int count_ranks(struct map_job *job, struct error *err)
{
    struct map *map = job->map;

    map->program_count = job->request->program_count;
    map->program_sizes = xcalloc((size_t)map->program_count, sizeof(int));
    for (int i = 0; i < map->program_count; i++) {
        long long count = job->request->programs[i].rank_count;

        if (count == 0) {
            count = maps_by_lines(&job->policy) ? sequential_count(job) : distributed_count(job);
            map->why_count = why_count(job);
        }
        if (count > LIMIT_RANKS)
            return fail(err, "these hosts make more than %d ranks, the limit for a job; give -n",
                        LIMIT_RANKS);
        map->program_sizes[i] = (int)count;
        map->wanted_count += (int)count;
    }
    map->ranks = xcalloc((size_t)map->wanted_count, sizeof *map->ranks);
    return 0;
}

/* Takes back the hosts of the ranks from `first` on, which have found no CPUs or GPUs there. */
static void drop_ranks(struct map_job *job, int first)
{
    while (job->assigned > first)
        job->targets[job->map->ranks[--job->assigned].host].placed--;
}

static int map_program(struct map_job *job, struct program_ranks program, struct error *err)
{
    struct map_rank *ranks = job->map->ranks;
    int status = maps_by_lines(&job->policy) ? assign_by_lines(job, &program, err)
                 : job->wraps                ? assign_wrapping(job, &program, err)
                                             : distribute_ranks(job, &program, err);

    if (status < 0 && !job->keeps_partial)
        return -1;
    /* Each program starts again at the first object, but a ppr pattern goes on. */
    for (int i = program.first; job->policy.mapping.by != MAP_BY_PPR && i < job->assigned; i++)
        job->targets[ranks[i].host].cursor = 0;
    for (int i = program.first; i < job->assigned; i++) {
        if (place_rank(job, i, err) < 0) {
            drop_ranks(job, i);
            status = -1;
        }
    }
    program.count = job->assigned - program.first;
    number_ranks(job, &program);
    for (int i = program.first; i < job->assigned; i++) {
        ranks[i].group = job->map->group_count - 1;
        ranks[i].program = program.index;
        ranks[i].program_rank = i - program.first;
    }
    return status;
}

static int map_programs(struct map_job *job, struct error *err)
{
    const struct map_request *request = job->request;
    int end = job->group->first_program + job->group->program_count;

    for (int i = job->group->first_program; i < end; i++) {
        struct program_ranks program = {i, job->assigned, job->map->program_sizes[i],
                                        .list = program_list(request, &request->programs[i])};

        if (program.list == NULL) {
            program.earlier = program.first;
        } else if (!has_own_list(&request->programs[i])) {
            program.earlier = job->from_common;
            job->from_common += program.count;
        }
        if (has_own_mapping(&request->programs[i]) && !job->wraps)
            program.earlier = 0;
        if (map_program(job, program, err) < 0)
            return -1;
    }
    return 0;
}

/* The next group is a program with a policy of its own, or a row of programs without. */
static void begin_group(struct map_job *job, int first)
{
    const struct map_program *programs = job->request->programs;
    int end = first + 1;

    while (end < job->request->program_count && !programs[first].policy && !programs[end].policy &&
           programs[end].threads == programs[first].threads)
        end++;
    release_targets(job);
    job->group = APPEND(job->map->groups, job->map->group_count);
    *job->group = (struct map_group){first, end - first, .threads = programs[first].threads};
    job->policy = program_policy(job->request, first);
    job->first_rank = job->assigned;
    job->first_line = has_own_mapping(&programs[first]) ? job->assigned : 0;
    job->continues =
        first > 0 && !has_own_mapping(&programs[first]) && !has_own_mapping(&programs[first - 1]);
    default_mapping(job);
}

static void record_policy(const struct map_job *job)
{
    struct map_policy shown = job->policy;

    shown.mapping.lines = (struct host_list){0};
    shown.mapping.cpus = (struct strv){0};
    policy_copy(&job->group->policy, &shown);
}

static int group_size(const struct map_job *job)
{
    int size = 0;

    for (int i = 0; i < job->group->program_count; i++)
        size += job->map->program_sizes[job->group->first_program + i];
    return size;
}

static int assign_all_gpus(struct map_job *job, struct error *err)
{
    for (int i = job->first_rank; i < job->assigned; i++) {
        struct map_rank *rank = &job->map->ranks[i];

        if (assign_gpus(job, rank, err) < 0) {
            drop_ranks(job, i);
            return -1;
        }
        job->targets[rank->host].finished++;
    }
    for (int i = job->first_rank; i < job->assigned; i++)
        rebind_if_shares_are_small(job, &job->map->ranks[i]);
    return 0;
}

/* Drops the bindings that have failed on a host, and notes what later groups must leave alone. */
static void finish_group(struct map_job *job)
{
    bool is_last = job->group->first_program + job->group->program_count == job->map->program_count;

    for (int i = job->first_rank; i < job->assigned; i++) {
        struct map_rank *rank = &job->map->ranks[i];
        struct target *target = &job->targets[rank->host];

        if (target->unbound != UNBOUND_NOT) {
            rank->unbound = target->unbound;
            rank->binding = rank->claim = NULL;
        }
        map_host_of(job, target)->oversubscribed |= target->placed > target->room;
        target->threads = MIN(target->threads + MAX(1, job->group->threads), LIMIT_CPUS);
        if (is_last || rank->claim == NULL)
            continue;
        if (target->claims == NULL)
            target->claims = xcalloc((size_t)target->host->topology->thread_count, sizeof(int));
        map_charge(rank, target->claims, +1);
    }
    for (int i = 0; i < job->usable_count; i++) {
        const struct ints *taken = job->usable[i]->taken_cpus;
        struct map_host *host = map_host_of(job, job->usable[i]);

        if (taken && host->taken_cpus == NULL)
            host->taken_cpus = ranges_format(taken->items, taken->count);
    }
}

static int map_group(struct map_job *job, struct error *err)
{
    bool wants_gpus = policy_wants_gpus(&job->policy);
    int status = select_targets(job, err);

    if (status == 0 && job->group->first_program == 0)
        status = count_ranks(job, err);
    default_binding(job, job->map->wanted_count);
    record_policy(job);
    if (status < 0 ||
        (wants_gpus && !job->keeps_partial && check_gpu_count(job, group_size(job), err) < 0))
        return -1;
    avoid_other_ranks(job);
    status = map_programs(job, err);
    if (status < 0 && !job->keeps_partial)
        return -1;
    if (wants_gpus && assign_all_gpus(job, err) < 0)
        status = -1;
    if (job->policy.binding.to == BIND_TO_SETS && bind_to_sets(job, err) < 0)
        status = -1;
    finish_group(job);
    return status;
}

int map_groups(struct map_job *job, struct error *err)
{
    int status = 0;

    for (int first = 0; status == 0 && first < job->request->program_count;
         first += job->group->program_count) {
        begin_group(job, first);
        status = map_group(job, err);
    }
    return status;
}
