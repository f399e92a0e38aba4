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
#include "daemon/orders.h"
#include "daemon/pmix/host.h"
#include "daemon/processes.h"
#include "daemon/signals.h"
#include "daemon/start/environment.h"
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
    if (keeper->run->keep_detached && !keeper->killed)
        keeper->estate->left_detached = processes_any_child();
    else
        processes_kill_children(&(struct ints){0});
    if (keeper->pmix)
        pmix_host_settle(keeper->pmix);
    estate_clear(keeper->estate);
    outlet_seal(keeper->outlet);
}

/* Tells the HNP that losing this host from here on would lose no output. That matters only
 * once no rank is left. */
static void report_drained(struct keeper *keeper)
{
    const struct local_job *job;

    if (keeper->plans_drained == keeper->plans || keeper->living.count ||
        !outlet_is_over(keeper->outlet))
        return;
    TAILQ_FOREACH (job, &keeper->jobs, link)
        if (job->launch)
            return;
    keeper->plans_drained = keeper->plans;
    uplink_send(&keeper->uplink,
                &(struct message){.type = MSG_DRAINED, .drained = {keeper->plans}});
}

/* Takes every step towards the run's end that is now possible. Returns whether that was the last,
 * or whether a keeper without a run is to exit. */
static bool advance(struct keeper *keeper)
{
    bool unheard = keeper->uplink.wire == NULL;

    if (keeper->stage == KEEPER_VACANT)
        return unheard;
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

void keeper_end_run(struct keeper *keeper)
{
    struct local_job *job;

    if (keeper->stage != KEEPER_RUNNING)
        return;
    keeper->stage = KEEPER_KILLING;
    TAILQ_FOREACH (job, &keeper->jobs, link)
        local_job_kill(job, GRACE_MS);
}

void keeper_give_up(struct keeper *keeper, const char *why)
{
    if (keeper->stage != KEEPER_VACANT && !keeper->estate->cause.text[0])
        error_set(&keeper->estate->cause, "%s", why);
    uplink_close(&keeper->uplink);
    keeper->killed = true;
    keeper_end_run(keeper);
}

/* Keeps the message, and leaves an empty one in its place. */
static void begin_run(struct keeper *keeper, int id, struct message *message)
{
    keeper->run_message = *message;
    *message = (struct message){0};
    keeper->run = &keeper->run_message.run;
    keeper->stage = KEEPER_RUNNING;
    keeper->uplink.run = id;
    estate_begin(keeper->estate, keeper->run->name);
    TAILQ_INIT(&keeper->jobs);
    environment_of_run(&keeper->env, environ, keeper->run);
    keeper->outlet = outlet_create(keeper->base, &keeper->uplink, keeper->run->window);
    keeper->inlet = inlet_create(keeper->base, &keeper->uplink);
    keeper->linger = timer_new(keeper->base, on_linger_over, keeper);
    if (offers_pmix(keeper->run->offer))
        keeper->pmix = pmix_host_create(keeper);
}

/* Leaves the keeper as it was before the run. */
static void forget_run(struct keeper *keeper)
{
    struct wire *wire = keeper->uplink.wire;

    while (!TAILQ_EMPTY(&keeper->jobs))
        local_job_free(TAILQ_FIRST(&keeper->jobs));
    pmix_host_free(keeper->pmix);
    inlet_free(keeper->inlet);
    outlet_free(keeper->outlet);
    uplink_cancel(&keeper->uplink, NULL);
    table_clear(&keeper->living, NULL);
    strv_clear(&keeper->env);
    event_free(keeper->linger);
    message_release(&keeper->run_message);
    *keeper = (struct keeper){.base = keeper->base, .node = keeper->node, .estate = keeper->estate};
    uplink_init(&keeper->uplink, wire);
}

/* Frames for its last run may still be on their way, and are dropped. */
static void on_frame(void *owner, const struct frame *frame)
{
    struct keeper *keeper = owner;
    bool is_current = frame->run == keeper->uplink.run;
    struct message message;
    struct error err;

    if (frame->kind == FRAME_STDIN) {
        if (is_current)
            inlet_feed(keeper->inlet, frame->data);
        return;
    }
    if (message_from_frame(frame, &message, &err) < 0) {
        keeper_give_up(keeper, err.text);
        return;
    }
    if (is_current)
        orders_obey(keeper, &message);
    else if (keeper->stage == KEEPER_VACANT && message.type == MSG_RUN)
        begin_run(keeper, frame->run, &message);
    message_release(&message);
}

static void on_closed(void *owner, const char *why)
{
    keeper_give_up(owner, why ? why : "the keeper lost its daemon");
}

static void on_signal(void *owner, int number)
{
    struct keeper *keeper = owner;
    int status;

    if (number != SIGCHLD)
        keeper_give_up(keeper,
                       number == SIGHUP ? "the keeper got SIGHUP" : "the keeper got SIGTERM");
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        rank_reaped(keeper, pid, status);
    report_drained(keeper); /* within this turn, to share a packet with the last exit */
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

static bool has_loaded_libpmix(const struct keeper *keeper)
{
    return keeper->pmix && pmix_host_is_started(keeper->pmix);
}

/* libpmix's state and faults, and any child that is left, must not meet another run. */
static bool can_take_another_run(const struct keeper *keeper)
{
    return keeper->uplink.wire && !has_loaded_libpmix(keeper) && !processes_any_child();
}

static void serve(struct keeper *keeper)
{
    for (;;) {
        while (!advance(keeper))
            event_base_loop(keeper->base, EVLOOP_ONCE);
        if (!can_take_another_run(keeper))
            return;
        forget_run(keeper);
        uplink_send(&keeper->uplink, &(struct message){.type = MSG_DONE});
    }
}

_Noreturn void keeper_main(int fd, const struct node *node, struct estate *estate)
{
    static const struct wire_handler handler = {on_frame, on_closed};
    struct keeper keeper = {.node = node, .estate = estate};

    leave_daemon(fd);
    keeper.base = must_have(event_base_new());
    uplink_init(&keeper.uplink, wire_open(keeper.base, SOCKET_FD, SOCKET_FD, &handler, &keeper));
    struct signals *signals = signals_watch(keeper.base, on_signal, &keeper);

    serve(&keeper);
    int status = estate->cause.text[0] ? STATUS_FAILED : 0;
    if (keeper.uplink.wire)
        say_goodbye(keeper.uplink.wire);
    if (has_loaded_libpmix(&keeper))
        _exit(status); /* its threads still run, and stopping them gains nothing */
    if (keeper.stage != KEEPER_VACANT)
        forget_run(&keeper);
    uplink_close(&keeper.uplink);
    signals_free(signals);
    event_base_free(keeper.base);
    exit(status);
}
