#include <stdlib.h>
#include <string.h>

#include "daemon/pmix/info.h"
#include "daemon/pmix/results.h"
#include "daemon/pmix/spawn.h"
#include "daemon/pmix/state.h"
#include "util/alloc.h"

/* A request of the HNP's for a local rank's data. libpmix holds it until the rank commits. */
struct fetch {
    TAILQ_ENTRY(fetch) link;
    int id;
    const struct rank *rank;
};

static void end_fetch(struct pmix_host *host, struct fetch *fetch, const struct message *reply)
{
    if (reply)
        uplink_send(&host->keeper->uplink, reply);
    else
        uplink_answer(&host->keeper->uplink, fetch->id, REPLY_NOT_FOUND, NULL);
    TAILQ_REMOVE(&host->fetches, fetch, link);
    free(fetch);
}

static void start_fetch(struct pmix_host *host, struct fetch *fetch)
{
    pmix_proc_t proc =
        proc_named(fetch->rank->job->spec->name, (pmix_rank_t)fetch->rank->plan->rank);
    int *token = xmemdup(&fetch->id, sizeof fetch->id);

    if (host->library.dmodex_request(&proc, upcalls_fetched, token) != PMIX_SUCCESS)
        upcalls_fetched(PMIX_ERROR, NULL, 0, token);
}

void pmix_host_fetch(struct pmix_host *host, int id, const struct member *owner)
{
    const struct local_job *job = local_job_named(host->keeper, owner->job);
    const struct rank *rank = job ? local_job_rank(job, owner->rank) : NULL;

    if (rank == NULL || (rank->state == RANK_EXITED && !rank->used_pmix)) {
        /* All that is job-wide reaches the asker as MSG_JOB. */
        bool wants_job = job && owner->rank == EVERY_RANK;

        uplink_answer(&host->keeper->uplink, id, wants_job ? REPLY_OK : REPLY_NOT_FOUND, NULL);
        return;
    }
    struct fetch *fetch = xmalloc(sizeof *fetch);
    *fetch = (struct fetch){.id = id, .rank = rank};
    TAILQ_INSERT_TAIL(&host->fetches, fetch, link);
    if (host->started)
        start_fetch(host, fetch);
}

void requests_resume(struct pmix_host *host)
{
    struct fetch *fetch;

    TAILQ_FOREACH (fetch, &host->fetches, link)
        start_fetch(host, fetch);
}

/* Those for one rank, or for all of the job's if it is NULL. */
static void fail_fetches(struct pmix_host *host, const struct local_job *job,
                         const struct rank *rank)
{
    for (struct fetch *fetch = TAILQ_FIRST(&host->fetches), *next; fetch; fetch = next) {
        next = TAILQ_NEXT(fetch, link);
        if (rank ? fetch->rank == rank : fetch->rank->job == job)
            end_fetch(host, fetch, NULL);
    }
}

void pmix_host_finish_rank(struct pmix_host *host, const struct rank *rank)
{
    requests_take_upcalls(host);
    if (!rank->used_pmix)
        fail_fetches(host, rank->job, rank);
}

static bool fetches_from(const struct upcall *upcall, const char *job)
{
    return job && upcall->message.type == MSG_FETCH && strcmp(upcall->message.fetch.job, job) == 0;
}

void requests_abandon(struct pmix_host *host, const struct local_job *job)
{
    requests_take_upcalls(host);
    fail_fetches(host, job, NULL);
    for (struct upcall *upcall = TAILQ_FIRST(&host->asked), *next; upcall; upcall = next) {
        next = TAILQ_NEXT(upcall, link);
        if (fetches_from(upcall, job->spec->name)) {
            uplink_cancel(&host->keeper->uplink, upcall);
            TAILQ_REMOVE(&host->asked, upcall, link);
            upcall_complete_with(upcall, REPLY_NOT_FOUND);
        }
    }
}

static void on_reply(void *owner, const struct message *reply)
{
    struct upcall *upcall = owner;
    struct pmix_host *host = upcall->host;
    struct error err;

    /* Learning of a job makes libpmix repeat its fetches, which must be seen while still open. */
    int registered = host_register_jobs(host, true, &err);
    requests_take_upcalls(host);
    TAILQ_REMOVE(&host->asked, upcall, link);
    if (registered == 0) {
        upcall_complete(upcall, reply);
        return;
    }
    uplink_send(&host->keeper->uplink, &(struct message){.type = MSG_LOG, .log.text = err.text});
    upcall_complete_with(upcall, REPLY_FAILED);
}

static void ask(struct pmix_host *host, struct upcall *upcall)
{
    upcall->host = host;
    TAILQ_INSERT_TAIL(&host->asked, upcall, link);
    uplink_ask(&host->keeper->uplink, &upcall->message, on_reply, upcall);
}

static void take_fetch(struct pmix_host *host, struct upcall *upcall)
{
    const struct upcall *other;

    TAILQ_FOREACH (other, &host->asked, link)
        if (other->message.type == MSG_FETCH && other->token == upcall->token)
            break;
    if (other || fetches_from(upcall, host->dropping))
        upcall_free(upcall);
    else
        ask(host, upcall);
}

static void take_fetched(struct pmix_host *host, struct upcall *upcall)
{
    struct fetch *fetch;

    TAILQ_FOREACH (fetch, &host->fetches, link)
        if (fetch->id == upcall->message.id)
            break;
    if (fetch)
        end_fetch(host, fetch, &upcall->message);
    upcall_free(upcall);
}

static void take_ranks_call(struct pmix_host *host, struct upcall *upcall, struct rank *rank)
{
    struct message *message = &upcall->message;

    rank->used_pmix = true;
    if (message->type == MSG_RANK) {
        rank_report(rank, message->rank.state);
        upcall_complete_with(upcall, REPLY_OK);
        return;
    }
    message->from = rank_sender(rank);
    if (message->type == MSG_SPAWN) {
        spawn_drop_defaults(&message->spawn, &rank->job->defaults);
        message->spawn.hint = library_pml_setting(rank->pid);
    }
    if (message->type == MSG_ABORT || message->type == MSG_LOG) {
        uplink_send(&host->keeper->uplink, message);
        upcall_complete_with(upcall, REPLY_OK);
    } else if (rank->state == RANK_EXITED) {
        upcall_complete_with(upcall, REPLY_FAILED);
    } else {
        ask(host, upcall);
    }
}

static void take(struct pmix_host *host, struct upcall *upcall)
{
    const struct local_job *job = local_job_named(host->keeper, upcall->caller.nspace);
    struct rank *rank = job ? local_job_rank(job, (int)upcall->caller.rank) : NULL;

    if (upcall->message.type == MSG_REPLY)
        take_fetched(host, upcall);
    else if (upcall->message.type == MSG_FETCH)
        take_fetch(host, upcall);
    else if (upcall->message.type == MSG_COLLECTIVE)
        ask(host, upcall);
    else if (rank)
        take_ranks_call(host, upcall, rank);
    else
        upcall_complete_with(upcall, REPLY_FAILED);
}

void requests_take_upcalls(struct pmix_host *host)
{
    for (struct upcall *upcall; (upcall = upcalls_next());)
        take(host, upcall);
}
