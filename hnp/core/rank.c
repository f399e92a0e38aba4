#include "hnp/core/rank.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/core/barrier.h"
#include "hnp/core/collective.h"
#include "hnp/core/fetch.h"
#include "hnp/core/job.h"
#include "hnp/core/ledger.h"
#include "hnp/core/names.h"
#include "hnp/core/outcome.h"
#include "hnp/core/output.h"
#include "hnp/core/phrase.h"
#include "util/status.h"

/* Open MPI 5 aborts with this when a peer's socket closes, which can be before we hear why. */
enum {
    CODE_PEER_GONE = 14
};

static int host_index(const struct job *job, const struct node *node)
{
    int low = 0, high = job->map ? job->map->host_count : 0;

    /* A pool lists its nodes in the ledger's order. */
    while (low < high) {
        int middle = (low + high) / 2;

        if (job->hosts[middle].node == node)
            return middle;
        if (job->hosts[middle].node->index < node->index)
            low = middle + 1;
        else
            high = middle;
    }
    return -1;
}

static void plan_answered(struct job *job, int host)
{
    job->starting_hosts -= job->hosts[host].starting;
    job->hosts[host].starting = false;
}

static void set_state(struct job *job, int rank, enum rank_state state)
{
    struct rank *self = &job->ranks[rank];

    job->connected += (state == RANK_CONNECTED) - (self->state == RANK_CONNECTED);
    if (state == RANK_CONNECTED && job->connected == 1)
        job->connected_since = job->run->head->now;
    self->has_connected |= state == RANK_CONNECTED;
    self->state = state;
    if (state != RANK_EXITED)
        return;
    job->living--;
    ledger_release(job, rank);
    if (job->departed < 0)
        job->departed = rank;
    if (job->absent < 0 && !self->has_connected)
        job->absent = rank;
}

/* MPI_Init needs every rank of the job. We judge by the ranks' states, because its wait is not
 * always one that reaches us: within a host it is libpmix's, or in shared memory. */
static void check_absence(struct job *job)
{
    if (job->absent < 0 || (job->connected == 0 && !job->parent_waits) || job->doomed)
        return;
    struct phrase absent = phrase_rank(job, job->absent);
    if (job->parent_waits)
        run_fail(job->run, STATUS_FAILED,
                 "%s exited without calling MPI_Init, so its parent's MPI_Comm_spawn cannot return",
                 absent.text);
    else
        job_fail(job, STATUS_FAILED,
                 "%s exited without calling MPI_Init, so the other ranks' MPI_Init cannot return",
                 absent.text);
}

/* Fails whatever was waiting for the rank. */
static void release_waiters(struct job *job, int rank)
{
    check_absence(job);
    barrier_rank_gone(job, rank);
    collectives_rank_gone(job, rank);
    fetches_rank_gone(job, rank);
    lookups_rank_gone(job, rank);
}

int ranks_started(struct job *job, struct node *node, const struct ints *pids, struct error *err)
{
    int index = host_index(job, node);

    if (index < 0 || !job->hosts[index].starting ||
        pids->count != job->map->hosts[index].rank_count)
        return fail(err, "it started ranks of job %d that were not in its plan", job->number);
    for (int i = 0; i < pids->count; i++) {
        int rank = job->map->hosts[index].ranks[i];

        job->ranks[rank].pid = pids->items[i];
        output_announce(job, rank);
        if (job->ranks[rank].state == RANK_PLANNED)
            set_state(job, rank, RANK_STARTED);
    }
    plan_answered(job, index);
    return 0;
}

void ranks_start_failed(struct job *job, int rank, const struct start_failed_message *failed)
{
    int index = job->map->ranks[rank].host;
    const struct map_host *host = &job->map->hosts[index];
    int status = failed->status ? failed->status : STATUS_CANNOT_EXECUTE;

    plan_answered(job, index);
    job->hosts[index].excused = true;
    if (job->spawned || !job->run->options->run.keep_going) {
        job_refuse(job, status, "%s: rank %d: %s", host->name, rank, failed->text);
        return;
    }
    for (int i = 0; !job->doomed && i < host->rank_count; i++) {
        char *what = xasprintf("did not start: %s", failed->text);

        rank_fail(job, host->ranks[i], status, what);
        free(what);
    }
}

static void judge_exit(struct job *job, int rank, const struct rank_message *exit,
                       bool was_connected)
{
    const struct rank *self = &job->ranks[rank];
    int status = self->status ? self->status : STATUS_FAILED;
    char what[128];

    if (exit->signal)
        snprintf(what, sizeof what, "was killed by signal %d (%s)", exit->signal,
                 strsignal(exit->signal));
    else if (exit->code)
        snprintf(what, sizeof what, "exited with status %d", exit->code);
    else if (was_connected)
        snprintf(what, sizeof what, "exited without calling MPI_Finalize");
    else
        return;
    if (!job->doomed)
        rank_fail(job, rank, status, what);
    else if (!exit->killed && !self->has_aborted)
        outcome_revise(job->run, status, "%s %s", phrase_rank(job, rank).text, what);
}

void rank_changed(struct job *job, int rank, const struct rank_message *change)
{
    struct rank *self = &job->ranks[rank];
    bool was_connected = self->state == RANK_CONNECTED;

    /* A child that outlives its rank can still speak on the rank's socket. */
    if (self->state == RANK_EXITED || change->state < RANK_CONNECTED)
        return;
    set_state(job, rank, change->state);
    if (change->state != RANK_EXITED) {
        check_absence(job);
        return;
    }
    self->status = change->signal ? STATUS_SIGNAL_BASE + change->signal : change->code;
    if (!job->hosts[job->map->ranks[rank].host].excused)
        judge_exit(job, rank, change, was_connected);
    release_waiters(job, rank);
}

void rank_aborted(struct job *job, int rank, const struct abort_message *abort)
{
    struct phrase who = phrase_rank(job, rank);
    const char *text = abort->text ? abort->text : "";
    /* Only eight bits survive an exit, and an abort must not turn into a success on the way. */
    int status = abort->code & 0xff ? abort->code & 0xff : abort->code != 0 || abort->by_keeper;

    job->ranks[rank].has_aborted = true;
    if (!job->doomed && !job->run->failed)
        job->run->verdict_is_echo = abort->code == CODE_PEER_GONE;
    if (abort->by_keeper)
        job_fail(job, status, "%s: %s", who.text, text);
    else
        job_fail(job, status, "%s called MPI_Abort with code %d%s%s", who.text, abort->code,
                 *text ? ": " : "", text);
}

static void report_loss(struct job *job, struct node *node, struct ints *lost, const char *why)
{
    struct run *run = job->run;

    if (job->spawned && job->phase < JOB_RUNNING) {
        job_refuse(job, STATUS_HOST_LOST, "%s: %s", node->name, why);
    } else if (lost->count && job->doomed) {
        outcome_revise(run, STATUS_HOST_LOST, "%s: %s; lost %s", node->name, why,
                       phrase_ranks(job, lost).text);
    } else if (lost->count && !run->options->run.keep_going) {
        run_fail(run, STATUS_HOST_LOST, "%s: %s; lost %s", node->name, why,
                 phrase_ranks(job, lost).text);
    } else if (lost->count) {
        run_say(run, "%s: %s; lost %s, and the others go on", node->name, why,
                phrase_ranks(job, lost).text);
        for (int i = 0; i < lost->count; i++)
            outcome_list(job, lost->items[i], STATUS_HOST_LOST, "lost with the host");
    }
}

void ranks_lose_host(struct job *job, struct node *node, const char *why)
{
    int index = host_index(job, node);
    struct ints lost = {0};

    if (index < 0 || job->map->hosts[index].rank_count == 0)
        return;
    const struct map_host *host = &job->map->hosts[index];
    for (int i = 0; i < host->rank_count; i++)
        if (job->ranks[host->ranks[i]].state != RANK_EXITED)
            *APPEND(lost.items, lost.count) = host->ranks[i];
    plan_answered(job, index);
    report_loss(job, node, &lost, why);
    for (int i = 0; i < lost.count; i++)
        job->ranks[lost.items[i]].status = STATUS_HOST_LOST;
    for (int i = 0; i < lost.count; i++)
        set_state(job, lost.items[i], RANK_EXITED);
    for (int i = 0; i < lost.count; i++)
        release_waiters(job, lost.items[i]);
    free(lost.items);
}

void ranks_cancel(struct job *job)
{
    for (int rank = 0; rank < job->map->rank_count; rank++)
        if (job->ranks[rank].state != RANK_EXITED)
            set_state(job, rank, RANK_EXITED);
}
