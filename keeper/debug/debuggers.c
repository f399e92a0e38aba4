#include "keeper/debug/debuggers.h"

#include <errno.h>
#include <event2/buffer.h>
#include <paths.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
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
    PIECE_SIZE = 16 << 10
};

/* With the pid, and "held" or nothing. A held rank is stopped, and would stay so after gdb. */
static const char script[] =
    "command -v gdb >/dev/null || { echo \"muster: $(uname -n) has no gdb on the ranks' PATH; "
    "install it there, or use --stacks\"; exit 127; }; "
    "exec gdb -q -p $1 ${2:+-ex 'handle SIGCONT nostop noprint' -ex \"shell kill -CONT $1\"}";

struct debugger {
    TAILQ_ENTRY(debugger) siblings;
    struct debuggers *all;
    int id;
    struct sender target;
    pid_t pid; /* 0 once it has exited */
    int status;
    struct event *readable, *writable; /* one descriptor: a terminal's master, or a socket */
    struct evbuffer *input;
    bool awaits_credit, has_input_ended;
};

struct debuggers {
    struct local_run *run;
    TAILQ_HEAD(, debugger) list;
    struct event *watch;
    struct ints traced; /* a set of the held pids that had a tracer at the last look */
};

static void tell(const struct debuggers *all, int id, struct terminal_message what,
                 struct bytes data)
{
    uplink_send(all->run->uplink,
                &(struct message){.type = MSG_TERMINAL, .id = id, .data = data, .terminal = what});
}

static void refuse(const struct debuggers *all, int id, const char *why)
{
    char *line = xasprintf("muster: cannot start gdb: %s\r\n", why);

    tell(all, id, (struct terminal_message){.is_over = true, .status = STATUS_FAILED},
         (struct bytes){line, strlen(line)});
    free(line);
}

/* On SIGTERM gdb lets its rank go on. */
static void destroy(struct debugger *debugger)
{
    if (debugger->pid)
        kill(debugger->pid, SIGTERM);
    TAILQ_REMOVE(&debugger->all->list, debugger, siblings);
    event_free(debugger->writable);
    watch_close(debugger->readable);
    evbuffer_free(debugger->input);
    free(debugger);
}

static void on_readable(int fd, short what, void *owner)
{
    struct debugger *debugger = owner;
    char bytes[PIECE_SIZE];
    ssize_t got = read(fd, bytes, sizeof bytes);

    (void)what;
    if (got >= 0 || errno != EAGAIN)
        event_del(debugger->readable);
    if (got > 0) {
        debugger->awaits_credit = true;
        tell(debugger->all, debugger->id, (struct terminal_message){0},
             (struct bytes){bytes, (size_t)got});
    } else if (debugger->pid == 0) {
        tell(debugger->all, debugger->id,
             (struct terminal_message){.is_over = true, .status = debugger->status},
             (struct bytes){0});
        destroy(debugger);
    }
}

static void read_on(struct debugger *debugger)
{
    event_add(debugger->readable, NULL);
    event_active(debugger->readable, EV_READ, 0);
}

static void on_writable(int fd, short what, void *owner)
{
    struct debugger *debugger = owner;
    int written = evbuffer_get_length(debugger->input) ? evbuffer_write(debugger->input, fd) : 0;

    (void)what;
    if (written < 0 && errno != EAGAIN)
        return;
    if (written > 0)
        tell(debugger->all, debugger->id, (struct terminal_message){.credit = written},
             (struct bytes){0});
    if (evbuffer_get_length(debugger->input))
        event_add(debugger->writable, NULL);
    else if (debugger->has_input_ended)
        shutdown(fd, SHUT_WR);
}

static int open_ends(const struct debug_message *request, int ends[2])
{
    if (request->terminal == NULL)
        return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    if (terminal_open(&ends[0], &ends[1]) < 0)
        return -1;
    terminal_resize(ends[0], request->rows, request->columns);
    return 0;
}

/* In the host's own environment, since the ranks' libraries are not for gdb. */
static pid_t start_gdb(const struct local_rank *rank, const char *terminal, int stdio,
                       struct exec_failure *failure)
{
    const struct local_run *run = rank->job->run;
    struct strv env = {0};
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

    strv_clear(&env);
    free(below);
    return gdb;
}

static void add_debugger(struct debuggers *all, const struct message *request, pid_t pid, int fd)
{
    struct debugger *debugger = xmalloc(sizeof *debugger);

    evutil_make_socket_nonblocking(fd);
    *debugger = (struct debugger){
        .all = all,
        .id = request->id,
        .target = request->debug.target,
        .pid = pid,
        .readable = watch_readable(all->run->base, fd, on_readable, debugger),
        .writable = watch_writable(all->run->base, fd, on_writable, debugger),
        .input = must_have(evbuffer_new()),
    };
    TAILQ_INSERT_TAIL(&all->list, debugger, siblings);
    tell(all, request->id, (struct terminal_message){.credit = PIECE_SIZE}, (struct bytes){0});
}

static struct local_rank *find_living(const struct local_run *run, struct sender who)
{
    const struct local_job *job = local_job_numbered(run, who.job);
    struct local_rank *rank = job ? local_job_rank(job, who.rank) : NULL;

    return rank && rank->state != RANK_PLANNED && rank->state != RANK_EXITED ? rank : NULL;
}

static void begin(struct debuggers *all, const struct message *request)
{
    const struct local_rank *rank = find_living(all->run, request->debug.target);
    struct exec_failure failure;
    int ends[2];

    if (rank == NULL || open_ends(&request->debug, ends) < 0) {
        refuse(all, request->id, rank ? strerror(errno) : "the rank is not running");
        return;
    }
    pid_t pid = start_gdb(rank, request->debug.terminal, ends[1], &failure);

    close(ends[1]);
    if (pid > 0) {
        add_debugger(all, request, pid, ends[0]);
    } else {
        close(ends[0]);
        refuse(all, request->id, strerror(failure.error));
    }
}

static void take_terminal(struct debugger *debugger, const struct message *message)
{
    const struct terminal_message *what = &message->terminal;
    int fd = event_get_fd(debugger->readable);

    debugger->has_input_ended |= what->ends_input;
    buffer_add(debugger->input, message->data.start, message->data.size);
    event_add(debugger->writable, NULL);
    if (what->rows)
        terminal_resize(fd, what->rows, what->columns);
    if (what->credit) {
        debugger->awaits_credit = false;
        read_on(debugger);
    }
    if (what->is_over)
        destroy(debugger);
}

static void resume_all(struct local_run *run)
{
    struct local_job *job;

    TAILQ_FOREACH (job, &run->jobs, link)
        for (int i = 0; i < job->rank_count; i++)
            local_rank_resume(&job->ranks[i]);
}

void debuggers_take(struct debuggers *debuggers, const struct message *message)
{
    if (message->type == MSG_DEBUG)
        begin(debuggers, message);
    if (message->type == MSG_RESUME)
        resume_all(debuggers->run);
    EACH (debugger, &debuggers->list)
        if (message->type == MSG_TERMINAL && debugger->id == message->id)
            take_terminal(debugger, message);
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
        if (!debugger->awaits_credit)
            read_on(debugger);
    }
}

static bool is_ours(const struct debuggers *all, pid_t tracer)
{
    EACH (debugger, &all->list)
        if (debugger->pid == tracer)
            return true;
    return false;
}

/* A SIGCONT would cancel the SIGSTOP with which a debugger attaches, so that gets a moment. */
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
    struct local_job *job;
    bool is_any_held = false;

    (void)fd, (void)what;
    TAILQ_FOREACH (job, &all->run->jobs, link)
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
