#include "hnp/launch/pool.h"
#include "hnp/run/visible_gpus.h"
#include "util/alloc.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A host as one job would find it. */
struct candidate {
    struct share share;
    bool claimed;
    int bare_names;       /* add-host names without a count, for a host that is not new */
    int lent;             /* slots that exist only for living ranks */
    int own_use, all_use; /* ranks of this run, and of all runs */
};

/* MPI_Finalize is collective, so no rank of the job that waits for a spawn can get past it. */
static void count_parents(const struct job *job, struct candidate *candidates)
{
    const struct job *parent = job->spawned ? run_find_job(job->run, job->spawn.from.job) : NULL;

    for (int rank = 0; parent && rank < parent->map->rank_count; rank++) {
        struct candidate *candidate = &candidates[job_host_of(parent, rank)->index];

        if (parent->ranks[rank].state < RANK_FINALIZED) {
            candidate->all_use = ++candidate->own_use;
            candidate->lent += parent->ranks[rank].is_lent;
        }
    }
}

static void suppose_granted(const struct job *job, struct candidate *candidates)
{
    EACH (other, &job->run->jobs) {
        const struct claims *claims = &other->spec.claims;

        for (int i = 0; other->map && !job_is_killing(other) && i < claims->count; i++) {
            struct share *share = &candidates[claims_host(claims, i)->index].share;

            *share = ledger_with_claim(&job->run->ledger, *share, claims, i);
        }
    }
}

static void apply_claims(const struct job *job, struct candidate *candidates)
{
    const struct claims *claims = &job->spec.claims;

    for (int i = 0; i < claims->count; i++) {
        const struct claim *claim = &claims->items[i];
        const struct host *host = claims_host(claims, i);
        struct candidate *candidate = &candidates[host->index];
        bool is_new = !host->member && !share_is_listed(&candidate->share);

        if (claim->kind == CLAIM_ADDED && (!is_new || claim->slots.has_count))
            candidate->bare_names += claim->slots.bare;
        candidate->share = ledger_with_claim(&job->run->ledger, candidate->share, claims, i);
        candidate->claimed |= claim->link == LINK_NEEDED;
    }
}

static struct candidate *list_candidates(const struct job *job, enum outlook outlook)
{
    const struct registry *registry = job->request->list->registry;
    struct candidate *candidates = xcalloc((size_t)registry->count, sizeof *candidates);

    for (int i = 0; i < registry->count; i++) {
        const struct run_host *line = ledger_get(&job->run->ledger, registry->hosts[i]);

        candidates[i].share = line->share;
        if (outlook & OUTLOOK_RESTARTED) {
            candidates[i].share = line->given;
            candidates[i].all_use = registry->hosts[i]->in_use - line->in_use;
        } else if (!(outlook & OUTLOOK_IDLE)) {
            candidates[i].own_use = line->in_use;
            candidates[i].all_use = registry->hosts[i]->in_use;
            candidates[i].lent = line->lent;
        }
    }
    if (outlook & OUTLOOK_IDLE)
        count_parents(job, candidates);
    if (outlook & OUTLOOK_GRANTED)
        suppose_granted(job, candidates);
    apply_claims(job, candidates);
    return candidates;
}

/* A silent host that the job names stays in, so that the job waits if it needs that host. */
static bool is_usable(const struct job *job, const struct host *host,
                      const struct candidate *candidate, enum outlook outlook)
{
    if (!host->topology || host->leaving ||
        !ledger_has_host(&job->run->ledger, &candidate->share, host))
        return false;
    if (outlook & OUTLOOK_REPAIRED)
        return true;
    if (job->is_restart)
        return host->state == HOST_UP && !host->is_reconnecting && !host_is_silent(host);
    if (host->state != HOST_UP)
        return job->request->spec->keep_going && candidate->claimed && !job_adapts(job) &&
               !job->spawned;
    return candidate->claimed || !host_is_silent(host);
}

static int free_slots(const struct pool_host *item)
{
    return host_slots_count(&item->slots, item->topology) - item->slots_in_use;
}

/* A run is held to its own host lists and to the standing cluster's: whichever leaves less room. */
static void count_slots(const struct host *host, const struct candidate *candidate,
                        struct pool_host *item)
{
    const struct share *share = &candidate->share;
    struct pool_host cluster = *item;

    item->slots = share->slots;
    item->slots_in_use = candidate->own_use;
    cluster.slots = host->slots;
    cluster.slots_in_use = candidate->all_use;
    if (host->member && share->state == SHARE_SET &&
        host_slots_count(&share->slots, host->topology) >
            host_slots_count(&host->slots, host->topology))
        cluster.slots = share->slots;
    if (host->member && (!share_is_listed(share) || share->slots.elastic ||
                         free_slots(&cluster) < free_slots(item)))
        *item = cluster;
    item->slots.lent = candidate->lent;
}

/* Makes a slot for each bare name, however full the host is. Returns how many it has made. */
static int lend_slots(struct pool_host *item, int bare_names, enum outlook outlook)
{
    int spare = free_slots(item), count = bare_names;

    if (bare_names == 0)
        return 0;
    if (outlook & OUTLOOK_GENEROUS)
        count = MAX(count, usable_cpus(item->topology, item->slots.hwthreads) - MAX(spare, 0));
    item->slots.lent += count + MAX(-spare, 0);
    return count;
}

static bool leaves_out_launcher(const struct map_request *request)
{
    for (int i = 0; i < request->program_count; i++)
        if (request->programs[i].policy && request->programs[i].policy->no_local.value)
            return true;
    return request->policy.no_local.value;
}

void pool_init(struct pool *pool, const struct job *job, enum outlook outlook)
{
    const struct registry *registry = job->request->list->registry;
    CLEANUP_FREE struct candidate *candidates = list_candidates(job, outlook);
    bool has_no_local = leaves_out_launcher(&job->spec.request);
    bool is_unloaded = outlook & (OUTLOOK_IDLE | OUTLOOK_RESTARTED);

    *pool = (struct pool){
        .items = xcalloc((size_t)registry->count, sizeof *pool->items),
        .hosts = xcalloc((size_t)registry->count, sizeof(struct host *)),
        .lent = xcalloc((size_t)registry->count, sizeof *pool->lent),
        .devices = request_wants_gpus(&job->spec.request)
                       ? xcalloc((size_t)registry->count, sizeof *pool->devices)
                       : NULL,
    };
    for (int i = 0; i < registry->count; i++) {
        struct host *host = registry->hosts[i];

        if (!is_usable(job, host, &candidates[i], outlook))
            continue;
        pool->hosts[pool->count] = host;
        if (pool->devices)
            visible_gpus_find(&pool->devices[pool->count], host, job->request->spec);
        pool->items[pool->count] = (struct pool_host){
            .name = host->name,
            .aliases = &host->aliases,
            .topology = host->topology,
            .load = !is_unloaded && host->in_use ? host->load : NULL,
            .devices = pool->devices ? &pool->devices[pool->count] : NULL,
            .gpu_load = is_unloaded ? NULL : host->gpu_load,
            .taken_cpus = job->request->spec->dry_run ? NULL : &host->taken_cpus,
            .taken_gpus = job->request->spec->dry_run ? NULL : &host->taken_gpus,
            .machine = host->machine,
            .is_changed = ledger_get(&job->run->ledger, host)->is_changed,
            .is_launcher = has_no_local && host_is_here(host),
            .daemon = host->index + 1,
            .daemon_is_new = !host->was_mapped && !host->member,
        };
        count_slots(host, &candidates[i], &pool->items[pool->count]);
        pool->lent[pool->count] =
            lend_slots(&pool->items[pool->count], candidates[i].bare_names, outlook);
        pool->count++;
    }
}

void pool_clear(struct pool *pool)
{
    for (int i = 0; pool->devices && i < pool->count; i++)
        devices_clear(&pool->devices[i]);
    free(pool->devices);
    free(pool->lent);
    free(pool->items);
    free(pool->hosts);
}
