#include "keeper/os/signals.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "keeper/os/events.h"
#include "util/alloc.h"

struct signal_watch {
    struct event *event;
    void (*handle)(void *owner, int number);
    void *owner;
};

static sigset_t watched(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGHUP);
    return set;
}

/* posix_spawn() leaves the C library's own signals ignored, and sigaction() refuses to touch them.
 * Zeroes mean the default action in every architecture's form of the kernel's struct. */
static void restore_reserved(int number)
{
    static const struct sigaction zeroes;

    syscall(SYS_rt_sigaction, number, &zeroes, NULL, NSIG / 8);
}

void signals_take_over(void)
{
    /* What a terminal or srun sends to a whole group is the HNP's to act on. */
    static const int ignored[] = {SIGPIPE, SIGXFSZ, SIGINT,  SIGQUIT,
                                  SIGTSTP, SIGTTOU, SIGUSR1, SIGUSR2};
    sigset_t blocked = watched();

    for (int i = 0; i < COUNT_OF(ignored); i++)
        sigaddset(&blocked, ignored[i]);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;

        if (sigaction(number, NULL, &action) < 0)
            restore_reserved(number);
        else if (action.sa_handler == SIG_IGN)
            signal(number, SIG_DFL);
    }
}

static void on_readable(int fd, short what, void *owner)
{
    struct signal_watch *signals = owner;
    struct signalfd_siginfo info;

    (void)what;
    if (read(fd, &info, sizeof info) == sizeof info)
        signals->handle(signals->owner, (int)info.ssi_signo);
}

struct signal_watch *signals_watch(struct event_base *base, void (*handle)(void *owner, int number),
                                   void *owner)
{
    struct signal_watch *signals = xmalloc(sizeof *signals);
    sigset_t set = watched();
    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);

    *signals = (struct signal_watch){watch_readable(base, fd, on_readable, signals), handle, owner};
    return signals;
}

void signals_free(struct signal_watch *signals)
{
    watch_close(signals->event);
    free(signals);
}
