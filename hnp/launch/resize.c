#include "hnp/launch/resize.h"

#include <sys/param.h>

#include "hnp/launch/attempts.h"
#include "hnp/launch/place.h"

/* Changes that come this close together cause one restart, but they delay it only so long. */
static const double QUIET_SECONDS = 2, LONGEST_DELAY_SECONDS = 10;
static const double SECONDS_BETWEEN_LOOKS = 0.25;

static bool has_settled_change(struct run *run)
{
    struct context *context = run->request.context;
    struct pool_watch *watch = &run->watch;
    long changes = run_pool_version(run);

    if (watch->seen != changes) {
        watch->seen = changes;
        watch->last_at = context->now;
        watch->first_at = watch->first_at ? watch->first_at : context->now;
    }
    return watch->first_at && context_is_due(context, MIN(watch->last_at + QUIET_SECONDS,
                                                          watch->first_at + LONGEST_DELAY_SECONDS));
}

/* A host with ranks of the run that has been removed, or has lost slots which the job uses; or
 * NULL. */
static const struct host *find_shrunk(const struct job *job)
{
    const struct registry *registry = job->request->list->registry;
    const struct ledger *ledger = &job->run->ledger;

    for (int i = 0; i < ledger->count; i++) {
        const struct host *host = registry->hosts[i];
        const struct run_host *line = &ledger->hosts[i];
        int index = line->in_use ? job_host_index(job, host) : -1;
        bool is_removed = host->leaving || (line->given.state == SHARE_RETIRED &&
                                            line->share.state == SHARE_RETIRED);
        int needed =
            index < 0 ? 0 : MIN(job->map->hosts[index].rank_count, job->map->hosts[index].slots);

        if (line->in_use && (is_removed || ledger_slots(ledger, &line->given, host) < needed))
            return host;
    }
    return NULL;
}

static bool is_finishing(const struct job *job)
{
    for (int rank = 0; rank < job->map->rank_count; rank++)
        if (job->ranks[rank].state == RANK_EXITED && job->ranks[rank].status == 0)
            return true;
    return job->finalized > 0;
}

void resize_watch(struct run *run)
{
    struct request *request = &run->request;
    struct client_ref *client = &request->client;
    struct job *job = run_first_job(run);

    if (!request->spec->is_elastic || job == NULL || job->phase != JOB_RUNNING ||
        job_is_killing(job) || request->stopped || !has_settled_change(run) ||
        !place_knows_devices(job))
        return;
    run->watch.first_at = 0;
    const struct host *shrunk = find_shrunk(job);
    int size = shrunk ? 0 : place_forecast_restart(run);
    const char *obstacle = client->cannot_rewind
                               ? "it has read more from a pipe than is kept for a restart"
                           : !shrunk && is_finishing(job) ? "some of its ranks have finished"
                                                          : NULL;

    if (!shrunk && size <= job->map->rank_count)
        return;
    if (obstacle) {
        if (client_is_news(client, obstacle))
            client_say(client, "the job keeps its size and its hosts, as %s", obstacle);
        return;
    }
    if (shrunk)
        client_say(client, "ending the job, to take its ranks off %s", shrunk->name);
    else
        client_say(client, "ending the job, as there is now room for %d ranks", size);
    run->attempts.is_resizing = true;
    request_kill(request);
}

/* While other ranks run, nothing waits for a host's last output and files. */
bool resize_is_held_up_by(const struct run *run, const struct keeper_ref *keeper)
{
    const struct request *request = &run->request;
    const struct host *host = keeper->host;

    return host_is_overdue(host, host->registry->listening_since) &&
           (run->attempts.has_job ? ranks_on_host(request, host) > 0
                                  : !request_is_idle_on(request, host) || keeper->has_leftovers);
}

bool resize_spares_overdue(struct run *run)
{
    const struct request *request = &run->request;
    const struct registry *registry = request->list->registry;
    bool is_held_up = false;

    if (registry->news.reconnecting == 0 || request->client.cannot_rewind ||
        !attempt_may_be_followed(run) || !context_is_due(request->context, run->watch.next_look))
        return false;
    run->watch.next_look =
        request->context->now + SECONDS_BETWEEN_LOOKS + pause_for_pass(registry->count);
    context_is_due(request->context, run->watch.next_look);
    EACH_KEEPER (keeper, &request->keepers)
        is_held_up |= resize_is_held_up_by(run, keeper);
    return is_held_up && place_forecast_restart(run) > 0;
}
