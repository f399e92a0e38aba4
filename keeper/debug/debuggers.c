#include "keeper/debug/debuggers.h"

#include <errno.h>
#include <event2/buffer.h>
#include <paths.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keeper/debug/programs.h"
#include "keeper/os/exec.h"
#include "keeper/os/terminal.h"
#include "util/alloc.h"
#include "util/os/events.h"
#include "util/status.h"

static const double WATCH_SECONDS = 0.2;

enum {
    WINDOW_BYTES = 16 << 10
};

/* $1 is the pid, and $2 is "held" or unset. A held rank is stopped, and needs SIGCONT or it would
 * stay stopped after gdb detaches. */
static const char script[] =
    "command -v gdb >/dev/null || { echo \"muster: $(uname -n) has no gdb on the ranks' PATH; "
    "install it there, or use --stacks\"; exit 127; }; "
    "exec gdb -q -p $1 ${2:+-ex 'handle SIGCONT nostop noprint' -ex \"shell kill -CONT $1\"}";

struct debugger {
    TAILQ_ENTRY(debugger) siblings;
    struct debuggers *all;
    struct stream stream;
    struct sender target;
    pid_t pid; /* 0 once it has exited */
    int status;
    struct event *readable, *writable; /* one descriptor: a terminal's master, or a socket */
    struct evbuffer *input;
};

struct debuggers {
    struct local_run *run;
    TAILQ_HEAD(, debugger) list;
    struct event *watch;
    struct ints traced; /* a set of the held pids that had a tracer at the last look */
};

/* On SIGTERM gdb lets its rank go on. */
static void destroy(struct debugger *debugger)
{
    if (debugger->pid)
        kill(debugger->pid, SIGTERM);
    stream_drop(&debugger->stream);
    TAILQ_REMOVE(&debugger->all->list, debugger, siblings);
    event_free(debugger->writable);
    watch_close(debugger->readable);
    evbuffer_free(debugger->input);
    free(debugger);
}

static void resume_reading(struct debugger *debugger)
{
    if (stream_room(&debugger->stream) == 0)
        return;
    event_add(debugger->readable, NULL);
    event_active(debugger->readable, EV_READ, 0);
}

static void on_readable(int fd, short what, void *owner)
{
    struct debugger *debugger = owner;
    char bytes[WINDOW_BYTES];
    ssize_t got = read(fd, bytes, (size_t)MIN(stream_room(&debugger->stream), WINDOW_BYTES));
    bool has_ended = got == 0 || (got < 0 && errno != EAGAIN);

    (void)what;
    if (got > 0)
        stream_write(&debugger->stream, (struct bytes){bytes, (size_t)got});
    if (has_ended || stream_room(&debugger->stream) == 0)
        event_del(debugger->readable);
    if (got > 0 && debugger->pid == 0)
        resume_reading(debugger);
    if (got <= 0 && debugger->pid == 0) {
        stream_close(&debugger->stream, debugger->status, NULL);
        destroy(debugger);
    }
}

static void on_writable(int fd, short what, void *owner)
{
    struct debugger *debugger = owner;
    int written = evbuffer_get_length(debugger->input) ? evbuffer_write(debugger->input, fd) : 0;

    (void)what;
    if (written < 0 && errno != EAGAIN)
        return;
    if (written > 0)
        stream_consume(&debugger->stream, written);
    if (evbuffer_get_length(debugger->input))
        event_add(debugger->writable, NULL);
    else if (debugger->stream.got_end)
        shutdown(fd, SHUT_WR);
}

/* In the host's own environment, since the ranks' libraries are not for gdb. */
static pid_t start_gdb(const struct local_rank *rank, const char *terminal, int stdio,
                       struct exec_failure *failure)
{
    const struct local_run *run = rank->job->run;
    CLEANUP(strv_clear) struct strv env = {0};
    struct process *below;
    int count = processes_below(&below);
    char pid[16];

    snprintf(pid, sizeof pid, "%d", program_of_rank(rank->pid, below, count));
    strv_add_vector(&env, environ);
    env_set(&env, "TERM", terminal ? terminal : "dumb");
    if (env_get(&run->env, "PATH"))
        env_set(&env, "PATH", env_get(&run->env, "PATH"));
    pid_t gdb = exec_start(
        &(struct exec_command){
            .file = _PATH_BSHELL,
            .directory = local_rank_directory(rank),
            .argv = (char *[]){"sh", "-c", (char *)script, "sh", pid, rank->is_held ? "held" : NULL,
                               NULL},
            .env = env.items,
            .stdio = {stdio, stdio, stdio},
            .pmi = -1,
            .owns_terminal = terminal != NULL,
            .limits = &run->limits,
        },
        failure);

    free(below);
    return gdb;
}

static struct local_rank *find_living(const struct local_run *run, struct sender who)
{
    struct local_rank *rank = local_job_rank(local_job_numbered(run, who.job), who.rank);

    return rank && rank->state != RANK_PLANNED && rank->state != RANK_EXITED ? rank : NULL;
}

static void resize(int fd, uint32_t size)
{
    if (size)
        terminal_resize(fd, (int)(size >> 16), (uint16_t)size);
}

static void on_packet(void *owner, const struct packet *packet)
{
    struct debugger *debugger = owner;

    if (packet->type == PACKET_CLOSE) {
        destroy(debugger);
    } else if (packet->type == PACKET_RESIZE) {
        resize(event_get_fd(debugger->readable), packet->value);
    } else if (packet->type == PACKET_CREDIT) {
        resume_reading(debugger);
    } else {
        buffer_add(debugger->input, packet->data.start, packet->data.size);
        event_add(debugger->writable, NULL);
    }
}

static void add_debugger(struct debuggers *all, const struct packet *open, pid_t pid, int fd)
{
    struct debugger *debugger = xmalloc(sizeof *debugger);

    evutil_make_socket_nonblocking(fd);
    *debugger = (struct debugger){
        .all = all,
        .target = {open->job, open->rank},
        .pid = pid,
        .readable = watch_readable(all->run->base, fd, on_readable, debugger),
        .writable = watch_writable(all->run->base, fd, on_writable, debugger),
        .input = must_have(evbuffer_new()),
    };
    event_del(debugger->readable); /* until the client has given credit */
    TAILQ_INSERT_TAIL(&all->list, debugger, siblings);
    stream_open(&debugger->stream, &all->run->uplink->hnp,
                (struct stream_terms){FRAME_TERMINAL, .id = open->stream}, on_packet, debugger);
    stream_set_window(&debugger->stream, WINDOW_BYTES);
}

/* `terminal` is the value of TERM; with NULL, gdb gets a socket and no terminal. Returns why gdb
 * cannot start, or NULL. */
static const char *begin(struct debuggers *all, const struct packet *open, const char *terminal)
{
    const struct local_rank *rank = find_living(all->run, (struct sender){open->job, open->rank});
    struct exec_failure failure;
    int ends[2];

    if (rank == NULL)
        return "the rank is not running";
    if ((terminal ? terminal_open(&ends[0], &ends[1])
                  : socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) < 0)
        return strerror(errno);
    resize(ends[0], open->value);
    pid_t pid = start_gdb(rank, terminal, ends[1], &failure);

    close(ends[1]);
    if (pid <= 0) {
        close(ends[0]);
        return strerror(failure.error);
    }
    add_debugger(all, open, pid, ends[0]);
    return NULL;
}

void debuggers_open(struct debuggers *all, const struct packet *open)
{
    CLEANUP_FREE char *terminal =
        open->data.size ? xstrndup(open->data.start, open->data.size) : NULL;
    const char *why = begin(all, open, terminal);

    if (why)
        peer_send_packet(&all->run->uplink->hnp,
                         &(struct packet){PACKET_CLOSE, FRAME_TERMINAL, open->stream, STATUS_FAILED,
                                          .data = {why, strlen(why)}});
}

void debuggers_reap(struct debuggers *debuggers, pid_t pid, int status)
{
    EACH (debugger, &debuggers->list) {
        if (debugger->pid != pid)
            continue;
        debugger->pid = 0;
        debugger->status = status_from_wait(status);
        struct local_rank *rank = find_living(debuggers->run, debugger->target);

        if (rank && debugger->status == 0)
            local_rank_resume(rank);
        resume_reading(debugger);
    }
}

static bool is_ours(const struct debuggers *all, pid_t tracer)
{
    EACH (debugger, &all->list)
        if (debugger->pid == tracer)
            return true;
    return false;
}

/* Resumes each held rank that has a tracer. SIGCONT would cancel the SIGSTOP with which a debugger
 * attaches, so a foreign tracer must be seen at two polls in a row. */
static void watch_job(struct debuggers *all, struct local_job *job, struct ints *traced,
                      bool *is_any_held)
{
    for (struct local_rank *rank = job->ranks; rank < job->ranks + job->rank_count; rank++) {
        pid_t tracer = rank->is_held ? process_tracer(rank->pid) : 0;

        if (tracer == getpid()) /* for --stacks */
            tracer = 0;
        if (tracer && is_ours(all, tracer))
            local_rank_note_resumed(rank); /* by its script */
        else if (tracer && ints_set_has(&all->traced, rank->pid))
            local_rank_resume(rank);
        else if (tracer)
            *APPEND(traced->items, traced->count) = rank->pid;
        *is_any_held |=
            rank->state == RANK_PLANNED || (rank->is_held && rank->state != RANK_EXITED);
    }
}

static void on_watch(int fd, short what, void *owner)
{
    struct debuggers *all = owner;
    struct ints traced = {0};
    bool is_any_held = false;

    (void)fd, (void)what;
    EACH (job, &all->run->jobs)
        watch_job(all, job, &traced, &is_any_held);
    ints_make_set(&traced);
    free(all->traced.items);
    all->traced = traced;
    if (is_any_held)
        timer_start(all->watch, WATCH_SECONDS);
}

struct debuggers *debuggers_create(struct local_run *run)
{
    struct debuggers *all = xmalloc(sizeof *all);

    *all = (struct debuggers){.run = run, .watch = timer_new(run->base, on_watch, all)};
    TAILQ_INIT(&all->list);
    timer_start(all->watch, WATCH_SECONDS);
    return all;
}

void debuggers_kill(struct debuggers *debuggers, int job)
{
    EACH (debugger, &debuggers->list)
        if (debugger->pid && (job == 0 || job == debugger->target.job))
            kill(debugger->pid, SIGKILL);
}

void debuggers_free(struct debuggers *debuggers)
{
    if (debuggers == NULL)
        return;
    EACH (debugger, &debuggers->list) {
        debugger->pid = 0; /* the keeper has ended all its children */
        destroy(debugger);
    }
    event_free(debuggers->watch);
    free(debuggers->traced.items);
    free(debuggers);
}
