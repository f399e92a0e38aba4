#include "hnp/run/run.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/run/job.h"
#include "util/alloc.h"
#include "util/status.h"

static const double SECONDS_TO_MENTION = 5;

struct run *run_create(struct requests *list, struct table *all_jobs,
                       const struct submission *submission)
{
    struct run *run = xcalloc(1, sizeof *run);

    request_init(&run->request, list, submission);
    snprintf(run->id, sizeof run->id, "%08x",
             (unsigned)hash_bytes(submission->name, strlen(submission->name)));
    run->all_jobs = all_jobs;
    run->collection = (struct collection){&run->request.keepers, &run->mirror, .run_id = run->id};
    run_network_init(&run->network, &list->prober, submission->spec);
    TAILQ_INIT(&run->jobs);
    return run;
}

void run_finish(struct run *run)
{
    ledger_clear(&run->ledger, run->request.list->registry);
    sources_let_go(run->sources);
    run_mirror_clear(&run->mirror);
    prober_rest(run->network.prober);
    run_network_clear(&run->network);
    run_map_clear(&run->picture.jobs);
    free(run->usage);
    request_finish(&run->request);
    free(run);
}

struct run *run_of(const struct request *request)
{
    return request->kind == REQUEST_RUN ? (struct run *)request : NULL;
}

int ranks_on_host(const struct request *request, const struct host *host)
{
    return run_of(request) ? ledger_get(&run_of(request)->ledger, host)->in_use : 0;
}

bool request_is_idle_on(const struct request *request, const struct host *host)
{
    const struct keeper_ref *keeper = keepers_find(&request->keepers, host);

    return ranks_on_host(request, host) == 0 &&
           (keeper == NULL || (keeper->plans_drained == keeper->plans && keeper->work == NULL));
}

bool requests_are_idle_on(const struct requests *list, const struct host *host)
{
    EACH (request, &list->all)
        if (!request_is_idle_on(request, host))
            return false;
    return true;
}

/* Why ranks of the last attempt, or their children, may still be at work there; or NULL. */
static const char *why_not_clear(const struct request *request, const struct host *host)
{
    const struct keeper_ref *keeper = keepers_find(&request->keepers, host);

    if (keeper == NULL)
        return ints_set_has(&host->abandoned, request->id)
                   ? "has not confirmed the end of its ranks"
                   : NULL;
    if (keeper->plans_drained != keeper->plans || keeper->has_leftovers)
        return "still has processes or output of the failed job";
    return run_results(request->spec) == RESULTS_MERGED && keeper->work && !keeper->cannot_send
               ? "is still sending the failed job's files home"
               : NULL;
}

static bool last_attempt_is_over(struct run *run)
{
    struct request *request = &run->request;
    const struct registry *registry = request->list->registry;

    for (; run->cleared_hosts < registry->count; run->cleared_hosts++) {
        const struct host *host = registry->hosts[run->cleared_hosts];
        const char *why = why_not_clear(request, host);

        if (why == NULL)
            continue;
        if (!context_is_due(request->context, run->restart_at + SECONDS_TO_MENTION))
            return false;
        CLEANUP_FREE char *text =
            xasprintf("restart %d is waiting for %s, which %s", run->restarts, host->name, why);

        if (client_is_news(&request->client, text))
            client_say(&request->client, "%s", text);
        return false;
    }
    return context_is_due(request->context, run->restart_at) &&
           (run_results(request->spec) != RESULTS_MERGED || collection_settle(&run->collection));
}

void run_begin(struct run *run)
{
    struct request *request = &run->request;
    const struct run_spec *spec = request->spec;
    struct job_spec first = {.claims.may_ask = spec->can_ask};
    struct error err;

    if (run->begun || request->killed || (run->restarts && !last_attempt_is_over(run)))
        return;
    run->begun = true;
    /* libpmix never frees a client that has died, so keepers stay only for the ranks' files. */
    if (run_has_own_directory(spec))
        keepers_forget_jobs(&request->keepers);
    else
        keepers_end(&request->keepers);
    for (int i = 0; run->restarts == 0 && i < spec->notes.count; i++)
        client_say(&request->client, "%s", spec->notes.items[i]);
    job_spec_from_run(&first, spec);
    if (claims_add_named(&first.claims, request->list->registry, spec, false, &err) < 0)
        request_fail(request, STATUS_REFUSED, "%s", err.text);
    else if (first.claims.count == 0)
        run->ledger.whole_cluster = true;
    job_set_spec(job_create(run), &first);
}

bool run_restart(struct run *run)
{
    struct request *request = &run->request;

    if (!request->failed || request->interrupted || !run->has_run || request->status == 0 ||
        run->restarts == request->spec->max_restarts || request->spec->singleton)
        return false;
    request_report(request, true);
    failures_report(&run->failures, &request->client);
    run->failures = (struct failures){0};
    input_disconnect(&request->keepers);
    enum rewind_state input = client_rewind_stdin(&request->client);

    if (input != REWIND_DONE)
        return input == REWIND_ASKED;
    client_say(&request->client, "starting the job again (%d of %d)", ++run->restarts,
               request->spec->max_restarts);
    request_forget_failure(request);
    run->collection.has_failed = false;
    keepers_end_attempt(&request->keepers);
    ledger_reset(&run->ledger);
    run_network_clear(&run->network);
    run->begun = false;
    run->cleared_hosts = 0;
    run->restart_at = request->context->now + request->spec->grace;
    context_wake(request->context);
    return true;
}

void run_judge_deaths(struct run *run)
{
    if (run->death_status && !run->request.failed) {
        request_set_status(&run->request, run->death_status);
        client_say(&run->request.client, "no rank survived");
    }
    run->death_status = 0;
}

struct run *run_with_id(const struct requests *list, const char *id)
{
    EACH (request, &list->all)
        if (run_of(request) && strcmp(run_of(request)->id, id) == 0)
            return run_of(request);
    return NULL;
}

void run_detach(struct run *run)
{
    struct request *request = &run->request;

    if (!request->spec->detaches || run->is_detached || request->interrupted)
        return;
    run->is_detached = true;
    peer_send(&request->client.peer, &(struct message){.type = MSG_DETACH, .text = {run->id}});
}

/* The client holds output back until it gets MSG_DETACH, which would keep the keepers from
 * ending. */
void run_stay_attached(struct run *run)
{
    if (run->request.spec->detaches && !run->is_detached)
        peer_send(&run->request.client.peer, &(struct message){.type = MSG_DETACH, .text = {""}});
}

struct job *run_find_job(const struct run *run, int number)
{
    EACH (job, &run->jobs)
        if (job->map && job->number == number)
            return job;
    return NULL;
}

void run_mark(struct run *run, enum milestone milestone)
{
    const struct hnp_io *io = &run->request.context->io;

    run->times[milestone] = io->now(io->owner);
}
