/* Which hosts of the pool a job may use, and how many of its ranks each has room for. */
#include <sys/param.h>

#include "mapper/steps/job.h"
#include "util/alloc.h"
#include "util/limits.h"

/* What the request says of a pool host, under all its names together. */
struct host_request {
    bool named;
    int preferred;
    int stated; /* the part of that which was given as a number */
    int cap;    /* LIMIT_RANKS where it states no limit */
    int max;
};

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

static struct cpu_layout *layout_for(struct map_job *job, const struct topology *topology)
{
    char key[32];

    snprintf(key, sizeof key, "%p", (const void *)topology);
    struct cpu_layout *layout = table_get(&job->layouts, key);
    if (layout == NULL) {
        layout = layout_new(topology, job->unit, job->map);
        table_put(&job->layouts, key, layout);
    }
    return layout;
}

static void select_target(struct map_job *job, struct target *target)
{
    if (target->layout || (job->policy->no_local.value && target->host->is_launcher))
        return;
    target->layout = layout_for(job, target->host->topology);
    *APPEND(job->usable, job->usable_count) = target;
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

static int select_named(struct map_job *job, const struct merged_hosts *merged,
                        struct host_request *asked, struct error *err)
{
    for (int i = 0; i < merged->count; i++) {
        const struct named_host *named = merged->hosts[i];
        struct target *target = table_get(&job->by_name, named->name);

        if (!has_slots(&named->slots))
            continue;
        if (target == NULL)
            return fail(err, "%s is not among the hosts available; add it first, or leave it out",
                        named->name);
        add_request(&asked[target - job->targets], &named->slots, target->host->topology);
        select_target(job, target);
    }
    return 0;
}

bool may_oversubscribe(const struct map_job *job, const struct target *target)
{
    const struct map_setting *oversubscribe = &job->policy->oversubscribe;

    return is_stated(&oversubscribe->origin) ? oversubscribe->value : target->host->slots.elastic;
}

static void set_limits(struct map_job *job, struct target *target, struct host_request asked)
{
    const struct pool_host *host = target->host;
    struct map_host *out = &job->map->hosts[target - job->targets];
    int slots = out->slots, in_use = host->slots_in_use;
    int usable = slots, max = host->slots.max > 0 ? host->slots.max : LIMIT_RANKS;

    if (host->slots.wraps)
        usable = MIN(max, MAX(slots, usable_cpus(host->topology, host->slots.hwthreads)));
    if (!asked.named) {
        int per_host = job->policy->per_host.value;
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
    if (policy_wants_gpus(job->policy))
        limit_to_gpus(job, target,
                      host->slots.stated || host->slots.bare_limit || host->slots.max ||
                          asked.stated);
    out->selected = true;
    out->slots = MIN(slots, slots_sum(asked.cap, in_use));
    job->map->total_slots = slots_sum(job->map->total_slots, out->slots);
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
    const struct mapping *mapping = &job->request->policy.mapping;
    const struct ranking *ranking = &job->policy->ranking;
    const struct binding *binding = &job->policy->binding;
    const struct cpu_layout *layout = target->layout;
    enum map_by by = job->policy->mapping.by;

    if (((mapping->by == MAP_BY_OBJECT || mapping->by == MAP_BY_PPR) &&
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
    target->level =
        by == MAP_BY_OBJECT || by == MAP_BY_PPR ? job->policy->mapping.level : LEVEL_NODE;
    /* core:PE=n, where a core holds fewer, takes n in a row from the whole host. */
    if (object_count(target, target->level) == 0 ||
        (by == MAP_BY_OBJECT && target->level == LEVEL_CORE &&
         job->width > layout->cpus[LEVEL_CORE][0].count))
        target->level = LEVEL_NODE;
    return 0;
}

int select_targets(struct map_job *job, struct error *err)
{
    CLEANUP_FREE struct host_request *asked = xcalloc((size_t)job->map->host_count, sizeof *asked);
    struct merged_hosts merged = {0};
    int status = merge_request(&merged, job->request, err);

    index_names(job);
    if (status == 0)
        status = select_named(job, &merged, asked, err);
    for (int i = 0; merged.count == 0 && i < job->map->host_count; i++)
        select_target(job, &job->targets[i]);
    for (int i = 0; status == 0 && i < job->usable_count; i++) {
        set_limits(job, job->usable[i], asked[job->usable[i] - job->targets]);
        status = choose_level(job, job->usable[i], err);
    }
    merged_clear(&merged);
    if (status < 0 || job->usable_count > 0)
        return status;
    if (job->policy->no_local.value)
        return fail(err, "no host is left, as %s rules out this one; name others with --host",
                    job->policy->no_local.origin.text);
    return fail(err, "there is no host to run on");
}

void target_add_rank(struct map_job *job, struct target *target, struct map_rank *rank)
{
    if (target->first_use == 0)
        target->first_use = ++job->used_count;
    target->placed++;
    target->pending++;
    rank->host = (int)(target - job->targets);
}
