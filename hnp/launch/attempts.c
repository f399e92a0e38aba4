#include "hnp/launch/attempts.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hnp/hosts/host_set.h"
#include "util/status.h"

enum {
    MOST_RETRIES = 20 /* in a row; a host that dies at every start must not hold the run for ever */
};

static const double SECONDS_TO_MENTION = 5;

enum sequel {
    SEQUEL_NONE,
    SEQUEL_RESTART, /* only this one spends --max-restarts */
    SEQUEL_RETRY,   /* a host was lost, or proved unfit, before the attempt had started */
    SEQUEL_RESIZE,
};

/* Sleep and Ctrl-Z are no part of the wait. */
bool attempt_has_waited_enough(const struct run *run)
{
    const struct request *request = &run->request;
    double since = MAX(run->attempts.waiting_since, request->list->registry->listening_since);

    return context_is_due(request->context, since + request->spec->restart_wait);
}

/* Takes `what`. */
static void await(struct run *run, char *what)
{
    struct attempts *attempts = &run->attempts;
    struct request *request = &run->request;
    bool is_news = attempts->awaited == NULL || strcmp(attempts->awaited, what) != 0;

    if (attempts->awaited == NULL)
        attempts->waiting_since = request->context->now;
    free(attempts->awaited);
    attempts->awaited = what;
    if (attempt_has_waited_enough(run)) {
        attempts->is_last = true;
        request_fail(request, STATUS_HOST_LOST,
                     "the job cannot start: it has waited %g s (--restart-wait) for %s",
                     request->spec->restart_wait, what);
    } else if (is_news) {
        client_say(&request->client, "the job is waiting for %s, for up to %g s (--restart-wait)",
                   what, request->spec->restart_wait);
    }
}

static void stop_waiting(struct attempts *attempts)
{
    free(attempts->awaited);
    attempts->awaited = NULL;
}

void attempt_await_hosts(struct run *run)
{
    const struct registry *registry = run->request.list->registry;
    CLEANUP(host_set_clear) struct host_set missing = {0};

    for (int i = 0; i < registry->count; i++) {
        struct host *host = registry->hosts[i];

        if (ledger_has_host(&run->ledger, &ledger_get(&run->ledger, host)->share, host) &&
            !host->leaving && (host_is_missing(host) || host_is_silent(host)))
            *APPEND(missing.items, missing.count) = host;
    }
    await(run, xasprintf("%s%smore slots (muster --run %s --add-host HOST)",
                         host_set_format(&missing).text,
                         missing.count ? " to come back, or for " : "", run->id));
}

/* Why ranks of the last attempt, or their children, may still be at work there; or NULL. */
static const char *why_not_clear(const struct request *request, const struct host *host)
{
    const struct keeper_ref *keeper = keepers_find(&request->keepers, host);

    if (keeper == NULL)
        return ints_set_has(&host->abandoned, request->id) &&
                       !host_is_overdue(host, host->registry->listening_since)
                   ? "has not confirmed the end of its ranks"
                   : NULL;
    if (keeper->plans_drained != keeper->plans || keeper->has_leftovers)
        return "still has processes or output of the last attempt";
    return run_results(request->spec) == RESULTS_MERGED && keeper->work && !keeper->cannot_send
               ? "is still sending the last attempt's files home"
               : NULL;
}

/* A host that is sending gets all the time it needs, but not one that was given up. */
static void await_clearing(struct run *run, const struct host *host, const char *why)
{
    struct request *request = &run->request;
    CLEANUP_FREE char *what = xasprintf("%s, which %s", host->name, why);
    CLEANUP_FREE char *key = xasprintf("%d %s", run->attempts.number, what);

    if (keepers_find(&request->keepers, host) == NULL)
        await(run, xstrdup(what));
    else if (client_is_news(&request->client, key))
        client_say(&request->client, "the restart is waiting for %s", what);
}

static bool last_attempt_is_over(struct run *run)
{
    struct request *request = &run->request;
    struct attempts *attempts = &run->attempts;
    const struct registry *registry = request->list->registry;

    for (; attempts->cleared_hosts < registry->count; attempts->cleared_hosts++) {
        const struct host *host = registry->hosts[attempts->cleared_hosts];
        const char *why = why_not_clear(request, host);

        if (why && context_is_due(request->context, attempts->begin_at + SECONDS_TO_MENTION))
            await_clearing(run, host, why);
        if (why)
            return false;
    }
    return context_is_due(request->context, attempts->begin_at) &&
           (run_results(request->spec) != RESULTS_MERGED || collection_settle(&run->collection));
}

/* The registry keeps trying the hosts that were lost. The job waits for a login only to those that
 * a spawn had retired, and those that need the user's answer. */
static void claim_idle_hosts(struct run *run, struct claims *claims)
{
    struct registry *registry = run->request.list->registry;
    struct error ignored; /* each is named as it was reached before */

    for (int i = 0; i < run->ledger.count; i++) {
        struct host *host = registry->hosts[i];

        if (share_is_listed(&run->ledger.hosts[i].given) && host->state != HOST_UP &&
            !host->leaving && (host->problem == NULL || host->was_asked))
            claims_add_new(claims, registry,
                           &(struct named_host){host->name, host->user, host->port, {.stated = 1}},
                           CLAIM_CHOSEN, &ignored);
    }
}

static void claim_named_hosts(struct run *run, struct claims *claims)
{
    struct request *request = &run->request;
    struct error err;

    for (int i = 0; i < request->spec->notes.count; i++)
        client_say(&request->client, "%s", request->spec->notes.items[i]);
    if (claims_add_named(claims, request->list->registry, request->spec, false, &err) < 0)
        request_fail(request, STATUS_REFUSED, "%s", err.text);
    else if (claims->count == 0)
        run->ledger.whole_cluster = true;
}

void attempt_begin(struct run *run)
{
    struct request *request = &run->request;
    struct attempts *attempts = &run->attempts;
    struct job_spec first = {.claims.may_ask = request->spec->can_ask};

    if (attempts->has_job || request->killed || (attempts->is_later && !last_attempt_is_over(run)))
        return;
    attempts->has_job = true;
    stop_waiting(attempts);
    /* libpmix never frees a client that has died, so keepers stay only for the ranks' files. */
    if (run_has_own_directory(request->spec))
        keepers_forget_jobs(&request->keepers);
    else
        keepers_end(&request->keepers);
    job_spec_from_run(&first, request->spec);
    if (attempts->is_later)
        claim_idle_hosts(run, &first.claims);
    else
        claim_named_hosts(run, &first.claims);
    job_set_spec(job_create(run), &first);
}

void attempt_note_map(struct job *job)
{
    struct run *run = job->run;
    const struct map *map = job->map;
    CLEANUP(strv_clear) struct strv hosts = {0};

    if (run->size == 0)
        run->size = map->rank_count;
    if (run->attempts.awaited || (run->attempts.is_later && job->request->spec->is_elastic)) {
        for (int i = 0; i < map->host_count; i++)
            if (map->hosts[i].rank_count)
                strv_add(&hosts, map->hosts[i].name);
        client_say(&job->request->client, "the job starts with %d rank%s on %s", map->rank_count,
                   plural(map->rank_count), format_hosts(&hosts).text);
    }
    stop_waiting(&run->attempts);
    run->attempts.has_lost_host = false; /* none that is in this map */
    run->watch = (struct pool_watch){.seen = run_pool_version(run)};
}

void attempt_defer(struct job *job)
{
    struct run *run = job->run;

    ledger_grant(&run->ledger, &job->spec.claims);
    run->attempts.is_later = job->is_restart = true;
    attempt_await_hosts(run);
}

void attempt_note_start(struct job *job)
{
    struct attempts *attempts = &job->run->attempts;

    attempts->has_run |= job->refusal == NULL;
    if (job->spawned || job->refusal || attempts->has_lost_host)
        return;
    attempts->is_under_way = true;
    attempts->retries = 0;
    for (int i = 0; i < job->map->host_count; i++)
        if (job->map->hosts[i].rank_count)
            ledger_note_proven(&job->run->ledger, job->hosts[i].host);
}

void attempt_blame(struct job *job, struct host *host)
{
    struct run *run = job->run;

    if (!job->is_restart || !run->attempts.has_run || job_is_killing(job) ||
        ledger_get(&run->ledger, host)->is_proven)
        return;
    run->attempts.has_unfit_host = true;
    ledger_take_away(&run->ledger, host, false);
    client_say(&job->request->client, "%s cannot start the job, and is removed from the run",
               host->name);
}

/* A host that shuts down kills its ranks first, so its loss may follow their failure. */
void attempt_note_loss(struct run *run, const struct host *host)
{
    const struct request *request = &run->request;

    if (request_is_idle_on(request, host) && !request->killed)
        return;
    run->attempts.has_lost_host |= run->attempts.has_job;
    run->attempts.lost_at = request->context->now;
}

bool attempt_may_be_followed(const struct run *run)
{
    const struct request *request = &run->request;
    const struct attempts *attempts = &run->attempts;

    if (request->interrupted || request->closing || request->spec->singleton || attempts->is_last)
        return false;
    return request->spec->is_elastic || (attempts->is_later && !attempts->is_under_way) ||
           (attempts->has_run && attempts->restarts < request->spec->max_restarts);
}

bool attempt_awaits_kill(struct run *run)
{
    struct request *request = &run->request;
    CLEANUP(host_set_clear) struct host_set late = {0};

    if (!attempt_may_be_followed(run) ||
        context_is_due(request->context,
                       request->give_up_at + request->context->settings.link_timeout))
        return false;
    CLEANUP_FREE char *key = xasprintf("the kill of job %d", run->last_job);

    if (!client_is_news(&request->client, key))
        return true;
    EACH_KEEPER (keeper, &request->keepers)
        if (ranks_on_host(request, keeper->host))
            *APPEND(late.items, late.count) = keeper->host;
    if (late.count)
        client_say(&request->client,
                   "waiting for %s to confirm the end of the ranks, or for --link-timeout",
                   host_set_format(&late).text);
    return true;
}

static enum sequel choose_sequel(const struct run *run)
{
    const struct request *request = &run->request;
    const struct attempts *attempts = &run->attempts;
    bool blames_host = attempts->has_lost_host && attempts->retries < MOST_RETRIES;

    if (!attempt_may_be_followed(run) || (request->status == 0 && !attempts->is_resizing))
        return SEQUEL_NONE;
    if (attempts->is_resizing)
        return SEQUEL_RESIZE;
    if (attempts->has_unfit_host || (blames_host && attempts->is_later && !attempts->is_under_way))
        return SEQUEL_RETRY;
    if (blames_host && request->spec->is_elastic)
        return SEQUEL_RESIZE;
    return attempts->has_run && attempts->restarts < request->spec->max_restarts ? SEQUEL_RESTART
                                                                                 : SEQUEL_NONE;
}

/* A host that was lost may be alive. It then needs the grace to end its ranks. */
static void prepare_next(struct run *run, enum sequel sequel)
{
    struct request *request = &run->request;
    struct attempts *attempts = &run->attempts;
    double now = request->context->now;

    attempts->begin_at = (sequel == SEQUEL_RESIZE ? attempts->lost_at : now) + request->spec->grace;
    attempts->begin_at = MAX(attempts->begin_at, now);
    attempts->retries += sequel == SEQUEL_RETRY && !attempts->has_unfit_host;
    attempts->number += attempts->has_sent_plans;
    attempts->is_later = true;
    attempts->has_job = attempts->has_sent_plans = attempts->is_under_way = false;
    attempts->has_lost_host = attempts->has_unfit_host = attempts->is_resizing = false;
    attempts->cleared_hosts = 0;
    request_forget_failure(request);
    run->collection.has_failed = false;
    keepers_end_attempt(&request->keepers);
    ledger_reset(&run->ledger, request->list->registry);
    run_network_clear(&run->network);
    context_wake(request->context);
}

bool attempt_end(struct run *run)
{
    struct request *request = &run->request;
    enum sequel sequel = run->attempts.has_job ? choose_sequel(run) : SEQUEL_NONE;

    /* Word of a lost host may follow the failure that it has caused. */
    if (sequel != SEQUEL_RESIZE && request->spec->is_elastic && request->status &&
        run->attempts.is_under_way && attempt_may_be_followed(run) &&
        !context_is_due(request->context, request->report_at))
        return true;
    if (sequel == SEQUEL_NONE)
        return false;
    request_report(request, true);
    failures_report(&run->failures, &request->client);
    run->failures = (struct failures){0};
    input_disconnect(&request->keepers);
    enum rewind_state input = client_rewind_stdin(&request->client);

    if (input == REWIND_REFUSED)
        request_set_status(request, STATUS_FAILED);
    if (input != REWIND_DONE)
        return input == REWIND_ASKED;
    if (sequel == SEQUEL_RESTART)
        client_say(&request->client, "starting the job again (%d of %d)", ++run->attempts.restarts,
                   request->spec->max_restarts);
    if (sequel == SEQUEL_RETRY && !request->spec->is_elastic)
        client_say(&request->client, "that attempt had not started, and does not count");
    prepare_next(run, sequel);
    return true;
}
