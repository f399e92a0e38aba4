#include "hnp/launch/ranks.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "hnp/launch/attempts.h"
#include "hnp/launch/job_network.h"
#include "hnp/launch/survival.h"
#include "hnp/report/display.h"
#include "util/alloc.h"
#include "util/status.h"

/* Open MPI 5 aborts with this when a peer's socket closes, which can be before we hear why. */
enum {
    CODE_PEER_GONE = 14
};

/* Lists the rank in the summary of --keep-going. Returns whether it is the first to fail this
 * way. */
static bool list_failure(struct job *job, int rank, int status, const char *what)
{
    request_set_status(job->request, status);
    return failures_add(&job->run->failures, job->number, rank, job_host_of(job, rank)->name, what);
}

enum exit_kind {
    EXIT_FAILED, /* by its own choice, or once it had entered MPI_Finalize */
    EXIT_DIED,
};

/* The run's policy for a rank that ends badly. `what` follows the rank's name in a sentence. */
static void fail_rank(struct job *job, int rank, int status, enum exit_kind kind, const char *what)
{
    struct request *request = job->request;
    bool is_news = true;

    if (request->spec->survives && kind == EXIT_DIED) {
        if (!job->has_finished_rank) /* a rank that has finished has already outlived this death */
            job->run->death_status = status;
    } else if (request->spec->survives) {
        request_set_status(request, status);
    } else if (request->spec->keep_going) {
        is_news = list_failure(job, rank, status, what);
    } else {
        request_fail(request, status, "%s %s", format_rank(job, rank).text, what);
        return;
    }
    if (is_news)
        client_say(&request->client, "%s %s; the others go on", format_rank(job, rank).text, what);
}

/* Fails a job whose MPI_Init waits for a rank that has exited. This is judged from the ranks'
 * states, because the HNP does not see a wait within one host, in libpmix or in shared memory. */
static void check_absence(struct job *job)
{
    if (job->absent < 0 || (job->connected == 0 && !job->spec.parent_waits) || job_is_killing(job))
        return;
    struct label absent = format_rank(job, job->absent);
    if (job->request->spec->keep_going && survival_awaits_meeting(job)) {
        request_set_status(job->request, STATUS_FAILED);
        job_refuse(job, STATUS_FAILED, "%s exited without calling MPI_Init", absent.text);
    } else if (job->spec.parent_waits) {
        request_fail(
            job->request, STATUS_FAILED,
            "%s exited without calling MPI_Init, so its parent's MPI_Comm_spawn cannot return",
            absent.text);
    } else {
        job_fail(job, STATUS_FAILED,
                 "%s exited without calling MPI_Init, so the other ranks' MPI_Init cannot return",
                 absent.text);
    }
}

/* Sends empty packets, so that the client creates the output files of a rank that never prints. */
static void announce_output(struct job *job, int rank)
{
    const struct output_options *options = &job->request->spec->output;
    struct packet empty = {PACKET_DATA, .job = job->number, .rank = rank};

    if (options->stdout_pattern || options->stderr_pattern)
        for (empty.kind = FRAME_STDOUT; empty.kind <= FRAME_STDERR; empty.kind++)
            client_tell_output(&job->request->client, &empty);
}

static void take_start(struct job *job, int index, const struct started_reply *started)
{
    const struct map_host *host = &job->map->hosts[index];

    for (int i = 0; i < host->rank_count; i++) {
        struct rank *rank = &job->ranks[host->ranks[i]];

        rank->pid = started->pids.items[i];
        if (rank->state == RANK_PLANNED)
            rank->state = RANK_STARTED;
        announce_output(job, host->ranks[i]);
    }
    keeper_ref_set_spool(job_keeper(job, index), started->spool);
    if (started->work)
        keeper_ref_set_work(job_keeper(job, index), started->work);
    if (started->unbound)
        display_unbound(job, job->hosts[index].host);
}

static void take_failed_start(struct job *job, int index, const struct message *reply)
{
    const struct map_host *host = &job->map->hosts[index];
    int rank = host->ranks[reply->started.failed_index];
    int status = reply->started.exit_status ? reply->started.exit_status : STATUS_CANNOT_EXECUTE;

    if (job->spawned || !job->request->spec->keep_going) {
        bool follows_colon =
            !job->spawned && job->map->ranks[rank].program > 0 && status == STATUS_NOT_FOUND;

        attempt_blame(job, job->hosts[index].host);
        job_refuse(job, status, "%s: rank %d: %s%s", host->name, rank, reply->problem,
                   follows_colon ? COLON_HINT : "");
        return;
    }
    CLEANUP_FREE char *what = xasprintf("did not start: %s", reply->problem);
    for (int i = 0; !job_is_killing(job) && i < host->rank_count; i++)
        fail_rank(job, host->ranks[i], status, EXIT_FAILED, what);
}

void ranks_take_plan_reply(void *job_host, const struct message *reply)
{
    struct job_host *at = job_host;
    struct job *job = at->job;
    int index = (int)(at - job->hosts), count = job->map->hosts[index].rank_count;

    job->starting_hosts--;
    at->failed_to_start = reply->status == REPLY_FAILED;
    strv_add_all(&at->notes, &reply->started.notes);
    if (reply->status == REPLY_OK && reply->started.pids.count == count)
        take_start(job, index, &reply->started);
    else if (at->failed_to_start && reply->problem && reply->started.failed_index < count)
        take_failed_start(job, index, reply);
    else if (reply->status != REPLY_LOST)
        registry_cut_off(at->host, &(struct error){"it started ranks that were not in its plan"});
}

static void judge_exit(struct job *job, int rank, const struct rank_message *exit,
                       enum rank_state before)
{
    const struct rank *self = &job->ranks[rank];
    int status = self->status ? self->status : STATUS_FAILED;
    /* A wrapper script reports that its program was killed by exiting with 128 + the signal. */
    bool has_died = before != RANK_FINALIZED && status > STATUS_SIGNAL_BASE &&
                    status < STATUS_SIGNAL_BASE + NSIG;
    char what[512];

    if (exit->memory_kill)
        snprintf(what, sizeof what, "%s", exit->memory_kill);
    else if (exit->signal)
        snprintf(what, sizeof what, "was killed by signal %d (%s)%s%s", exit->signal,
                 strsignal(exit->signal), exit->core ? " and dumped core " : "",
                 exit->core ? exit->core : "");
    else if (exit->code)
        snprintf(what, sizeof what, "exited with status %d", exit->code);
    else if (before == RANK_CONNECTED)
        snprintf(what, sizeof what, "exited without calling MPI_Finalize");
    else
        return;
    bool is_own_doing = !exit->killed && !self->has_aborted;

    /* A peer's abort over this death may have ended the job before we hear of the death. */
    if (!job_is_killing(job) || (has_died && is_own_doing && survival_is_on(job->request)))
        fail_rank(job, rank, status, has_died ? EXIT_DIED : EXIT_FAILED, what);
    else if (is_own_doing)
        request_revise_failure(job->request, status, "%s %s", format_rank(job, rank).text, what);
}

void rank_changed(struct job *job, struct exchange *exchange, int rank,
                  const struct rank_message *change)
{
    enum rank_state before = job->ranks[rank].state;

    /* A child that outlives its rank can still speak on the rank's socket. */
    if (before == RANK_EXITED || change->state < RANK_CONNECTED)
        return;
    if (change->state == RANK_CONNECTED)
        job_network_note_need(job, rank, change->unserved);
    if (change->state != RANK_EXITED) {
        job_set_rank_state(job, rank, change->state);
        if (job->spawn.spawn.preput_count && !change->lacks_parent)
            job->has_met_parent = true;
        if (change->state == RANK_CONNECTED)
            modex_rank_connected(&exchange->modex, job, rank);
        client_expect_help(&job->request->client, &job->request->spec->output);
        check_absence(job);
        return;
    }
    job_rank_exited(job, rank, change->signal ? STATUS_SIGNAL_BASE + change->signal : change->code);
    if (job->request->spec->reports_usage && change->usage.peak_kib)
        *APPEND(job->run->usage, job->run->usage_count) =
            (struct usage_record){{job->number, rank}, job_host_of(job, rank), change->usage};
    if (!job->hosts[job->map->ranks[rank].host].failed_to_start)
        judge_exit(job, rank, change, before);
    if (job->ranks[rank].status == 0 && before != RANK_CONNECTED && !job_is_killing(job))
        job->run->death_status = 0;
    survival_ranks_gone(job, exchange, &(struct ints){&rank, 1});
    check_absence(job);
    exchange_rank_gone(exchange, job, rank);
}

void rank_aborted(struct job *job, int rank, const struct abort_message *abort)
{
    struct label who = format_rank(job, rank);
    const char *text = abort->text ? abort->text : "";
    /* Only eight bits survive an exit, and an abort must not turn into a success on the way. */
    int status = abort->code & 0xff ? abort->code & 0xff : abort->code != 0 || abort->by_keeper;
    CLEANUP_FREE char *what = abort->by_keeper
                                  ? xasprintf("%s: %s", who.text, text)
                                  : xasprintf("%s called MPI_Abort with code %d%s%s", who.text,
                                              abort->code, *text ? ": " : "", text);

    job->ranks[rank].has_aborted = true;
    bool is_excused = abort->code == CODE_PEER_GONE && survival_fail_spawn(job);

    if (!is_excused && !job_is_killing(job)) {
        if (!job->request->failed && abort->code == CODE_PEER_GONE)
            job->request->may_be_secondary = true;
        job_fail(job, status, "%s", what);
    } else if (!abort->killed && abort->code != CODE_PEER_GONE) {
        request_revise_failure(job->request, status, "%s", what);
    }
}

static void report_loss(struct job *job, struct host *host, struct ints *lost, const char *why)
{
    struct request *request = job->request;

    if (job->spawned && job->phase < JOB_RUNNING) {
        job_refuse(job, STATUS_HOST_LOST, "%s: %s", host->name, why);
        return;
    }
    if (lost->count == 0)
        return;
    CLEANUP_FREE char *text =
        xasprintf("%s: %s; lost %s", host->name, why, format_ranks(job, lost).text);
    if (job_is_killing(job)) {
        request_revise_failure(request, STATUS_HOST_LOST, "%s", text);
    } else if (request->spec->is_elastic ||
               (!request->spec->survives && !request->spec->keep_going)) {
        request_fail(request, STATUS_HOST_LOST, "%s", text);
    } else if (request->spec->survives) {
        client_say(&request->client, "%s, and the others go on", text);
        for (int i = 0; i < lost->count; i++)
            if (job->ranks[lost->items[i]].state == RANK_FINALIZED) /* nobody can make up for it */
                request_set_status(request, STATUS_HOST_LOST);
            else
                job->run->death_status = STATUS_HOST_LOST;
    } else {
        client_say(&request->client, "%s, and the others go on", text);
        for (int i = 0; i < lost->count; i++)
            list_failure(job, lost->items[i], STATUS_HOST_LOST, "lost with the host");
    }
}

void ranks_lose_host(struct job *job, struct exchange *exchange, struct host *host, const char *why)
{
    int index = job_host_index(job, host);
    struct ints lost = {0};

    if (index < 0 || job->map->hosts[index].rank_count == 0)
        return;
    const struct map_host *mapped = &job->map->hosts[index];
    for (int i = 0; i < mapped->rank_count; i++)
        if (job->ranks[mapped->ranks[i]].state != RANK_EXITED)
            *APPEND(lost.items, lost.count) = mapped->ranks[i];
    report_loss(job, host, &lost, why);
    for (int i = 0; i < lost.count; i++)
        job_rank_exited(job, lost.items[i], STATUS_HOST_LOST);
    survival_ranks_gone(job, exchange, &lost);
    if (lost.count)
        check_absence(job);
    for (int i = 0; i < lost.count; i++)
        exchange_rank_gone(exchange, job, lost.items[i]);
    free(lost.items);
}

void ranks_cancel(struct job *job)
{
    for (int rank = 0; rank < job->map->rank_count; rank++)
        if (job->ranks[rank].state != RANK_EXITED)
            job_rank_exited(job, rank, 0);
}
