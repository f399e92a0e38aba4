/* Which hosts of the pool a job may use, and how many of its ranks each has room for. */
#include <stdlib.h>
#include <sys/param.h>

#include "mapper/steps/job.h"
#include "util/alloc.h"
#include "util/limits.h"

/* What the request says of a pool host, under all its names together. */
struct wish {
    bool named;
    int firm;
    int stated; /* the part of that which was given as a number */
    int cap;    /* LIMIT_RANKS where it states no limit */
    int max;
};

static void index_names(struct job *job)
{
    for (int i = 0; i < job->map->host_count; i++) {
        const struct strv *aliases = job->sites[i].host->aliases;

        for (int j = 0; aliases && j < aliases->count; j++)
            table_put(&job->by_name, aliases->items[j], &job->sites[i]);
    }
    for (int i = 0; i < job->map->host_count; i++)
        table_put(&job->by_name, job->sites[i].host->name, &job->sites[i]);
}

struct site *usable_site(const struct job *job, const char *name)
{
    struct site *site = table_get(&job->by_name, name);

    return site && site->shape ? site : NULL;
}

static struct shape *shape_for(struct job *job, const struct topology *topology)
{
    char key[32];

    snprintf(key, sizeof key, "%p", (const void *)topology);
    struct shape *shape = table_get(&job->shapes, key);
    if (shape == NULL) {
        shape = shape_new(topology, job->unit, job->map);
        table_put(&job->shapes, key, shape);
    }
    return shape;
}

static void admit(struct job *job, struct site *site)
{
    if (site->shape || (job->policy->no_local.value && site->host->is_launcher))
        return;
    site->shape = shape_for(job, site->host->topology);
    *APPEND(job->usable, job->usable_count) = site;
}

static void add_wish(struct wish *wish, const struct host_slots *slots,
                     const struct topology *topology)
{
    bool unlimited = slots->wraps || (slots->bare > 0 && slots->bare_limit == 0);

    wish->named = true;
    wish->firm = slots_sum(wish->firm, host_slots_firm(slots, topology));
    wish->stated = slots_sum(wish->stated, slots->stated);
    wish->cap = slots_sum(wish->cap, unlimited ? LIMIT_RANKS : host_slots_count(slots, topology));
    wish->max = slots_sum(wish->max, slots->max > 0 ? slots->max : LIMIT_RANKS);
}

static int admit_named(struct job *job, const struct census *census, struct wish *wishes,
                       struct error *err)
{
    for (int i = 0; i < census->count; i++) {
        const struct named_host *named = census->hosts[i];
        struct site *site = table_get(&job->by_name, named->name);

        if (!has_slots(&named->slots))
            continue;
        if (site == NULL)
            return fail(err, "%s is not among the hosts available; add it first, or leave it out",
                        named->name);
        add_wish(&wishes[site - job->sites], &named->slots, site->host->topology);
        admit(job, site);
    }
    return 0;
}

bool may_oversubscribe(const struct job *job, const struct site *site)
{
    const struct setting *oversubscribe = &job->policy->oversubscribe;

    return is_stated(&oversubscribe->origin) ? oversubscribe->value : site->host->slots.elastic;
}

static void measure(struct job *job, struct site *site, struct wish wish)
{
    const struct pool_host *host = site->host;
    struct map_host *out = &job->map->hosts[site - job->sites];
    int slots = out->slots, in_use = host->slots_in_use;
    int roomy = slots, max = host->slots.max > 0 ? host->slots.max : LIMIT_RANKS;

    if (host->slots.wraps)
        roomy = MIN(max, MAX(slots, usable_cpus(host->topology, host->slots.hwthreads)));
    if (!wish.named) {
        int per_host = job->policy->per_host.value;
        int firm = host_slots_firm(&host->slots, host->topology) - in_use;

        wish = (struct wish){
            .firm = per_host > 0 ? per_host : firm, .cap = LIMIT_RANKS, .max = LIMIT_RANKS};
        site->by_default = per_host > 0 ? per_host : slots;
    } else {
        site->by_default = MIN(wish.firm, MAX(roomy, wish.stated));
    }
    site->room = MAX(0, MIN(roomy - in_use, MIN(wish.cap, wish.max)));
    site->firm = MAX(0, MIN(wish.firm, site->room));
    site->overdrawn = MAX(0, in_use - roomy);
    site->most = site->room;
    if (may_oversubscribe(job, site))
        site->most = MAX(site->room, MIN(max - in_use, wish.max));
    out->selected = true;
    out->slots = MIN(slots, slots_sum(wish.cap, in_use));
    job->map->total_slots = slots_sum(job->map->total_slots, out->slots);
}

static int check_level(const struct site *site, enum level level, const char *origin,
                       struct error *err)
{
    if (site->host->topology->object_count[level] > 0)
        return 0;
    return fail(err, "%s has no %s, which %s asks for; choose another object, such as core",
                site->host->name, level_name(level), origin);
}

/* Sets the level of the objects that ranks are dealt to, if the host has what the policy names. */
static int choose_level(const struct job *job, struct site *site, struct error *err)
{
    const struct mapping *mapping = &job->request->policy.mapping;
    const struct ranking *ranking = &job->policy->ranking;
    const struct binding *binding = &job->policy->binding;
    const struct shape *shape = site->shape;
    enum map_by by = job->policy->mapping.by;

    if (((mapping->by == MAP_BY_OBJECT || mapping->by == MAP_BY_PPR) &&
         check_level(site, mapping->level, mapping->origin.text, err) < 0) ||
        (ranking->has_level && check_level(site, ranking->level, ranking->origin.text, err) < 0) ||
        (binding->to == BIND_TO_OBJECT && !binding->if_supported &&
         check_level(site, binding->level, binding->origin.text, err) < 0))
        return -1;
    for (int i = 0; i < mapping->pe_list.count; i++)
        if (mapping->pe_list.items[i] >= shape->cpu_count)
            return fail(err, "%s names CPU %d, but those of %s are 0 to %d", mapping->origin.text,
                        mapping->pe_list.items[i], site->host->name, shape->cpu_count - 1);
    site->level = by == MAP_BY_OBJECT || by == MAP_BY_PPR ? job->policy->mapping.level : LEVEL_NODE;
    /* core:PE=n, where a core holds fewer, takes n in a row from the whole host. */
    if (shape->topology->object_count[site->level] == 0 ||
        (by == MAP_BY_OBJECT && site->level == LEVEL_CORE &&
         job->width > shape->cpus[LEVEL_CORE][0].count))
        site->level = LEVEL_NODE;
    return 0;
}

int select_sites(struct job *job, struct error *err)
{
    struct wish *wishes = xcalloc((size_t)job->map->host_count, sizeof *wishes);
    struct census census = {0};
    int status = census_of_request(&census, job->request, err);

    index_names(job);
    if (status == 0)
        status = admit_named(job, &census, wishes, err);
    for (int i = 0; census.count == 0 && i < job->map->host_count; i++)
        admit(job, &job->sites[i]);
    for (int i = 0; status == 0 && i < job->usable_count; i++) {
        measure(job, job->usable[i], wishes[job->usable[i] - job->sites]);
        status = choose_level(job, job->usable[i], err);
    }
    census_clear(&census);
    free(wishes);
    if (status < 0 || job->usable_count > 0)
        return status;
    if (job->policy->no_local.value)
        return fail(err, "no host is left, as %s rules out this one; name others with --host",
                    job->policy->no_local.origin.text);
    return fail(err, "there is no host to run on");
}

void site_add_rank(struct job *job, struct site *site, struct map_rank *rank)
{
    if (site->first_use == 0)
        site->first_use = ++job->used_count;
    site->placed++;
    site->pending++;
    rank->host = (int)(site - job->sites);
}
