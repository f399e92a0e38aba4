#include "hnp/run/run.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/run/job.h"
#include "util/alloc.h"

struct run *run_create(struct requests *list, struct table *all_jobs,
                       const struct submission *submission)
{
    struct run *run = xcalloc(1, sizeof *run);

    request_init(&run->request, list, submission);
    snprintf(run->id, sizeof run->id, "%08x",
             (unsigned)hash_bytes(submission->name, strlen(submission->name)));
    run->all_jobs = all_jobs;
    run->attempts = (struct attempts){.number = 1, .lost_at = -INFINITY};
    run->ledger.seeks_hosts = run_may_restart(submission->spec);
    run->collection = (struct collection){&run->request.keepers, &run->mirror, .run_id = run->id};
    run_network_init(&run->network, &list->prober, submission->spec);
    TAILQ_INIT(&run->jobs);
    return run;
}

void run_finish(struct run *run)
{
    remains_finish(run);
    ledger_clear(&run->ledger, run->request.list->registry);
    sources_let_go(run->sources);
    run_mirror_clear(&run->mirror);
    prober_rest(run->network.prober);
    run_network_clear(&run->network);
    run_map_clear(&run->picture.jobs);
    free(run->usage);
    free(run->attempts.awaited);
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
    request->keepers.changes++;
    peer_send(&request->client.peer, &(struct message){.type = MSG_DETACH, .text = {run->id}});
}

/* The client holds output back until it gets MSG_DETACH, which would keep the keepers from
 * ending. */
void run_stay_attached(struct run *run)
{
    if (run->request.spec->detaches && !run->is_detached)
        peer_send(&run->request.client.peer, &(struct message){.type = MSG_DETACH, .text = {""}});
}

struct job *run_first_job(const struct run *run)
{
    struct job *oldest = TAILQ_FIRST(&run->jobs);

    return oldest && !oldest->spawned ? oldest : NULL;
}

struct job *run_find_job(const struct run *run, int number)
{
    EACH (job, &run->jobs)
        if (job->map && job->number == number)
            return job;
    return NULL;
}

/* On a standing cluster, the end of another run frees slots. */
long run_pool_version(const struct run *run)
{
    const struct context *context = run->request.context;

    return run->request.list->registry->news.pool_changes +
           (context->settings.cluster ? context->last_job_end : 0);
}

void run_mark(struct run *run, enum milestone milestone)
{
    const struct hnp_io *io = &run->request.context->io;

    run->times[milestone] = io->now(io->owner);
}
