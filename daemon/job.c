#include "daemon/job.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/events.h"
#include "daemon/pmi/server.h"
#include "daemon/pmix/host.h"
#include "daemon/processes.h"
#include "daemon/start/launch.h"
#include "daemon/stdio/inlet.h"
#include "daemon/stdio/outlet.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/status.h"

struct pid_key {
    char text[16];
};

static struct pid_key key_of(pid_t pid)
{
    struct pid_key key;

    snprintf(key.text, sizeof key.text, "%d", pid);
    return key;
}

void local_job_create(struct keeper *keeper, struct message *message)
{
    struct local_job *job = xmalloc(sizeof *job);

    *job = (struct local_job){
        .keeper = keeper, .spec = &job->spec_message.job, .spec_message = *message};
    *message = (struct message){0};
    TAILQ_INSERT_TAIL(&keeper->jobs, job, link);
}

static bool plan_fits(const struct plan_message *plan, const struct job_message *spec)
{
    for (int i = 0; i < plan->rank_count; i++) {
        const struct plan_rank *proc = &plan->ranks[i];

        if (proc->rank >= spec->size || (i > 0 && proc->rank <= proc[-1].rank) ||
            proc->program >= spec->program_count || spec->programs[proc->program].argv.count == 0)
            return false;
    }
    return plan->version == PLAN_VERSION && plan->rank_count > 0;
}

int local_job_take_plan(struct local_job *job, struct message *message, struct error *err)
{
    if (job->plan || !plan_fits(&message->plan, job->spec))
        return fail(err, "the keeper got a plan that does not fit job %d", job->spec->job);
    if (job->known_to_pmix) /* as a job with no ranks here */
        pmix_host_forget(job->keeper->pmix, job);
    job->plan_message = *message;
    *message = (struct message){0};
    job->plan = &job->plan_message.plan;
    job->rank_count = job->unfinished = job->plan->rank_count;
    job->ranks = xcalloc((size_t)job->rank_count, sizeof *job->ranks);
    for (int i = 0; i < job->rank_count; i++)
        job->ranks[i] = (struct rank){.job = job, .plan = &job->plan->ranks[i]};
    return 0;
}

void local_job_free(struct local_job *job)
{
    if (job->keeper->pmix)
        pmix_host_forget(job->keeper->pmix, job);
    TAILQ_REMOVE(&job->keeper->jobs, job, link);
    pmi_server_free(job->pmi);
    if (job->kill_timer)
        event_free(job->kill_timer);
    strv_clear(&job->defaults);
    message_release(&job->spec_message);
    message_release(&job->plan_message);
    free(job->ranks);
    free(job);
}

struct local_job *local_job_numbered(const struct keeper *keeper, int number)
{
    struct local_job *job;

    TAILQ_FOREACH (job, &keeper->jobs, link)
        if (number > 0 && job->spec->job == number)
            break;
    return job;
}

struct local_job *local_job_named(const struct keeper *keeper, const char *name)
{
    struct local_job *job;

    TAILQ_FOREACH (job, &keeper->jobs, link)
        if (strcmp(job->spec->name, name) == 0)
            break;
    return job;
}

static int compare_with_rank(const void *number, const void *rank)
{
    return *(const int *)number - ((const struct rank *)rank)->plan->rank;
}

struct rank *local_job_rank(const struct local_job *job, int number)
{
    if (job->rank_count == 0 || number < 0)
        return NULL;
    return bsearch(&number, job->ranks, (size_t)job->rank_count, sizeof *job->ranks,
                   compare_with_rank);
}

void local_job_signal(struct local_job *job, int number)
{
    for (int i = 0; i < job->rank_count; i++) {
        const struct rank *rank = &job->ranks[i];

        if (rank->state == RANK_PLANNED || rank->state == RANK_EXITED)
            continue;
        kill(-rank->pid, number);
        if (getpgid(rank->pid) != rank->pid) /* it has left its group */
            kill(rank->pid, number);
    }
}

static void on_grace_over(int fd, short what, void *owner)
{
    (void)fd, (void)what;
    local_job_signal(owner, SIGKILL);
}

/* A process closes its sockets before it can be reaped, so its peers may report its end first. */
static void note_victims(struct local_job *job)
{
    for (int i = 0; i < job->rank_count; i++) {
        struct rank *rank = &job->ranks[i];

        if (rank->state != RANK_EXITED && !rank->killed)
            rank->killed = rank->state == RANK_PLANNED || !process_is_exiting(rank->pid);
    }
}

void local_job_kill(struct local_job *job, int grace_ms)
{
    double kill_time = clock_seconds() + grace_ms / 1e3;

    note_victims(job);
    if (job->launch)
        launch_cancel(job->launch);
    if (job->unfinished == 0 || (job->kill_timer && job->kill_time <= kill_time))
        return;
    if (job->kill_timer == NULL) {
        job->kill_timer = timer_new(job->keeper->base, on_grace_over, job);
        local_job_signal(job, grace_ms ? SIGTERM : SIGKILL);
        local_job_signal(job, SIGCONT);
    }
    job->kill_time = kill_time;
    timer_start(job->kill_timer, grace_ms / 1e3);
}

void rank_started(struct rank *rank, pid_t pid)
{
    rank->pid = pid;
    rank->state = RANK_STARTED;
    table_put(&rank->job->keeper->living, key_of(pid).text, rank);
}

struct sender rank_sender(const struct rank *rank)
{
    return (struct sender){rank->job->spec->job, rank->plan->rank};
}

static void send_state(struct rank *rank, enum rank_state state, int code, int signal)
{
    struct rank_message news = {state, code, signal, rank->killed};

    rank->state = state;
    uplink_send(&rank->job->keeper->uplink,
                &(struct message){.type = MSG_RANK, .from = rank_sender(rank), .rank = news});
}

void rank_report(struct rank *rank, enum rank_state state)
{
    if (rank->state != RANK_EXITED && rank->state != state)
        send_state(rank, state, 0, 0);
}

void rank_condemn(struct rank *rank, const char *why)
{
    struct abort_message abort = {STATUS_FAILED, why, true};

    uplink_send(&rank->job->keeper->uplink,
                &(struct message){.type = MSG_ABORT, .from = rank_sender(rank), .abort = abort});
}

void rank_finish(struct rank *rank, int code, int signal)
{
    struct keeper *keeper = rank->job->keeper;

    if (rank->reader)
        inlet_drop(rank->reader);
    rank->reader = NULL;
    if (rank->job->pmi)
        pmi_server_finish_rank(rank->job->pmi, rank);
    if (keeper->pmix)
        pmix_host_finish_rank(keeper->pmix, rank);
    outlet_drain(keeper->outlet, rank->job->spec->job, rank->plan->rank);
    rank->job->unfinished--;
    send_state(rank, RANK_EXITED, code, signal);
}

void rank_reaped(struct keeper *keeper, pid_t pid, int status)
{
    struct rank *rank = table_remove(&keeper->living, key_of(pid).text);

    if (rank && WIFSIGNALED(status))
        rank_finish(rank, 0, WTERMSIG(status));
    else if (rank)
        rank_finish(rank, WEXITSTATUS(status), 0);
}
