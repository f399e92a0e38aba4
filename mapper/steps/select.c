/* Which hosts of the pool a job may use, and how many of its ranks each has room for. */
#include <stdlib.h>
#include <sys/param.h>

#include "mapper/steps/job.h"
#include "util/alloc.h"
#include "util/limits.h"

static void index_names(struct map_job *job)
{
    for (int i = 0; i < job->map->host_count; i++) {
        const struct strv *aliases = job->targets[i].host->aliases;

        for (int j = 0; aliases && j < aliases->count; j++)
            table_put(&job->by_name, aliases->items[j], &job->targets[i]);
    }
    for (int i = 0; i < job->map->host_count; i++)
        table_put(&job->by_name, job->targets[i].host->name, &job->targets[i]);
}

struct target *usable_target(const struct map_job *job, const char *name)
{
    struct target *target = table_get(&job->by_name, name);

    return target && target->layout ? target : NULL;
}

struct cpu_layout *layout_for(struct map_job *job, const struct topology *topology, enum level unit)
{
    char key[32];

    if (job->last_layout && job->last_layout->topology == topology &&
        job->last_layout->unit == unit)
        return job->last_layout;
    snprintf(key, sizeof key, "%p %d", (const void *)topology, unit);
    struct cpu_layout *layout = table_get(&job->layouts, key);
    if (layout == NULL) {
        layout = layout_new(topology, unit, job->map);
        table_put(&job->layouts, key, layout);
    }
    return job->last_layout = layout;
}

static void add_request(struct host_request *asked, const struct host_slots *slots,
                        const struct topology *topology)
{
    bool unlimited = slots->wraps || (slots->bare > 0 && slots->bare_limit == 0);

    asked->named = true;
    asked->preferred = slots_sum(asked->preferred, host_slots_explicit(slots, topology));
    asked->stated = slots_sum(asked->stated, slots->stated);
    asked->cap = slots_sum(asked->cap, unlimited ? LIMIT_RANKS : host_slots_count(slots, topology));
    asked->max = slots_sum(asked->max, slots->max > 0 ? slots->max : LIMIT_RANKS);
}

static int add_named(struct map_job *job, const struct named_host *named, struct error *err)
{
    struct target *target = table_get(&job->by_name, named->name);

    if (!has_slots(&named->slots))
        return 0;
    if (target == NULL)
        return fail(err, "%s is not among the hosts available; add it first, or leave it out",
                    named->name);
    if (!target->asked.named)
        *APPEND(job->named, job->named_count) = target;
    add_request(&target->asked, &named->slots, target->host->topology);
    return 0;
}

int name_targets(struct map_job *job, struct error *err)
{
    CLEANUP(merged_clear) struct merged_hosts merged = {0};
    int status = merge_request(&merged, job->request, err);

    index_names(job);
    for (int i = 0; i < job->request->program_count; i++)
        job->has_own_lists |= has_own_list(&job->request->programs[i]);
    for (int i = 0; status == 0 && i < merged.count; i++)
        status = add_named(job, merged.hosts[i], err);
    for (int i = 0; merged.count == 0 && i < job->map->host_count; i++)
        *APPEND(job->named, job->named_count) = &job->targets[i];
    return status;
}

bool may_oversubscribe(const struct map_job *job, const struct target *target)
{
    const struct map_setting *oversubscribe = &job->policy.oversubscribe;

    return is_stated(&oversubscribe->origin) ? oversubscribe->value : target->host->slots.elastic;
}

/* Under --threads-per-rank, a host whose slots are not stated takes as many ranks as fit. */
static void limit_to_threads(const struct map_job *job, struct target *target, bool is_open)
{
    int fitting = target_thread_capacity(job, target);

    if (job->policy.per_host.value == 0)
        target->by_default = MIN(is_open ? target->room : target->by_default, fitting);
    target->room = MIN(target->room, target->placed + fitting);
    target->preferred = MIN(target->preferred, target->room);
    if (!may_oversubscribe(job, target))
        target->most = target->room;
}

static void set_limits(struct map_job *job, struct target *target)
{
    const struct pool_host *host = target->host;
    struct host_request asked = target->asked;
    struct map_host *out = map_host_of(job, target);
    bool has_stated_slots =
        host->slots.stated || host->slots.bare_limit || host->slots.max || asked.stated;
    int slots = host_slots_count(&host->slots, host->topology), in_use = host->slots_in_use;
    int usable = slots, max = host->slots.max > 0 ? host->slots.max : LIMIT_RANKS;

    if (host->slots.wraps)
        usable = MIN(max, MAX(slots, usable_cpus(host->topology, host->slots.hwthreads)));
    if (!asked.named) {
        int per_host = job->policy.per_host.value;
        int preferred = host_slots_explicit(&host->slots, host->topology) - in_use;

        asked = (struct host_request){.preferred = per_host > 0 ? per_host : preferred,
                                      .cap = LIMIT_RANKS,
                                      .max = LIMIT_RANKS};
        target->by_default = per_host > 0 ? per_host : slots;
    } else {
        target->by_default = MIN(asked.preferred, MAX(usable, asked.stated));
    }
    target->room = MAX(0, MIN(usable - in_use, MIN(asked.cap, asked.max)));
    target->preferred = MAX(0, MIN(asked.preferred, target->room));
    target->over_slots = MAX(0, in_use - usable);
    target->most = target->room;
    if (may_oversubscribe(job, target))
        target->most = MAX(target->room, MIN(max - in_use, asked.max));
    if (policy_wants_gpus(&job->policy))
        limit_to_gpus(job, target, has_stated_slots);
    if (counts_threads(job))
        limit_to_threads(job, target,
                         (!has_stated_slots || job->wraps) && !policy_wants_gpus(&job->policy));
    out->selected = true;
    out->slots = MIN(slots, slots_sum(asked.cap, in_use));
    out->cpu_unit = MIN(out->cpu_unit, job->unit);
}

static int check_level(const struct target *target, enum level level, const char *origin,
                       struct error *err)
{
    if (object_count(target, level) > 0)
        return 0;
    return fail(err, "%s has no %s, which %s asks for; choose another object, such as core",
                target->host->name, level_name(level), origin);
}

/* Sets the level of the objects that ranks are mapped to, if the host has what the policy names. */
static int choose_level(const struct map_job *job, struct target *target, struct error *err)
{
    const struct mapping *mapping = &job->policy.mapping;
    const struct ranking *ranking = &job->policy.ranking;
    const struct binding *binding = &job->policy.binding;
    const struct cpu_layout *layout = target->layout;
    enum map_by by = mapping->by;
    bool has_objects = by == MAP_BY_OBJECT || by == MAP_BY_PPR;

    if ((has_objects && job->group->why_mapping == NULL &&
         check_level(target, mapping->level, mapping->origin.text, err) < 0) ||
        (ranking->has_level &&
         check_level(target, ranking->level, ranking->origin.text, err) < 0) ||
        (binding->to == BIND_TO_OBJECT && !binding->if_supported &&
         check_level(target, binding->level, binding->origin.text, err) < 0))
        return -1;
    for (int i = 0; i < mapping->pe_list.count; i++)
        if (mapping->pe_list.items[i] >= layout->cpu_count)
            return fail(err, "%s names CPU %d, but those of %s are 0 to %d", mapping->origin.text,
                        mapping->pe_list.items[i], target->host->name, layout->cpu_count - 1);
    target->level = has_objects ? mapping->level : LEVEL_NODE;
    /* core:PE=n, where a core holds fewer, takes n in a row from the whole host. */
    if (object_count(target, target->level) == 0 ||
        (by == MAP_BY_OBJECT && target->level == LEVEL_CORE && job->group->is_chosen &&
         job->width > layout->cpus[LEVEL_CORE][0].count))
        target->level = LEVEL_NODE;
    return 0;
}

/* Marks the hosts that the group's programs list. Returns NULL if they may use all of the job's. */
static bool *mark_listed(const struct map_job *job)
{
    const struct map_program *program = &job->request->programs[job->group->first_program];
    const struct host_list *previous = NULL;

    if (job->group->program_count == job->request->program_count || !job->has_own_lists)
        return NULL;
    bool *listed = xcalloc((size_t)job->map->host_count, sizeof(bool));

    for (int left = job->group->program_count; left > 0; left--, program++) {
        const struct host_list *list = program_list(job->request, program);

        if (list == NULL) {
            free(listed);
            return NULL;
        }
        for (int i = 0; list != previous && i < list->count; i++) {
            const struct target *target = table_get(&job->by_name, list->entries[i].name);

            if (target)
                listed[target - job->targets] = true;
        }
        previous = list;
    }
    return listed;
}

static void select_target(struct map_job *job, struct target *target)
{
    int each = MAX(1, job->policy.mapping.per_object);

    target->layout = layout_for(job, target->host->topology, job->unit);
    target->earlier = target->placed;
    if (!job->continues)
        target->pattern_start = target->placed;
    target->cursor = MAX(0, target->placed - target->pattern_start - 1) / each;
    target->level = LEVEL_NODE;
    *APPEND(job->usable, job->usable_count) = target;
}

int select_targets(struct map_job *job, struct error *err)
{
    CLEANUP_FREE bool *listed = mark_listed(job);
    int status = 0;

    for (int i = 0; i < job->named_count; i++) {
        struct target *target = job->named[i];

        if ((listed == NULL || listed[target - job->targets]) &&
            !(job->policy.no_local.value && target->host->is_launcher))
            select_target(job, target);
    }
    for (int i = 0; i < job->usable_count; i++) {
        if (status == 0)
            status = choose_level(job, job->usable[i], err);
        set_limits(job, job->usable[i]);
    }
    if (status < 0 || job->usable_count > 0)
        return status;
    if (job->policy.no_local.value)
        return fail(err, "no host is left, as %s rules out this one; name others with --host",
                    job->policy.no_local.origin.text);
    return fail(err, "there is no host to run on");
}

void release_targets(struct map_job *job)
{
    for (int i = 0; i < job->usable_count; i++) {
        struct target *target = job->usable[i];

        if (!target->borrows_load)
            free(target->load);
        target->load = NULL;
        target->borrows_load = target->has_small_share = false;
        target->layout = NULL;
        target->taken_cpus = NULL;
        target->finished = target->floor = 0;
        target->unbound = UNBOUND_NOT;
    }
    job->usable_count = 0;
    free(job->turns.nodes);
    sequence_free(job->common_sequence);
    job->turns.nodes = NULL;
    job->common_sequence = NULL;
}

void assign_next_rank(struct map_job *job, struct target *target)
{
    if (target->first_use == 0)
        target->first_use = ++job->used_count;
    target->placed++;
    target->pending++;
    job->map->ranks[job->assigned++].host = (int)(target - job->targets);
}
