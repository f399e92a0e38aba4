#include "keeper/pmix/requests.h"

#include <stdlib.h>
#include <string.h>

#include "keeper/pmix/info.h"
#include "keeper/pmix/spawn.h"
#include "keeper/pmix/upcalls.h"
#include "keeper/run/spawn_request.h"
#include "util/alloc.h"

/* A request of the HNP's for a local rank's data. libpmix holds it until the rank commits. */
struct modex_wait {
    TAILQ_ENTRY(modex_wait) siblings;
    int id;
    const struct local_rank *rank;
};

void pmix_requests_init(struct pmix_requests *self, struct local_run *run,
                        jobs_registrar *register_jobs, void *owner)
{
    *self = (struct pmix_requests){run, register_jobs, .owner = owner};
    TAILQ_INIT(&self->asked);
    TAILQ_INIT(&self->waits);
}

static void end_wait(struct pmix_requests *self, struct modex_wait *wait,
                     const struct message *reply)
{
    if (reply)
        uplink_send(self->run->uplink, reply);
    else
        uplink_answer(self->run->uplink, MSG_FETCH, wait->id, REPLY_NOT_FOUND, NULL);
    TAILQ_REMOVE(&self->waits, wait, siblings);
    free(wait);
}

static void start_wait(struct pmix_requests *self, struct modex_wait *wait)
{
    pmix_proc_t proc = proc_named(wait->rank->job->spec->name, (pmix_rank_t)wait->rank->plan->rank);
    int *token = xmemdup(&wait->id, sizeof wait->id);

    library_set_alarm(true);
    if (self->library->dmodex_request(&proc, upcalls_modex_done, token) != PMIX_SUCCESS)
        upcalls_modex_done(PMIX_ERROR, NULL, 0, token);
    library_set_alarm(false);
}

void requests_modex(struct pmix_requests *self, int id, const struct member *owner)
{
    const struct local_job *job = local_job_named(self->run, owner->job);
    const struct local_rank *rank = local_job_rank(job, owner->rank);

    if (rank == NULL || (rank->state == RANK_EXITED && !rank->used_pmix)) {
        /* All that is job-wide reaches the asker as MSG_JOB. */
        bool wants_job = job && owner->rank == EVERY_RANK;

        uplink_answer(self->run->uplink, MSG_FETCH, id, wants_job ? REPLY_OK : REPLY_NOT_FOUND,
                      NULL);
        return;
    }
    struct modex_wait *wait = xmalloc(sizeof *wait);
    *wait = (struct modex_wait){.id = id, .rank = rank};
    TAILQ_INSERT_TAIL(&self->waits, wait, siblings);
    if (self->library)
        start_wait(self, wait);
}

void requests_start(struct pmix_requests *self, const struct pmix_library *library)
{
    self->library = library;
    EACH (wait, &self->waits)
        start_wait(self, wait);
}

/* Those for one rank, or for all of the job's if it is NULL. */
static void fail_waits(struct pmix_requests *self, const struct local_job *job,
                       const struct local_rank *rank)
{
    EACH (wait, &self->waits)
        if (rank ? wait->rank == rank : wait->rank->job == job)
            end_wait(self, wait, NULL);
}

void requests_finish_rank(struct pmix_requests *self, const struct local_rank *rank)
{
    requests_take_upcalls(self, NULL);
    if (!rank->used_pmix)
        fail_waits(self, rank->job, rank);
}

static bool wants_data_of(const struct upcall *upcall, const char *job)
{
    return job && upcall->message.type == MSG_FETCH && strcmp(upcall->message.fetch.job, job) == 0;
}

void requests_abandon(struct pmix_requests *self, const struct local_job *job)
{
    requests_take_upcalls(self, NULL);
    fail_waits(self, job, NULL);
    EACH (upcall, &self->asked) {
        if (wants_data_of(upcall, job->spec->name)) {
            call_cancel(&upcall->call);
            TAILQ_REMOVE(&self->asked, upcall, siblings);
            upcall_complete_with(upcall, REPLY_NOT_FOUND);
        }
    }
}

static void on_reply(void *owner, const struct message *reply)
{
    struct upcall *upcall = owner;
    struct pmix_requests *self = upcall->owner;
    struct error err;

    /* Learning of a job makes libpmix repeat its requests, which must be seen while still open. */
    int registered = self->register_jobs(self->owner, &err);
    requests_take_upcalls(self, NULL);
    TAILQ_REMOVE(&self->asked, upcall, siblings);
    if (registered == 0) {
        upcall_complete(upcall, reply);
        return;
    }
    uplink_send(self->run->uplink, &(struct message){.type = MSG_LOG, .log.text = err.text});
    upcall_complete_with(upcall, REPLY_FAILED);
}

static void ask(struct pmix_requests *self, struct upcall *upcall)
{
    upcall->owner = self;
    TAILQ_INSERT_TAIL(&self->asked, upcall, siblings);
    call(&upcall->call, &self->run->uplink->hnp, &upcall->message, NO_DEADLINE, on_reply, upcall);
}

static void take_modex(struct pmix_requests *self, struct upcall *upcall, const char *dropped)
{
    bool is_repeat = false;

    EACH (other, &self->asked)
        is_repeat |= other->message.type == MSG_FETCH && other->token == upcall->token;
    if (is_repeat || wants_data_of(upcall, dropped))
        upcall_free(upcall);
    else
        ask(self, upcall);
}

static void take_data(struct pmix_requests *self, struct upcall *upcall)
{
    EACH (wait, &self->waits)
        if (wait->id == upcall->message.id)
            end_wait(self, wait, &upcall->message);
    upcall_free(upcall);
}

static void take_ranks_call(struct pmix_requests *self, struct upcall *upcall,
                            struct local_rank *rank)
{
    struct message *message = &upcall->message;

    local_rank_note_pmix(rank, message->type == MSG_RANK && message->rank.state == RANK_FINALIZED);
    if (message->type == MSG_RANK) {
        local_rank_report(rank, message->rank.state);
        upcall_complete_with(upcall, REPLY_OK);
        return;
    }
    if (rank->state == RANK_STARTED) /* libpmix does not announce a singleton */
        local_rank_report(rank, RANK_CONNECTED);
    message->from = local_rank_sender(rank);
    if (message->type == MSG_SPAWN) {
        struct message whole = spawn_request_complete(rank, *message);

        message_release(message);
        *message = whole;
        spawn_drop_defaults(&message->spawn, &rank->job->defaults);
        spawn_drop_secrets(&message->spawn, &rank->job->run->env);
        message->spawn.hint = library_pml_setting(rank->pid);
    }
    if (message->type == MSG_ABORT)
        message->abort.killed = rank->killed;
    if (message->type == MSG_ABORT || message->type == MSG_LOG) {
        uplink_send(self->run->uplink, message);
        upcall_complete_with(
            upcall, message->type == MSG_LOG && !message->log.text[0] ? REPLY_FAILED : REPLY_OK);
    } else if (rank->state == RANK_EXITED) {
        upcall_complete_with(upcall, REPLY_FAILED);
    } else {
        ask(self, upcall);
    }
}

static void take(struct pmix_requests *self, struct upcall *upcall, const char *dropped)
{
    struct local_rank *rank =
        local_job_rank(local_job_named(self->run, upcall->caller.nspace), (int)upcall->caller.rank);

    if (upcall->message.is_reply)
        take_data(self, upcall);
    else if (upcall->message.type == MSG_FETCH)
        take_modex(self, upcall, dropped);
    else if (upcall->message.type == MSG_COLLECTIVE || upcall->message.type == MSG_LIST_JOBS)
        ask(self, upcall);
    else if (rank)
        take_ranks_call(self, upcall, rank);
    else
        upcall_complete_with(upcall, REPLY_FAILED);
}

void requests_take_upcalls(struct pmix_requests *self, const char *dropped)
{
    for (struct upcall *upcall; (upcall = upcalls_next());)
        take(self, upcall, dropped);
}
