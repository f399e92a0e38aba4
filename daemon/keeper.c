#include "daemon/keeper.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/events.h"
#include "daemon/job.h"
#include "daemon/pmi/server.h"
#include "daemon/pmix/host.h"
#include "daemon/processes.h"
#include "daemon/signals.h"
#include "daemon/start/environment.h"
#include "daemon/start/launch.h"
#include "daemon/start/preload.h"
#include "daemon/start/probe.h"
#include "daemon/stdio/inlet.h"
#include "daemon/stdio/outlet.h"
#include "util/alloc.h"
#include "util/status.h"

enum {
    SOCKET_FD = STDERR_FILENO + 1,
    GRACE_MS = 1000,       /* from SIGTERM to SIGKILL, when the keeper itself ends the run */
    LINGER_MS = 500,       /* for the ranks' children to finish writing */
    LINGER_BYTES = 4 << 20 /* so much of that may take longer, if it is credit they wait for */
};

static void clear_away(struct keeper *keeper)
{
    keeper->stage = KEEPER_DRAINING;
    event_del(keeper->linger);
    keeper->estate->left_detached = keeper->run->keep_detached && !keeper->killed;
    if (!keeper->estate->left_detached)
        processes_kill_children(&(struct ints){0});
    if (keeper->pmix)
        pmix_host_settle(keeper->pmix);
    estate_clear(keeper->estate);
    outlet_seal(keeper->outlet);
}

/* Tells the HNP that losing this host from here on would lose no output. */
static void report_drained(struct keeper *keeper)
{
    const struct local_job *job;

    if (keeper->plans_drained == keeper->plans || !outlet_is_over(keeper->outlet))
        return;
    TAILQ_FOREACH (job, &keeper->jobs, link)
        if (job->launch)
            return;
    keeper->plans_drained = keeper->plans;
    uplink_send(&keeper->uplink,
                &(struct message){.type = MSG_DRAINED, .drained = {keeper->plans}});
}

/* Takes every step towards the exit that is now possible. Returns whether that was the last. */
static bool advance(struct keeper *keeper)
{
    bool unheard = keeper->uplink.wire == NULL;

    report_drained(keeper);
    if (keeper->stage == KEEPER_KILLING && keeper->living.count == 0) {
        keeper->stage = KEEPER_LINGERING;
        outlet_mark(keeper->outlet);
        timer_start(keeper->linger, LINGER_MS / 1e3);
    }
    if (keeper->stage == KEEPER_LINGERING && (unheard || outlet_is_over(keeper->outlet)))
        clear_away(keeper);
    return keeper->stage == KEEPER_DRAINING && (unheard || outlet_is_over(keeper->outlet));
}

static void on_linger_over(int fd, short what, void *owner)
{
    struct keeper *keeper = owner;

    (void)fd, (void)what;
    if (!keeper->killed && outlet_was_held_back(keeper->outlet, LINGER_BYTES))
        timer_start(keeper->linger, LINGER_MS / 1e3);
    else
        clear_away(keeper);
}

static void kill_jobs(struct keeper *keeper, const struct kill_message *order)
{
    struct local_job *job;

    keeper->killed |= order->job == 0;
    TAILQ_FOREACH (job, &keeper->jobs, link)
        if (order->job == 0 || order->job == job->spec->job)
            local_job_kill(job, order->grace_ms);
}

static void end_run(struct keeper *keeper)
{
    struct local_job *job;

    if (keeper->stage != KEEPER_RUNNING)
        return;
    keeper->stage = KEEPER_KILLING;
    TAILQ_FOREACH (job, &keeper->jobs, link)
        local_job_kill(job, GRACE_MS);
}

/* Ends the run unasked. The HNP hears of it once, from the daemon, and not rank by rank. */
static void give_up(struct keeper *keeper, const char *why)
{
    if (!keeper->estate->cause.text[0])
        error_set(&keeper->estate->cause, "%s", why);
    uplink_close(&keeper->uplink);
    keeper->killed = true;
    end_run(keeper);
}

static void signal_ranks(struct keeper *keeper, int number)
{
    struct local_job *job;

    if (number == SIGSTOP || number == SIGCONT)
        keeper->paused = number == SIGSTOP;
    TAILQ_FOREACH (job, &keeper->jobs, link) {
        local_job_signal(job, number);
        if (number == SIGCONT && job->launch)
            launch_resume(job->launch);
    }
}

static void take_plan(struct keeper *keeper, struct message *message)
{
    struct local_job *job = local_job_numbered(keeper, message->plan.job);
    struct error err;

    keeper->plans++;
    if (job == NULL || keeper->stage != KEEPER_RUNNING)
        give_up(keeper, "the keeper got a plan for a job that it does not know");
    else if (local_job_take_plan(job, message, &err) < 0)
        give_up(keeper, err.text);
    else
        launch_begin(job);
}

static void forget(struct keeper *keeper, const char *name)
{
    struct local_job *job = local_job_named(keeper, name);

    if (job && job->unfinished == 0)
        local_job_free(job);
}

static void release(struct keeper *keeper, const struct message *message)
{
    struct local_job *job = local_job_numbered(keeper, message->release.job);

    if (job && job->pmi)
        pmi_server_release(job->pmi, message->data, message->release.partial);
}

static void fetch(struct keeper *keeper, const struct message *message)
{
    if (keeper->pmix)
        pmix_host_fetch(keeper->pmix, message->id, &message->fetch);
    else
        uplink_answer(&keeper->uplink, message->id, REPLY_NOT_FOUND, NULL);
}

/* A handler that keeps the message leaves an empty one in its place. */
static void obey(struct keeper *keeper, struct message *message)
{
    switch (message->type) {
    case MSG_JOB:
        if (local_job_named(keeper, message->job.name) == NULL)
            local_job_create(keeper, message);
        break;
    case MSG_PLAN:
        take_plan(keeper, message);
        break;
    case MSG_FORGET:
        forget(keeper, message->text.text);
        break;
    case MSG_SIGNAL:
        signal_ranks(keeper, message->signal.number);
        break;
    case MSG_KILL:
        kill_jobs(keeper, &message->kill);
        break;
    case MSG_FILE:
        preload_store(keeper, message);
        break;
    case MSG_PROBE:
        probe_answer(keeper, message);
        break;
    case MSG_END:
        end_run(keeper);
        break;
    case MSG_RELEASE:
        release(keeper, message);
        break;
    case MSG_FETCH:
        fetch(keeper, message);
        break;
    case MSG_CREDIT:
        outlet_credit(keeper->outlet, message->credit.stream, message->credit.bytes);
        break;
    case MSG_REPLY:
        uplink_take_reply(&keeper->uplink, message);
        break;
    default:
        give_up(keeper, "the keeper got a message that is not meant for it");
    }
}

static void on_frame(void *owner, const struct frame *frame)
{
    struct keeper *keeper = owner;
    struct message message;
    struct error err;

    if (frame->kind == FRAME_STDIN) {
        inlet_feed(keeper->inlet, frame->data);
    } else if (message_from_frame(frame, &message, &err) < 0) {
        give_up(keeper, err.text);
    } else {
        obey(keeper, &message);
        message_release(&message);
    }
}

static void on_closed(void *owner, const char *why)
{
    give_up(owner, why ? why : "the keeper lost its daemon");
}

static void on_signal(void *owner, int number)
{
    struct keeper *keeper = owner;
    int status;

    if (number != SIGCHLD)
        give_up(keeper, number == SIGHUP ? "the keeper got SIGHUP" : "the keeper got SIGTERM");
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        rank_reaped(keeper, pid, status);
}

/* In a session of its own, the keeper outlives a signal to the daemon's group. */
static void leave_daemon(int fd)
{
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (fd != SOCKET_FD)
        dup3(fd, SOCKET_FD, O_CLOEXEC);
    closefrom(SOCKET_FD + 1);
}

/* Waits for the daemon to hang up first, lest a write of its own fail before it has read all. */
static void say_goodbye(struct wire *wire)
{
    char unwanted[4096];

    wire_flush(wire, INT_MAX / 1000.0);
    shutdown(SOCKET_FD, SHUT_WR);
    fcntl(SOCKET_FD, F_SETFL, 0);
    while (read(SOCKET_FD, unwanted, sizeof unwanted) > 0)
        continue;
}

static void free_parts(struct keeper *keeper)
{
    while (!TAILQ_EMPTY(&keeper->jobs))
        local_job_free(TAILQ_FIRST(&keeper->jobs));
    pmix_host_free(keeper->pmix);
    inlet_free(keeper->inlet);
    outlet_free(keeper->outlet);
    uplink_close(&keeper->uplink);
    table_clear(&keeper->living, NULL);
    strv_clear(&keeper->env);
    event_free(keeper->linger);
    event_base_free(keeper->base);
}

_Noreturn void keeper_main(int fd, int id, const struct run_message *run, const struct node *node,
                           struct estate *estate)
{
    static const struct wire_handler handler = {on_frame, on_closed};
    struct keeper keeper = {.run = run, .node = node, .estate = estate};

    leave_daemon(fd);
    keeper.base = must_have(event_base_new());
    TAILQ_INIT(&keeper.jobs);
    uplink_init(&keeper.uplink, wire_open(keeper.base, SOCKET_FD, SOCKET_FD, &handler, &keeper),
                id);
    environment_of_run(&keeper.env, environ, run);
    keeper.outlet = outlet_create(keeper.base, &keeper.uplink, run->window);
    keeper.inlet = inlet_create(keeper.base, &keeper.uplink);
    keeper.linger = timer_new(keeper.base, on_linger_over, &keeper);
    if (offers_pmix(run->offer))
        keeper.pmix = pmix_host_create(&keeper);
    struct signals *signals = signals_watch(keeper.base, on_signal, &keeper);

    while (!advance(&keeper))
        event_base_loop(keeper.base, EVLOOP_ONCE);

    int status = estate->cause.text[0] ? STATUS_FAILED : 0;
    if (keeper.uplink.wire)
        say_goodbye(keeper.uplink.wire);
    if (keeper.pmix && pmix_host_is_started(keeper.pmix))
        _exit(status); /* libpmix's threads still run, and stopping them gains nothing */
    signals_free(signals);
    free_parts(&keeper);
    exit(status);
}
