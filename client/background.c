#include "client/background.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/detached_input.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/os/old_glibc.h"
#include "util/status.h"

enum {
    PARENT_FD = STDERR_FILENO + 1
};

/* Forwards a signal to the child, unless it came from the terminal, which signals the child too. */
static void pass_signal(int signals, pid_t child)
{
    struct signalfd_siginfo info;

    if (read(signals, &info, sizeof info) > 0 && info.ssi_code != SI_KERNEL)
        kill(child, (int)info.ssi_signo);
}

static int await_child(pid_t child, int from_child, const sigset_t *passed)
{
    struct pollfd watched[] = {{from_child, POLLIN, 0}, {signalfd(-1, passed, 0), POLLIN, 0}};
    int status = 0;
    char byte;

    while (watched[0].revents == 0)
        if (poll(watched, COUNT_OF(watched), -1) > 0 && watched[1].revents)
            pass_signal(watched[1].fd, child);
    if (read(from_child, &byte, 1) == 1)
        return 0;
    waitpid(child, &status, 0);
    return status_from_wait(status);
}

int background_begin(struct background *background, const struct options *options,
                     struct error *err)
{
    sigset_t passed, before;
    int ends[2];

    if (record_check_folder(err) < 0 || detached_input_prepare(&options->run, err) < 0)
        return -1;
    sigemptyset(&passed);
    sigaddset(&passed, SIGINT);
    sigaddset(&passed, SIGTERM);
    sigaddset(&passed, SIGHUP);
    sigprocmask(SIG_BLOCK, &passed, &before);
    pid_t child = pipe(ends) < 0 ? -1 : fork();

    if (child < 0)
        return fail(err, "cannot start the run's process: %m");
    if (child > 0) {
        close(ends[1]);
        _exit(await_child(child, ends[0], &passed));
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    dup2(ends[1], PARENT_FD);
    fcntl(PARENT_FD, F_SETFD, FD_CLOEXEC);
    closefrom(PARENT_FD + 1);
    *background = (struct background){options, PARENT_FD, clock_seconds(), .record.lock = -1,
                                      .files = {{-1, -1, -1}}};
    return 0;
}

int background_leave_terminal(struct background *background, const char *id, struct error *err)
{
    const struct options *options = background->options;
    struct record_start start = {.id = id,
                                 .cwd = options->run.cwd,
                                 .cluster = options->cluster,
                                 .argv = options->run.programs[0].argv};
    int *fds = background->files.fds;

    if (record_create(&background->record, start, &background->files, err) < 0)
        return -1;
    setsid();
    if (dprintf(STDOUT_FILENO, "%s\n", id) < 0)
        complain("cannot write the run's id, %s, to stdout: %m", id);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        dup2(fds[fd], fd);
        close(fds[fd]);
        fds[fd] = fd;
    }
    dprintf(background->parent, "\n");
    close(background->parent);
    background->parent = -1;
    return 0;
}

void background_end(struct background *background, int status)
{
    struct error *problem = &background->problem;

    if (background->parent < 0 && !background->is_lost) {
        if (!problem->text[0] && (fsync(STDOUT_FILENO) < 0 || fsync(STDERR_FILENO) < 0))
            error_set(problem, "it could not be stored: %m");
        record_finish(
            &background->record,
            (struct record_end){.status = status == 0 && problem->text[0] ? STATUS_FAILED : status,
                                .seconds = (int)(clock_seconds() - background->since + 0.5),
                                .problem = problem->text[0] ? problem->text : NULL});
    }
    record_close(&background->record);
}
