#include "daemon/staff.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/events.h"
#include "daemon/keeper.h"
#include "daemon/processes.h"
#include "util/alloc.h"

enum {
    KEEPER_PATIENCE_SECONDS = 8 /* for a keeper to end its run once the channel is gone */
};

/* A keeper as its daemon sees it. It has left once it is reaped and all that it wrote is read. */
struct hand {
    LIST_ENTRY(hand) link;
    struct staff *staff;
    int run;           /* 0 while it has none */
    pid_t pid;         /* 0 once reaped */
    struct wire *wire; /* NULL once closed */
    struct estate *estate;
};

struct staff {
    struct event_base *base;
    const struct node *node;
    struct wire *channel; /* NULL once it has ended */
    LIST_HEAD(, hand) hands;
    struct ints detached; /* the sessions of what --keep-detached has spared */
    struct event *impatience;
};

static void send_done(struct staff *staff, int run, const char *text)
{
    if (staff->channel && run)
        wire_send_message(staff->channel, run, &(struct message){.type = MSG_DONE, .done = {text}});
}

static void stop_if_empty(struct staff *staff)
{
    if (staff->channel == NULL && LIST_EMPTY(&staff->hands))
        event_base_loopbreak(staff->base);
}

static void forget_if_gone(struct hand *hand)
{
    struct staff *staff = hand->staff;
    const char *cause = hand->estate->cause.text;

    if (hand->pid || hand->wire)
        return;
    send_done(staff, hand->run, cause[0] ? cause : NULL);
    LIST_REMOVE(hand, link);
    estate_free(hand->estate);
    free(hand);
    stop_if_empty(staff);
}

/* A keeper takes the end of its socket as the order to end its run and itself. */
static void hang_up(struct hand *hand)
{
    wire_close(hand->wire);
    hand->wire = NULL;
    forget_if_gone(hand);
}

static struct hand *find_spare(const struct staff *staff)
{
    struct hand *hand;

    LIST_FOREACH (hand, &staff->hands, link)
        if (hand->run == 0 && hand->pid && hand->wire)
            break;
    return hand;
}

static void on_frame(void *owner, const struct frame *frame)
{
    struct hand *hand = owner;
    struct staff *staff = hand->staff;

    if (frame->run != 0) {
        wire_send(staff->channel, frame);
        return;
    }
    /* All that a keeper ever says to its daemon: the run is over, and it can take another. */
    bool surplus = find_spare(staff) != NULL;
    send_done(staff, hand->run, NULL);
    hand->run = 0;
    if (surplus)
        hang_up(hand);
}

static void on_closed(void *owner, const char *why)
{
    (void)why; /* its exit status says more */
    hang_up(owner);
}

/* Returns NULL and errno if there is no process or socket to be had. */
static struct hand *hire(struct staff *staff)
{
    static const struct wire_handler handler = {on_frame, on_closed};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return NULL;
    struct estate *estate = estate_create();
    pid_t pid = fork();
    if (pid == 0)
        keeper_main(ends[1], staff->node, estate);
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        estate_free(estate);
        return NULL;
    }
    struct hand *hand = xmalloc(sizeof *hand);
    *hand = (struct hand){.staff = staff, .pid = pid, .estate = estate};
    hand->wire = wire_open(staff->base, ends[0], ends[0], &handler, hand);
    LIST_INSERT_HEAD(&staff->hands, hand, link);
    return hand;
}

void staff_begin_run(struct staff *staff, const struct frame *frame)
{
    struct hand *hand = find_spare(staff);
    struct error err;

    if (hand || (hand = hire(staff))) {
        hand->run = frame->run;
        wire_send(hand->wire, frame);
        return;
    }
    error_set(&err,
              "cannot start a keeper: %s; raise the limit on processes (ulimit -u) or open files "
              "(ulimit -n)",
              strerror(errno));
    send_done(staff, frame->run, err.text);
}

bool staff_forward(struct staff *staff, const struct frame *frame)
{
    struct hand *hand;

    LIST_FOREACH (hand, &staff->hands, link)
        if (hand->run && hand->run == frame->run)
            break;
    if (hand && hand->wire)
        wire_send(hand->wire, frame);
    return hand != NULL;
}

/* Keepers lead sessions of their own, so the session tells their processes from a dead one's. */
static void kill_orphans(struct staff *staff)
{
    struct ints spared = {0};
    struct hand *hand;

    for (int i = 0; i < staff->detached.count; i++)
        *APPEND(spared.items, spared.count) = staff->detached.items[i];
    LIST_FOREACH (hand, &staff->hands, link)
        if (hand->pid)
            *APPEND(spared.items, spared.count) = hand->pid;
    *APPEND(spared.items, spared.count) = getsid(0); /* a keeper that has only just been forked */
    processes_kill_children(&spared);
    free(spared.items);
}

static struct hand *find_by_pid(const struct staff *staff, pid_t pid)
{
    struct hand *hand;

    LIST_FOREACH (hand, &staff->hands, link)
        if (hand->pid == pid)
            break;
    return hand;
}

static void note_detached(struct staff *staff)
{
    struct process *below;
    int count = processes_below(&below);

    staff->detached.count = 0;
    for (int i = 0; i < count; i++)
        if (below[i].parent == getpid() && !find_by_pid(staff, below[i].pid))
            *APPEND(staff->detached.items, staff->detached.count) = below[i].session;
    free(below);
}

static void take_exit(struct hand *hand, int status)
{
    struct estate *estate = hand->estate;

    hand->pid = 0;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        error_set(&estate->cause, "libpmix was stuck for %d s; try another with --pmix-library",
                  LIBRARY_PATIENCE_SECONDS);
    else if (WIFSIGNALED(status))
        error_set(&estate->cause, "the keeper was killed by signal %d (%s)", WTERMSIG(status),
                  strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != 0 && !estate->cause.text[0])
        error_set(&estate->cause, "the keeper exited with status %d", WEXITSTATUS(status));
    if (status != 0)
        kill_orphans(hand->staff);
    else if (estate->left_detached)
        note_detached(hand->staff);
    estate_clear(estate);
}

void staff_reap(struct staff *staff)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct hand *hand = find_by_pid(staff, pid);

        if (hand) {
            take_exit(hand, status);
            forget_if_gone(hand);
        }
    }
}

static void on_impatience(int fd, short what, void *owner)
{
    struct staff *staff = owner;
    struct hand *hand;

    (void)fd, (void)what;
    LIST_FOREACH (hand, &staff->hands, link)
        kill(hand->pid, SIGKILL);
}

void staff_dismiss(struct staff *staff)
{
    staff->channel = NULL;
    timer_start(staff->impatience, KEEPER_PATIENCE_SECONDS);
    for (struct hand *hand = LIST_FIRST(&staff->hands), *next; hand; hand = next) {
        next = LIST_NEXT(hand, link);
        hang_up(hand);
    }
    stop_if_empty(staff);
}

struct staff *staff_create(struct event_base *base, const struct node *node, struct wire *channel)
{
    struct staff *staff = xmalloc(sizeof *staff);

    *staff = (struct staff){.base = base, .node = node, .channel = channel};
    staff->impatience = timer_new(base, on_impatience, staff);
    hire(staff); /* if that fails, the first run tries again and says why */
    return staff;
}

void staff_free(struct staff *staff)
{
    event_free(staff->impatience);
    free(staff->detached.items);
    free(staff);
}
