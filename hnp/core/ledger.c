#include "hnp/core/ledger.h"

#include <stdlib.h>

#include "hnp/core/job.h"
#include "hnp/core/post.h"
#include "hnp/core/roster.h"
#include "util/alloc.h"

/* A node as one job would find it. */
struct prospect {
    struct share share;
    bool claimed;
    int own_use, all_use; /* ranks of this run, and of all runs */
};

static void share_add(struct share *share, const struct job *job, const struct claim *claim)
{
    const struct node *node = claim_node(claim);

    if (job->spawned && node->member && node->topology)
        share->added += claim->slots.bare ? claim->slots.bare + claim->slots.stated
                                          : host_slots_count(&claim->slots, node->topology);
    if (job->run->whole_cluster && node->member)
        return;
    if (share->listed)
        host_slots_merge(&share->slots, &claim->slots);
    else
        share->slots = claim->slots;
    share->listed = true;
}

void ledger_grant_claims(struct job *job)
{
    for (int i = 0; i < job->claims.count; i++) {
        struct node *node = claim_node(&job->claims.items[i]);
        struct share *share = &run_seat(job->run, node)->share;

        node->claims -= share->listed;
        share_add(share, job, &job->claims.items[i]);
        node->claims += share->listed;
    }
    job->run->head->ledger_version += job->claims.count > 0;
    claims_clear(&job->claims);
}

/* MPI_Finalize is collective, so no rank of the job that waits for a spawn can get past it. */
static void count_parents(const struct job *job, struct prospect *prospects)
{
    const struct job *parent = job->spawned ? job_find(job->run, job->spawn.from.job) : NULL;

    for (int rank = 0; parent && rank < parent->map->rank_count; rank++) {
        struct prospect *prospect = &prospects[job_node(parent, rank)->index];

        if (parent->ranks[rank].state < RANK_FINALIZED)
            prospect->all_use = ++prospect->own_use;
    }
}

static struct prospect *survey(struct job *job, enum outlook outlook)
{
    struct head *head = job->run->head;
    struct prospect *prospects = xcalloc((size_t)head->node_count, sizeof *prospects);

    for (int i = 0; i < head->node_count; i++) {
        const struct seat *seat = run_seat(job->run, head->nodes[i]);

        prospects[i].share = seat->share;
        if (outlook == OUTLOOK_NOW) {
            prospects[i].own_use = seat->in_use;
            prospects[i].all_use = head->nodes[i]->in_use;
        }
    }
    if (outlook != OUTLOOK_NOW)
        count_parents(job, prospects);
    for (int i = 0; i < job->claims.count; i++) {
        struct prospect *prospect = &prospects[claim_node(&job->claims.items[i])->index];

        share_add(&prospect->share, job, &job->claims.items[i]);
        prospect->claimed = true;
    }
    return prospects;
}

static bool is_usable(const struct job *job, const struct node *node,
                      const struct prospect *prospect, enum outlook outlook)
{
    const struct run *run = job->run;
    const struct post *post = post_find(run, node);
    bool kept_going = run->options->run.keep_going && prospect->claimed && !job->spawned;

    if (node->topology == NULL || node->leaving || (outlook == OUTLOOK_NOW && post && post->ending))
        return false;
    if (!prospect->share.listed && !(run->whole_cluster && node->member))
        return false;
    return node->state == NODE_UP || kept_going || (outlook == OUTLOOK_REPAIRED && node->member);
}

/* A run is held to its own host lists and to the standing cluster's: whichever leaves less room. */
static void count_slots(const struct node *node, const struct prospect *prospect,
                        struct pool_host *host)
{
    const struct share *share = &prospect->share;
    struct host_slots limit = node->slots;

    host->slots = share->slots;
    host->slots_in_use = prospect->own_use;
    if (!node->member)
        return;
    limit.added += share->added;
    if (share->listed && !share->slots.elastic &&
        host_slots_count(&share->slots, node->topology) - prospect->own_use <=
            host_slots_count(&limit, node->topology) - prospect->all_use)
        return;
    host->slots = limit;
    host->slots_in_use = prospect->all_use;
}

void ledger_pool(struct job *job, enum outlook outlook, struct pool *pool)
{
    struct head *head = job->run->head;
    struct prospect *prospects = survey(job, outlook);

    *pool = (struct pool){
        .hosts = xcalloc((size_t)head->node_count, sizeof *pool->hosts),
        .nodes = xcalloc((size_t)head->node_count, sizeof(struct node *)),
    };
    for (int i = 0; i < head->node_count; i++) {
        struct node *node = head->nodes[i];

        if (!is_usable(job, node, &prospects[i], outlook))
            continue;
        pool->nodes[pool->count] = node;
        pool->hosts[pool->count] = (struct pool_host){
            .name = node->name,
            .aliases = &node->aliases,
            .topology = node->topology,
            .load = outlook == OUTLOOK_NOW && node->in_use ? node->load : NULL,
            .is_launcher = job->request.policy.no_local.value && node_is_here(node),
            .daemon = node->index + 1,
            .daemon_is_new = !node->was_mapped && !node->member,
        };
        count_slots(node, &prospects[i], &pool->hosts[pool->count++]);
    }
    free(prospects);
}

void pool_free(struct pool *pool)
{
    free(pool->hosts);
    free(pool->nodes);
}

static int take_node_rank(struct seat *seat)
{
    while (seat->lowest_free < seat->node_rank_count && seat->node_ranks[seat->lowest_free])
        seat->lowest_free++;
    if (seat->lowest_free == seat->node_rank_count)
        (void)APPEND(seat->node_ranks, seat->node_rank_count);
    seat->node_ranks[seat->lowest_free] = true;
    return seat->lowest_free;
}

void ledger_charge(struct job *job)
{
    for (int i = 0; i < job->map->host_count; i++)
        job->hosts[i].node->was_mapped = true;
    for (int rank = 0; rank < job->map->rank_count; rank++) {
        struct node *node = job_node(job, rank);
        struct seat *seat = run_seat(job->run, node);

        node->in_use++;
        seat->in_use++;
        job->ranks[rank].node_rank = take_node_rank(seat);
        map_charge(&job->map->ranks[rank], node->load, +1);
    }
}

void ledger_release(struct job *job, int rank)
{
    struct node *node = job_node(job, rank);
    struct seat *seat = run_seat(job->run, node);
    int node_rank = job->ranks[rank].node_rank;

    node->in_use--;
    seat->in_use--;
    seat->node_ranks[node_rank] = false;
    if (node_rank < seat->lowest_free)
        seat->lowest_free = node_rank;
    map_charge(&job->map->ranks[rank], node->load, -1);
    job->run->head->ledger_version++;
}
