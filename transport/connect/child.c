#include "transport/connect/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "transport/bootstrap/image.h"
#include "transport/remote/tail.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/os/events.h"
#include "util/status.h"

static const double SWEEP_SECONDS = 0.05;
static const double GRACE_SECONDS = 10;     /* a daemon may still be ending its ranks */
static const double EXIT_GRACE_SECONDS = 3; /* the same, while the user waits */

struct child {
    struct reaper *reaper;
    pid_t pid;
    bool ended;
    int status;
    struct event *stderr_event;
    struct tail stderr_text;
    double kill_time;
    struct child *next;
};

struct reaper {
    struct event_base *base;
    struct event *timer;
    struct child *released;
};

bool child_ended(struct child *child, int *status)
{
    if (!child->ended)
        child->ended = waitpid(child->pid, &child->status, WNOHANG) != 0;
    *status = child->status;
    return child->ended;
}

/* Forgets the children that have ended, and kills those whose time has come by `now`. */
static void sweep(struct reaper *reaper, double now)
{
    for (struct child **at = &reaper->released; *at;) {
        struct child *child = *at;
        int status;

        if (child_ended(child, &status)) {
            *at = child->next;
            free(child);
            continue;
        }
        if (now >= child->kill_time)
            kill(-child->pid, SIGKILL);
        at = &child->next;
    }
}

static void schedule_sweep(struct reaper *reaper)
{
    if (reaper->released && !evtimer_pending(reaper->timer, NULL))
        timer_start(reaper->timer, SWEEP_SECONDS);
}

static void on_sweep(evutil_socket_t fd, short what, void *reaper)
{
    (void)fd, (void)what;
    sweep(reaper, clock_seconds());
    schedule_sweep(reaper);
}

struct reaper *reaper_create(struct event_base *base)
{
    struct reaper *reaper = xmalloc(sizeof *reaper);

    *reaper = (struct reaper){base, .timer = timer_new(base, on_sweep, reaper)};
    return reaper;
}

static void await_released(struct reaper *reaper, double seconds, double sweep_time)
{
    const struct timespec slice = {.tv_nsec = (long)(SWEEP_SECONDS * 1e9)};
    double end = clock_seconds() + seconds;
    sigset_t wanted, before;

    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &wanted, &before);
    sweep(reaper, sweep_time);
    while (reaper->released && clock_seconds() < end) {
        sigtimedwait(&wanted, NULL, &slice);
        sweep(reaper, sweep_time);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void reaper_free(struct reaper *reaper)
{
    await_released(reaper, EXIT_GRACE_SECONDS, clock_seconds());
    await_released(reaper, 1, clock_seconds() + GRACE_SECONDS);
    while (reaper->released) { /* stuck in the kernel: init inherits it */
        CLEANUP_FREE struct child *child = reaper->released;

        reaper->released = child->next;
    }
    event_free(reaper->timer);
    free(reaper);
}

/* posix_spawn copies no page tables, which counts when there are thousands of local daemons. */
static pid_t spawn_muster(const struct child_command *command, int stream)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    pid_t pid;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, stream, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, stream, STDOUT_FILENO);
    if (command->is_silent)
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    int problem = posix_spawn(&pid, OWN_PROGRAM, &actions, &attributes, command->argv.items,
                              command->env.items);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    errno = problem;
    return problem ? -1 : pid;
}

static _Noreturn void exec_command(const struct child_command *command, pid_t parent, int stream,
                                   int errors)
{
    sigset_t none;

    setsid();
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    if (command->dies_with_us && (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent))
        _exit(STATUS_FAILED);
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    dup2(stream, STDIN_FILENO);
    dup2(stream, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    execvpe(command->argv.items[0], command->argv.items, command->env.items);
    /* Another thread may have held a lock of stdio or malloc when we forked. */
    char *name = command->argv.items[0],
         *cause = errno == ENOENT ? ": it was not found\n" : ": it is not executable\n";
    struct iovec words[] = {
        {"cannot run ", strlen("cannot run ")}, {name, strlen(name)}, {cause, strlen(cause)}};
    (void)!writev(STDERR_FILENO, words, COUNT_OF(words));
    _exit(STATUS_NOT_FOUND);
}

static void close_stderr(struct child *child)
{
    watch_close(child->stderr_event);
    child->stderr_event = NULL;
}

/* One read takes all that a pipe holds. */
static void on_stderr(evutil_socket_t fd, short what, void *argument)
{
    struct child *child = argument;
    char buffer[65536];
    ssize_t got = read(fd, buffer, sizeof buffer);

    (void)what;
    if (got > 0)
        tail_add(&child->stderr_text, buffer, (size_t)got);
    else if (got == 0 || errno != EAGAIN)
        close_stderr(child);
}

static pid_t fork_command(struct child *child, const struct child_command *command, int stream)
{
    pid_t parent = getpid();
    sigset_t all, before;
    int errors[2];

    if (pipe2(errors, O_CLOEXEC) < 0)
        return -1;
    fcntl(errors[0], F_SETFL, O_NONBLOCK);
    child->stderr_event = watch_readable(child->reaper->base, errors[0], on_stderr, child);

    sigfillset(&all); /* our handlers must not run in the child */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork();
    if (pid == 0)
        exec_command(command, parent, stream, errors[1]);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    close(errors[1]);
    return pid;
}

static void explain_start(const struct child_command *command, struct error *err)
{
    const char *advice = errno == EMFILE   ? "; raise the limit on open files (ulimit -n)"
                         : errno == EAGAIN ? "; raise the limit on processes (ulimit -u)"
                                           : "";

    error_set(err, "cannot start %s: %m%s", command->argv.items[0], advice);
}

struct child *child_start(struct reaper *reaper, const struct child_command *command, int *stream,
                          struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        explain_start(command, err);
        return NULL;
    }
    struct child *child = xcalloc(1, sizeof *child);

    child->reaper = reaper;
    child->pid =
        command->is_muster ? spawn_muster(command, ends[1]) : fork_command(child, command, ends[1]);
    close(ends[1]);
    if (child->pid < 0) {
        explain_start(command, err);
        close(ends[0]);
        close_stderr(child);
        free(child);
        return NULL;
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    *stream = ends[0];
    return child;
}

const char *child_stderr(struct child *child)
{
    if (child->stderr_event)
        on_stderr(event_get_fd(child->stderr_event), EV_READ, child);
    return tail_text(&child->stderr_text);
}

void child_release(struct child *child, enum release_mode mode)
{
    if (child == NULL)
        return;
    close_stderr(child);
    tail_clear(&child->stderr_text);
    /* Until it is reaped, its pid names it alone. It may not have made its group yet. */
    if (!child->ended && mode == RELEASE_TERMINATE) {
        kill(child->pid, SIGTERM);
        kill(-child->pid, SIGTERM);
    }
    child->kill_time = clock_seconds() + GRACE_SECONDS;
    child->next = child->reaper->released;
    child->reaper->released = child;
    schedule_sweep(child->reaper);
}
