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
    long changes = run->request.list->registry->news.pool_changes;

    if (watch->seen != changes) {
        watch->seen = changes;
        watch->last_at = context->now;
        watch->first_at = watch->first_at ? watch->first_at : context->now;
    }
    return watch->first_at && context_is_due(context, MIN(watch->last_at + QUIET_SECONDS,
                                                          watch->first_at + LONGEST_DELAY_SECONDS));
}

/* A host that has lost slots which the job's ranks use; or NULL. */
static const struct host *find_shrunk(const struct job *job)
{
    const struct ledger *ledger = &job->run->ledger;

    for (int i = 0; i < job->map->host_count; i++) {
        const struct map_host *mapped = &job->map->hosts[i];
        const struct host *host = job->hosts[i].host;
        const struct run_host *line = ledger_get(ledger, host);

        if (line->in_use &&
            ledger_slots(ledger, &line->given, host) < MIN(mapped->rank_count, mapped->slots))
            return host;
    }
    return NULL;
}

void resize_watch(struct run *run)
{
    struct request *request = &run->request;
    struct job *job = run_first_job(run);

    if (!request->spec->is_elastic || job == NULL || job->phase != JOB_RUNNING ||
        job_is_killing(job) || request->stopped || !has_settled_change(run) ||
        !place_knows_devices(job))
        return;
    run->watch.first_at = 0;
    const struct host *shrunk = find_shrunk(job);
    bool is_finishing = job->living < job->map->rank_count || job->finalized;
    int size = shrunk || is_finishing ? 0 : place_forecast_restart(run);

    if (shrunk)
        client_say(&request->client, "ending the job, to take its ranks off %s", shrunk->name);
    else if (size > job->map->rank_count)
        client_say(&request->client, "ending the job, as there is now room for %d ranks", size);
    else
        return;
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

    if (registry->news.reconnecting == 0 || !attempt_may_be_followed(run) ||
        !context_is_due(request->context, run->watch.next_look))
        return false;
    run->watch.next_look =
        request->context->now + SECONDS_BETWEEN_LOOKS + pause_for_pass(registry->count);
    context_is_due(request->context, run->watch.next_look);
    EACH_KEEPER (keeper, &request->keepers)
        is_held_up |= resize_is_held_up_by(run, keeper);
    return is_held_up && place_forecast_restart(run) > 0;
}
