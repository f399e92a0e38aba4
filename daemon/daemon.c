#include "daemon/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/events.h"
#include "daemon/keeper.h"
#include "daemon/processes.h"
#include "daemon/signals.h"
#include "util/alloc.h"
#include "util/clock.h"
#include "util/status.h"

enum {
    KEEPER_PATIENCE_SECONDS = 8 /* for a keeper to end its run once the channel is gone */
};

/* A run is over when its keeper has been reaped and all that it wrote has been passed on. */
struct run {
    LIST_ENTRY(run) link;
    struct daemon *daemon;
    int id;
    pid_t keeper;      /* 0 once reaped */
    struct wire *wire; /* NULL once closed */
    struct estate *estate;
};

struct daemon {
    struct event_base *base;
    struct node node;
    struct wire *channel; /* NULL once it has ended */
    int channel_in;
    LIST_HEAD(, run) runs;
    struct ints detached; /* the sessions of what --keep-detached has spared */
    struct configure_message timing;
    struct event *heartbeat, *silence, *impatience;
    int status;
};

static void send_done(struct daemon *daemon, int run, const char *text)
{
    struct frame frame;

    if (daemon->channel == NULL)
        return;
    char *head = message_to_frame(&(struct message){.type = MSG_DONE, .done = {text}}, run, &frame);
    frame.in_order = true;
    wire_send(daemon->channel, &frame);
    free(head);
}

static void exit_if_idle(struct daemon *daemon)
{
    if (daemon->channel == NULL && LIST_EMPTY(&daemon->runs))
        event_base_loopbreak(daemon->base);
}

static void finish_if_over(struct run *run)
{
    struct daemon *daemon = run->daemon;
    const char *cause = run->estate->cause.text;

    if (run->keeper || run->wire)
        return;
    send_done(daemon, run->id, cause[0] ? cause : NULL);
    LIST_REMOVE(run, link);
    estate_free(run->estate);
    free(run);
    exit_if_idle(daemon);
}

static void on_keeper_frame(void *owner, const struct frame *frame)
{
    struct run *run = owner;

    wire_send(run->daemon->channel, frame);
}

static void on_keeper_closed(void *owner, const char *why)
{
    struct run *run = owner;

    (void)why; /* its exit status says more */
    wire_close(run->wire);
    run->wire = NULL;
    finish_if_over(run);
}

/* Keepers lead sessions of their own, so the session tells their processes from a dead one's. */
static void kill_orphans(struct daemon *daemon)
{
    struct ints spared = {0};
    struct run *run;

    for (int i = 0; i < daemon->detached.count; i++)
        *APPEND(spared.items, spared.count) = daemon->detached.items[i];
    LIST_FOREACH (run, &daemon->runs, link)
        if (run->keeper)
            *APPEND(spared.items, spared.count) = run->keeper;
    *APPEND(spared.items, spared.count) = getsid(0); /* a keeper that has only just been forked */
    processes_kill_children(&spared);
    free(spared.items);
}

static struct run *run_kept_by(const struct daemon *daemon, pid_t pid)
{
    struct run *run;

    LIST_FOREACH (run, &daemon->runs, link)
        if (run->keeper == pid)
            break;
    return run;
}

static void note_detached(struct daemon *daemon)
{
    struct process *below;
    int count = processes_below(&below);

    daemon->detached.count = 0;
    for (int i = 0; i < count; i++)
        if (below[i].parent == getpid() && !run_kept_by(daemon, below[i].pid))
            *APPEND(daemon->detached.items, daemon->detached.count) = below[i].session;
    free(below);
}

static void keeper_exited(struct run *run, int status)
{
    struct estate *estate = run->estate;

    run->keeper = 0;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        error_set(&estate->cause, "libpmix was stuck for %d s; try another with --pmix-library",
                  LIBRARY_PATIENCE_SECONDS);
    else if (WIFSIGNALED(status))
        error_set(&estate->cause, "the keeper was killed by signal %d (%s)", WTERMSIG(status),
                  strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != 0 && !estate->cause.text[0])
        error_set(&estate->cause, "the keeper exited with status %d", WEXITSTATUS(status));
    if (status != 0)
        kill_orphans(run->daemon);
    else if (estate->left_detached)
        note_detached(run->daemon);
    estate_clear(estate);
}

static void reap(struct daemon *daemon)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct run *run = run_kept_by(daemon, pid);

        if (run)
            keeper_exited(run, status);
    }
    for (struct run *run = LIST_FIRST(&daemon->runs), *next; run; run = next) {
        next = LIST_NEXT(run, link);
        finish_if_over(run);
    }
}

/* Returns our end of the keeper's socket, or -1 and errno. */
static int fork_keeper(struct run *run, const struct run_message *description)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    run->keeper = fork();
    if (run->keeper == 0)
        keeper_main(ends[1], run->id, description, &run->daemon->node, run->estate);
    close(ends[1]);
    if (run->keeper > 0)
        return ends[0];
    close(ends[0]);
    run->keeper = 0;
    return -1;
}

static void start_run(struct daemon *daemon, int id, const struct run_message *description)
{
    static const struct wire_handler handler = {on_keeper_frame, on_keeper_closed};
    struct run *run = xmalloc(sizeof *run);

    *run = (struct run){.daemon = daemon, .id = id, .estate = estate_create(description->name)};
    LIST_INSERT_HEAD(&daemon->runs, run, link);
    int fd = fork_keeper(run, description);
    if (fd >= 0) {
        run->wire = wire_open(daemon->base, fd, fd, &handler, run);
        return;
    }
    error_set(&run->estate->cause,
              "cannot start a keeper: %s; raise the limit on processes (ulimit -u) or open files "
              "(ulimit -n)",
              strerror(errno));
    finish_if_over(run);
}

/* A keeper takes the end of its socket as the order to end its run. */
static void shut_down(struct daemon *daemon, const char *why)
{
    if (daemon->channel == NULL)
        return;
    if (why) {
        complain("%s", why);
        daemon->status = STATUS_FAILED;
    }
    wire_close(daemon->channel);
    daemon->channel = NULL;
    event_del(daemon->heartbeat);
    event_del(daemon->silence);
    timer_start(daemon->impatience, KEEPER_PATIENCE_SECONDS);
    for (struct run *run = LIST_FIRST(&daemon->runs), *next; run; run = next) {
        next = LIST_NEXT(run, link);
        on_keeper_closed(run, NULL);
    }
    exit_if_idle(daemon);
}

static void on_impatience(int fd, short what, void *owner)
{
    struct daemon *daemon = owner;
    struct run *run;

    (void)fd, (void)what;
    LIST_FOREACH (run, &daemon->runs, link)
        kill(run->keeper, SIGKILL);
}

static void on_heartbeat(int fd, short what, void *owner)
{
    struct daemon *daemon = owner;

    (void)fd, (void)what;
    wire_send_message(daemon->channel, 0, &(struct message){.type = MSG_HEARTBEAT});
    timer_start(daemon->heartbeat, daemon->timing.heartbeat_ms / 1e3);
}

static void on_silence(int fd, short what, void *owner)
{
    struct daemon *daemon = owner;
    double limit = daemon->timing.link_timeout_ms / 1e3;
    double left = wire_last_heard(daemon->channel) + limit - clock_seconds();
    struct pollfd channel = {.fd = daemon->channel_in, .events = POLLIN};

    (void)fd, (void)what;
    if (left > 0)
        timer_start(daemon->silence, left);
    else if (poll(&channel, 1, 0) != 0) /* it was we who were stopped or starved */
        timer_start(daemon->silence, limit);
    else
        shut_down(daemon, "the daemon heard nothing from muster within the link timeout");
}

static void configure(struct daemon *daemon, const struct configure_message *timing)
{
    daemon->timing = *timing;
    event_del(daemon->heartbeat);
    event_del(daemon->silence);
    if (timing->heartbeat_ms)
        timer_start(daemon->heartbeat, timing->heartbeat_ms / 1e3);
    if (timing->link_timeout_ms)
        timer_start(daemon->silence, timing->link_timeout_ms / 1e3);
}

static void obey(struct daemon *daemon, const struct message *message)
{
    char *text = NULL;

    if (message->type == MSG_CONFIGURE)
        configure(daemon, &message->configure);
    else if (message->type == MSG_TOPOLOGY)
        text = topology_encode(daemon->node.topology);
    else
        return;
    struct message reply = {.type = MSG_REPLY, .id = message->id, .reply = {.text = text}};
    if (text || message->id)
        wire_send_message(daemon->channel, 0, &reply);
    free(text);
}

static void on_channel_frame(void *owner, const struct frame *frame)
{
    struct daemon *daemon = owner;
    struct message message;
    struct error err;
    struct run *run;

    LIST_FOREACH (run, &daemon->runs, link) {
        if (run->id == frame->run) {
            if (run->wire)
                wire_send(run->wire, frame);
            return;
        }
    }
    if (frame->kind != FRAME_MESSAGE)
        return;
    if (message_from_frame(frame, &message, &err) < 0) {
        shut_down(daemon, err.text);
        return;
    }
    if (frame->run == 0)
        obey(daemon, &message);
    else if (message.type == MSG_RUN)
        start_run(daemon, frame->run, &message.run);
    message_release(&message);
}

static void on_channel_closed(void *owner, const char *why)
{
    (void)why; /* whoever could read it has gone */
    shut_down(owner, NULL);
}

static void on_signal(void *owner, int number)
{
    if (number == SIGCHLD)
        reap(owner);
    else
        shut_down(owner, number == SIGHUP ? "the daemon got SIGHUP" : "the daemon got SIGTERM");
}

/* Moves the channel off stdin and stdout, where a library's stray print would corrupt it. */
static int open_channel(struct daemon *daemon, struct error *err)
{
    static const struct wire_handler handler = {on_channel_frame, on_channel_closed};
    int null = open("/dev/null", O_RDWR); /* and stands in for a closed stderr */
    int in = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int out = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

    if (null < 0 || in < 0 || out < 0)
        return fail(err, "the daemon cannot use its channel: %s", strerror(errno));
    dprintf(out, "%s", DAEMON_MARKER); /* if the HNP has gone, the wire will tell */
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    if (null > STDERR_FILENO)
        close(null);
    daemon->channel_in = in;
    daemon->channel = wire_open(daemon->base, in, out, &handler, daemon);
    return 0;
}

static void serve(struct daemon *daemon)
{
    struct signals *signals = signals_watch(daemon->base, on_signal, daemon);

    daemon->heartbeat = timer_new(daemon->base, on_heartbeat, daemon);
    daemon->silence = timer_new(daemon->base, on_silence, daemon);
    daemon->impatience = timer_new(daemon->base, on_impatience, daemon);
    node_send_hello(&daemon->node, daemon->channel);
    event_base_dispatch(daemon->base);
    event_free(daemon->heartbeat);
    event_free(daemon->silence);
    event_free(daemon->impatience);
    signals_free(signals);
}

int daemon_main(void)
{
    struct daemon daemon = {.base = must_have(event_base_new())};
    struct error err;

    signals_take_over();
    prctl(PR_SET_NAME, "muster"); /* not "exe", nor the name of a cached copy */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (node_open(&daemon.node, &err) == 0 && open_channel(&daemon, &err) == 0) {
        serve(&daemon);
    } else {
        complain("%s", err.text);
        daemon.status = STATUS_FAILED;
    }
    free(daemon.detached.items);
    node_close(&daemon.node);
    event_base_free(daemon.base);
    return daemon.status;
}
