#include "daemon/keeper_pool.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/network/tunnel.h"
#include "keeper/keeper.h"
#include "keeper/os/processes.h"
#include "keeper/pmix/library.h"
#include "keeper/run/uplink.h"
#include "transport/protocol/splice.h"
#include "util/alloc.h"
#include "util/os/events.h"
#include "util/os/old_glibc.h"

enum {
    KEEPER_TIMEOUT_SECONDS = 8, /* for a keeper to end its run once the channel is gone */
    SURPLUS_SECONDS = 1,        /* after the last run's end, only one keeper goes on waiting */
};

/* The record of a keeper, which is freed once the keeper is reaped and its socket is closed. */
struct pool_entry {
    TAILQ_ENTRY(pool_entry) siblings;
    struct keeper_pool *pool;
    int run;           /* 0 while it has none */
    pid_t pid;         /* 0 once reaped */
    struct wire *wire; /* NULL once closed */
    bool is_cleaning;  /* `pid` is the process that deletes what the keeper left */
    struct run_files *files;
    struct tunnel *tunnel; /* NULL unless its run has one */
    struct uplink mount;   /* for the stream of --mount; it only borrows the channel */
    struct error cause;    /* why it failed, if it did */
};

struct keeper_pool {
    struct event_base *base;
    const struct local_host *host;
    struct wire *channel; /* NULL once it has ended */
    struct taken_cpus *taken_cpus;
    TAILQ_HEAD(, pool_entry) keepers;
    struct ints detached; /* the sessions of what --keep-detached has spared */
    struct event *kill_timer, *surplus_timer;
};

static void send_done(struct keeper_pool *pool, int run, const char *text)
{
    if (pool->channel && run)
        wire_send_message(pool->channel, run, &(struct message){.type = MSG_DONE, .done = {text}});
}

static void close_relays(struct pool_entry *keeper)
{
    stream_fail_all(&keeper->mount.hnp, false);
    tunnel_free(keeper->tunnel);
    keeper->tunnel = NULL;
}

static void stop_if_empty(struct keeper_pool *pool)
{
    if (pool->channel == NULL && TAILQ_EMPTY(&pool->keepers))
        event_base_loopbreak(pool->base);
}

static void forget_if_gone(struct pool_entry *keeper)
{
    struct keeper_pool *pool = keeper->pool;
    const char *cause = keeper->cause.text;

    if (keeper->pid || keeper->wire)
        return;
    send_done(pool, keeper->run, cause[0] ? cause : NULL);
    TAILQ_REMOVE(&pool->keepers, keeper, siblings);
    run_files_free(keeper->files);
    free(keeper);
    stop_if_empty(pool);
}

/* A keeper takes the end of its socket as the sign to end its run and itself. */
static void disconnect(struct pool_entry *keeper)
{
    close_relays(keeper);
    wire_close(keeper->wire);
    keeper->wire = NULL;
    forget_if_gone(keeper);
}

static bool is_spare(const struct pool_entry *keeper)
{
    return keeper->run == 0 && keeper->pid && keeper->wire;
}

static struct pool_entry *find_spare(const struct keeper_pool *pool)
{
    EACH (keeper, &pool->keepers)
        if (is_spare(keeper))
            return keeper;
    return NULL;
}

static void on_frame(void *owner, const struct frame *frame)
{
    struct pool_entry *keeper = owner;
    struct keeper_pool *pool = keeper->pool;

    taken_cpus_unlock(pool->taken_cpus); /* a keeper locks its CPUs before its first frame */
    if (frame->run != 0) {
        wire_send(pool->channel, frame);
        return;
    }
    /* A frame for run 0 can only mean that the keeper has finished its run and can take another. */
    if (find_spare(pool))
        timer_start(pool->surplus_timer, SURPLUS_SECONDS);
    tunnel_flush(keeper->tunnel);
    close_relays(keeper);
    send_done(pool, keeper->run, NULL);
    keeper->run = 0;
}

static void on_surplus_timer(int fd, short what, void *owner)
{
    struct keeper_pool *pool = owner;
    const struct pool_entry *kept = find_spare(pool);

    (void)fd, (void)what;
    EACH (keeper, &pool->keepers)
        if (is_spare(keeper) && keeper != kept)
            disconnect(keeper);
}

static void on_closed(void *owner, const char *why)
{
    (void)why; /* its exit status says more */
    disconnect(owner);
}

/* Returns NULL and errno if there is no process or socket to be had. */
static struct pool_entry *fork_keeper(struct keeper_pool *pool, int mount_fd)
{
    static const struct wire_handler handler = {on_frame, on_closed};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return NULL;
    struct run_files *files = run_files_create();
    pid_t pid = fork();
    if (pid == 0)
        keeper_main(ends[1], mount_fd, *pool->host, files);
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        run_files_free(files);
        return NULL;
    }
    struct pool_entry *keeper = xmalloc(sizeof *keeper);
    *keeper = (struct pool_entry){.pool = pool, .pid = pid, .files = files};
    keeper->wire = wire_open(pool->base, ends[0], ends[0], &handler, keeper);
    TAILQ_INSERT_HEAD(&pool->keepers, keeper, siblings);
    return keeper;
}

/* A spare keeper will not do, as it lacks the socket for sshfs. */
static struct pool_entry *fork_mounting_keeper(struct keeper_pool *pool, int run)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return NULL;
    struct pool_entry *keeper = fork_keeper(pool, ends[1]);

    close(ends[1]);
    if (keeper == NULL) {
        close(ends[0]);
        return NULL;
    }
    uplink_init(&keeper->mount, pool->channel, run);
    splice_start(pool->base, ends[0], &keeper->mount.hnp, mount_terms());
    return keeper;
}

void keeper_pool_begin_run(struct keeper_pool *pool, const struct frame *frame,
                           const struct run_message *run)
{
    struct pool_entry *keeper =
        run->mounts ? fork_mounting_keeper(pool, frame->run) : find_spare(pool);
    struct error err;

    if (keeper == NULL && !run->mounts)
        keeper = fork_keeper(pool, -1);
    if (keeper) {
        run_files_note_tunnel(keeper->files, "");
        keeper->run = frame->run;
        wire_send(keeper->wire, frame);
        return;
    }
    error_set(&err,
              "cannot start a keeper: %s; raise the limit on processes (ulimit -u) or open files "
              "(ulimit -n)",
              strerror(errno));
    send_done(pool, frame->run, err.text);
}

/* A run's first such frame precedes its plan, whose keeper fails if it finds no socket noted. */
static void take_tunnel_frame(struct pool_entry *keeper, const struct frame *frame)
{
    if (keeper->tunnel == NULL && keeper->wire) {
        keeper->tunnel = tunnel_create(keeper->pool->base, keeper->pool->channel, keeper->run);
        run_files_note_tunnel(keeper->files, keeper->tunnel ? tunnel_socket(keeper->tunnel) : "");
    }
    if (keeper->tunnel)
        tunnel_take_frame(keeper->tunnel, frame);
}

bool keeper_pool_forward(struct keeper_pool *pool, const struct frame *frame)
{
    EACH (keeper, &pool->keepers) {
        if (keeper->run == 0 || keeper->run != frame->run)
            continue;
        if (frame->kind == FRAME_MOUNT)
            peer_take_frame(&keeper->mount.hnp, frame, &(struct peer_handler){0}, NULL,
                            &(struct error){0});
        else if (frame->kind == FRAME_TUNNEL)
            take_tunnel_frame(keeper, frame);
        else if (keeper->wire)
            wire_send(keeper->wire, frame);
        return true;
    }
    return false;
}

/* Kills what a dead keeper left. Each living keeper leads a session, which is spared. */
static void kill_orphans(struct keeper_pool *pool)
{
    CLEANUP(ints_clear) struct ints spared = {0};

    for (int i = 0; i < pool->detached.count; i++)
        *APPEND(spared.items, spared.count) = pool->detached.items[i];
    EACH (keeper, &pool->keepers)
        if (keeper->pid)
            *APPEND(spared.items, spared.count) = keeper->pid;
    *APPEND(spared.items, spared.count) = getsid(0); /* a keeper that has only just been forked */
    processes_kill_children(&spared);
}

static struct pool_entry *find_by_pid(const struct keeper_pool *pool, pid_t pid)
{
    EACH (keeper, &pool->keepers)
        if (keeper->pid == pid)
            return keeper;
    return NULL;
}

static void note_detached(struct keeper_pool *pool)
{
    struct process *below;
    int count = processes_below(&below);

    pool->detached.count = 0;
    for (int i = 0; i < count; i++)
        if (below[i].parent == getpid() && !find_by_pid(pool, below[i].pid))
            *APPEND(pool->detached.items, pool->detached.count) = below[i].session;
    free(below);
}

/* In a process of its own: a large tree or a stalled file server must not hold up heartbeats. */
static void clean_up_after(struct pool_entry *keeper)
{
    pid_t pid = fork();

    if (pid == 0)
        closefrom(STDERR_FILENO + 1);
    if (pid <= 0)
        run_files_clear(keeper->files);
    if (pid == 0)
        _exit(0);
    keeper->pid = MAX(pid, 0);
    keeper->is_cleaning = true;
}

static void take_exit(struct pool_entry *keeper, int status)
{
    struct run_files *files = keeper->files;

    keeper->pid = 0;
    if (keeper->is_cleaning)
        return;
    keeper->cause = files->cause;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        error_set(&keeper->cause, "libpmix was stuck for %d s; try another with --pmix-library",
                  LIBRARY_TIMEOUT_SECONDS);
    else if (WIFSIGNALED(status))
        error_set(&keeper->cause, "the keeper was killed by signal %d (%s)", WTERMSIG(status),
                  strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != 0 && !keeper->cause.text[0])
        error_set(&keeper->cause, "the keeper exited with status %d", WEXITSTATUS(status));
    if (status != 0)
        kill_orphans(keeper->pool);
    else if (files->left_detached)
        note_detached(keeper->pool);
    if (run_files_remain(files))
        clean_up_after(keeper);
}

void keeper_pool_reap(struct keeper_pool *pool)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct pool_entry *keeper = find_by_pid(pool, pid);

        if (keeper) {
            take_exit(keeper, status);
            forget_if_gone(keeper);
        }
    }
}

static void on_kill_timer(int fd, short what, void *owner)
{
    struct keeper_pool *pool = owner;

    (void)fd, (void)what;
    EACH (keeper, &pool->keepers)
        kill(keeper->pid, SIGKILL);
    /* for the processes of clean_up_after() */
    timer_start(pool->kill_timer, KEEPER_TIMEOUT_SECONDS);
}

void keeper_pool_close(struct keeper_pool *pool)
{
    int grace_ms = 0;

    pool->channel = NULL;
    EACH (keeper, &pool->keepers)
        grace_ms = MAX(grace_ms, keeper->run ? keeper->files->grace_ms : 0);
    timer_start(pool->kill_timer, KEEPER_TIMEOUT_SECONDS + grace_ms / 1e3);
    EACH (keeper, &pool->keepers)
        disconnect(keeper);
    stop_if_empty(pool);
}

struct keeper_pool *keeper_pool_create(struct event_base *base, const struct local_host *host,
                                       struct wire *channel, struct taken_cpus *taken_cpus)
{
    struct keeper_pool *pool = xmalloc(sizeof *pool);

    *pool = (struct keeper_pool){
        .base = base, .host = host, .channel = channel, .taken_cpus = taken_cpus};
    TAILQ_INIT(&pool->keepers);
    pool->kill_timer = timer_new(base, on_kill_timer, pool);
    pool->surplus_timer = timer_new(base, on_surplus_timer, pool);
    fork_keeper(pool, -1); /* if that fails, the first run tries again and says why */
    return pool;
}

void keeper_pool_free(struct keeper_pool *pool)
{
    event_free(pool->kill_timer);
    event_free(pool->surplus_timer);
    free(pool->detached.items);
    free(pool);
}
