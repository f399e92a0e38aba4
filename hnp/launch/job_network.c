#include "hnp/launch/job_network.h"

#include <stdlib.h>

#include "hnp/network/relay.h"
#include "util/alloc.h"
#include "util/status.h"

/* A job that never needs the missing way, such as a hello world, has this long to succeed. */
static const double SECONDS_IN_DEAD_END = 5;

static bool may_stay_on_first_host(const struct job *job)
{
    const struct map_request *request = &job->spec.request;
    const struct topology *topology = claims_host(&job->spec.claims, 0)->topology;
    const struct host_slots *slots = &job->spec.claims.items[0].slots;
    long left = topology ? host_slots_count(slots, topology) : slots->stated + slots->bare;

    if (request->programs[0].rank_count == 0) /* only a sole program may lack its count */
        return false;
    if (topology == NULL && slots->automatic)
        return true;
    for (int i = 0; i < request->program_count && left >= 0; i++)
        left -= request->programs[i].rank_count;
    return left >= 0;
}

/* On a standing cluster the hosts are up already, and their probes are remembered. */
void job_network_look_ahead(struct job *job)
{
    const struct context *context = job->request->context;

    if (job->spawned || job->is_restart || context->settings.cluster ||
        job->spec.claims.count < 2 || !network_is_probed(job->request->spec) ||
        may_stay_on_first_host(job))
        return;
    EACH (host, &job->request->list->registry->news.changed)
        search_ahead(&job->run->network, host);
}

static void describe_parent(const struct job *job, struct search_request *request)
{
    if (job->parent.keeper == NULL)
        return;
    request->parent = job->parent.keeper->host;
    /* A singleton has started without our settings. */
    request->parent_takes_any = job->spawn.spawn.takes_any_network || job->request->spec->singleton;
    EACH_KEEPER (keeper, &job->request->keepers)
        if (ranks_on_host(job->request, keeper->host))
            *APPEND(request->running.items, request->running.count) = keeper->host;
}

/* The map has all the run's hosts, with ranks of this job or not. */
void job_network_begin(struct job *job)
{
    struct search_request request = {0};
    struct error err;

    for (int i = 0; i < job->map->host_count; i++) {
        struct host *host = job->hosts[i].host;

        *APPEND(request.all.items, request.all.count) = host;
        if (job->map->hosts[i].rank_count == 0 || host->state != HOST_UP || !host->network.stack)
            continue;
        *APPEND(request.used.items, request.used.count) = host;
        if (network_check_iface(job->request->spec, host, &err) < 0)
            job_refuse(job, STATUS_REFUSED, "%s: %s", host->name, err.text);
    }
    describe_parent(job, &request);
    /* Without its parent a spawn cannot know what to join, but it must not change the run's. */
    if (job_is_killing(job) || (job->spawned && request.parent == NULL))
        request.used.count = 0;
    search_begin(&job->search, &job->run->network, request);
}

static bool lacks_tunnel(const struct job *job)
{
    for (int i = 0; i < job->map->host_count; i++)
        if (job_keeper(job, i) && !job_keeper(job, i)->has_tunnel)
            return true;
    return false;
}

bool job_network_await(struct job *job)
{
    struct run_network *network = &job->run->network;

    if (!search_advance(&job->search))
        return false;
    if (job->search.refusal)
        job_refuse(job, STATUS_REFUSED, "%s", job->search.refusal);
    if (network->has_tunnel && (job->search.has_new_cliques || lacks_tunnel(job)))
        relay_introduce(&job->request->keepers, &network->cliques);
    return true;
}

void job_network_note_need(struct job *job, int rank, const char *unserved)
{
    struct run_network *network = &job->run->network;

    if (unserved && network->cause == NULL) {
        CLEANUP_FREE char *text = xasprintf(
            "muster: --network ssh cannot serve %s, so it will not reach other hosts", unserved);

        client_log(&job->request->client, &(struct log_message){text, "unserved"});
    } else if (unserved && network->dead_end == NULL && !network->keeps_fabric) {
        network->dead_end = xasprintf(
            "%s, and the tunnel cannot serve %s (%s); open the way, or mend the program, or add "
            "--network direct if only the ranks' own ports are open",
            network->cause, unserved, format_rank(job, rank).text);
    }
    if (network->dead_end && network->needed_at == 0)
        network->needed_at = job->request->context->now;
}

static bool needs_network(const struct run *run)
{
    EACH (job, &run->jobs)
        if (job->connected || (run->request.spec->torch && job->living))
            return true;
    return false;
}

static void drop_dead_end(struct run_network *network)
{
    free(network->dead_end);
    network->dead_end = NULL;
    network->needed_at = 0;
}

/* What was remembered may be why a job failed or hung, so the next one looks again. */
static void review_failure(struct run *run)
{
    struct request *request = &run->request;

    if (run->network.hosts.count)
        prober_forget(run->network.prober);
    if (run->network.needed_at == 0)
        return;
    request_report(request, true);
    client_say(&request->client, "the likely cause: %s", run->network.dead_end);
    drop_dead_end(&run->network);
}

void job_network_watch(struct run *run)
{
    struct run_network *network = &run->network;
    struct request *request = &run->request;

    if (TAILQ_EMPTY(&run->jobs) && (request->failed || request->interrupted))
        review_failure(run);
    if (network->needed_at == 0 || request->killed ||
        !context_is_due(request->context, network->needed_at + SECONDS_IN_DEAD_END))
        return;
    network->needed_at = 0;
    if (!needs_network(run))
        return;
    /* If the tunnel is in use, the program that it cannot serve may be only a rank's helper. */
    if (network->has_carried)
        client_say(&request->client, "warning: if the job hangs, it is because %s",
                   network->dead_end);
    else
        request_fail(request, STATUS_FAILED, "the ranks have no way to each other: %s",
                     network->dead_end);
    drop_dead_end(network);
}
