#include "hnp/launch/pool.h"

#include <stdlib.h>
#include <string.h>

/* A host as one job would find it. */
struct candidate {
    struct share share;
    bool claimed;
    int own_use, all_use; /* ranks of this run, and of all runs */
};

/* MPI_Finalize is collective, so no rank of the job that waits for a spawn can get past it. */
static void count_parents(const struct job *job, struct candidate *candidates)
{
    const struct job *parent = job->spawned ? run_find_job(job->run, job->spawn.from.job) : NULL;

    for (int rank = 0; parent && rank < parent->map->rank_count; rank++) {
        struct candidate *candidate = &candidates[job_host_of(parent, rank)->index];

        if (parent->ranks[rank].state < RANK_FINALIZED)
            candidate->all_use = ++candidate->own_use;
    }
}

static struct candidate *list_candidates(const struct job *job, enum outlook outlook)
{
    const struct registry *registry = job->request->list->registry;
    const struct ledger *ledger = &job->run->ledger;
    const struct claims *claims = &job->spec.claims;
    struct candidate *candidates = xcalloc((size_t)registry->count, sizeof *candidates);

    for (int i = 0; i < registry->count; i++) {
        const struct run_host *line = ledger_get(ledger, registry->hosts[i]);

        candidates[i].share = line->share;
        if (outlook == OUTLOOK_NOW) {
            candidates[i].own_use = line->in_use;
            candidates[i].all_use = registry->hosts[i]->in_use;
        }
    }
    if (outlook != OUTLOOK_NOW)
        count_parents(job, candidates);
    for (int i = 0; i < claims->count; i++) {
        struct candidate *candidate = &candidates[claims_host(claims, i)->index];

        candidate->share = ledger_with_claim(ledger, candidate->share, claims, i, job->spawned);
        candidate->claimed = true;
    }
    return candidates;
}

static bool is_usable(const struct job *job, const struct host *host,
                      const struct candidate *candidate, enum outlook outlook)
{
    const struct keeper_ref *keeper = keepers_find(&job->request->keepers, host);
    bool kept_going = job->request->spec->keep_going && candidate->claimed && !job->spawned;

    if (!host->topology || host->leaving || (outlook == OUTLOOK_NOW && keeper && keeper->ending))
        return false;
    if (!candidate->share.listed && !(job->run->ledger.whole_cluster && host->member))
        return false;
    return host->state == HOST_UP || kept_going || (outlook == OUTLOOK_REPAIRED && host->member);
}

/* A run is held to its own host lists and to the standing cluster's: whichever leaves less room. */
static void count_slots(const struct host *host, const struct candidate *candidate,
                        struct pool_host *item)
{
    const struct share *share = &candidate->share;
    struct host_slots limit = host->slots;

    item->slots = share->slots;
    item->slots_in_use = candidate->own_use;
    if (!host->member)
        return;
    limit.added += share->added;
    if (share->listed && !share->slots.elastic &&
        host_slots_count(&share->slots, host->topology) - candidate->own_use <=
            host_slots_count(&limit, host->topology) - candidate->all_use)
        return;
    item->slots = limit;
    item->slots_in_use = candidate->all_use;
}

/* A list that the run only inherited holds where ranks would get it: see
 * keeper/run/gpu_variables.h. */
static void find_devices(struct devices *devices, const struct host *host,
                         const struct run_spec *spec)
{
    const struct devices *described = host->topology->described_devices;

    devices_copy(devices, described ? described : &host->devices);
    const char *inherited = env_get(&spec->inherited, gpu_vendor_variables(devices->vendor)[0]);
    bool is_heads_own = env_get(&spec->inherited, "SLURM_JOB_GPUS") ||
                        env_get(&spec->inherited, "SLURM_STEP_GPUS") ||
                        (inherited && strchr(inherited, '-'));

    if (!devices->is_narrowed && (host_is_local(host) || !is_heads_own))
        devices_narrow(devices, &spec->inherited);
    devices_narrow(devices, &spec->run_env);
}

void pool_init(struct pool *pool, const struct job *job, enum outlook outlook)
{
    const struct registry *registry = job->request->list->registry;
    struct candidate *candidates = list_candidates(job, outlook);

    *pool = (struct pool){
        .items = xcalloc((size_t)registry->count, sizeof *pool->items),
        .hosts = xcalloc((size_t)registry->count, sizeof(struct host *)),
        .devices = policy_wants_gpus(&job->spec.request.policy)
                       ? xcalloc((size_t)registry->count, sizeof *pool->devices)
                       : NULL,
    };
    for (int i = 0; i < registry->count; i++) {
        struct host *host = registry->hosts[i];

        if (!is_usable(job, host, &candidates[i], outlook))
            continue;
        pool->hosts[pool->count] = host;
        if (pool->devices)
            find_devices(&pool->devices[pool->count], host, job->request->spec);
        pool->items[pool->count] = (struct pool_host){
            .name = host->name,
            .aliases = &host->aliases,
            .topology = host->topology,
            .load = outlook == OUTLOOK_NOW && host->in_use ? host->load : NULL,
            .devices = pool->devices ? &pool->devices[pool->count] : NULL,
            .gpu_load = outlook == OUTLOOK_NOW ? host->gpu_load : NULL,
            .taken_cpus = job->request->spec->dry_run ? NULL : &host->taken_cpus,
            .machine = host->machine,
            .is_launcher = job->spec.request.policy.no_local.value && host_is_here(host),
            .daemon = host->index + 1,
            .daemon_is_new = !host->was_mapped && !host->member,
        };
        count_slots(host, &candidates[i], &pool->items[pool->count++]);
    }
    free(candidates);
}

void pool_clear(struct pool *pool)
{
    for (int i = 0; pool->devices && i < pool->count; i++)
        devices_clear(&pool->devices[i]);
    free(pool->devices);
    free(pool->items);
    free(pool->hosts);
}
