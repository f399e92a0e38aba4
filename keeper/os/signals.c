#include "keeper/os/signals.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/os/events.h"

static sigset_t watched(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGHUP);
    sigaddset(&set, SIGNAL_REPLACED);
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
    sigaddset(&blocked, SIGURG); /* for a descriptor of keeper/start/strays.c */
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;

        if (sigaction(number, NULL, &action) < 0)
            restore_reserved(number);
        else if (action.sa_handler == SIG_IGN)
            signal(number, SIG_DFL);
    }
}

struct event *signals_watch(struct event_base *base, event_callback_fn call, void *owner)
{
    sigset_t set = watched();

    return watch_readable(base, signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC), call, owner);
}

int signals_next(int fd)
{
    struct signalfd_siginfo info;

    return read(fd, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}
