/* The kernel starts most blocking calls again after a ptrace stop. It makes a few fail with EINTR:
 * those that signal(7) lists for stop signals, such as epoll_wait(), sigtimedwait(), semop() and
 * socket calls with a timeout, and also io_getevents() and io_uring_enter(). */
#ifndef MUSTER_KEEPER_DEBUG_RESTART_H
#define MUSTER_KEEPER_DEBUG_RESTART_H

#include "keeper/os/processes.h"

/* Has a stopped thread make such a call again once it is let go, unless a signal's handler runs
 * first. `signal` is the one that it was about to get. Returns /proc/THREAD/syscall as it will read
 * during the call, or "" if there is none. */
struct kernel_text restart_interrupted_call(pid_t thread, int signal);

/* The call that a stopped thread has just made, and its first argument. */
struct last_call {
    long number; /* negative for none */
    unsigned long argument;
};
struct last_call restart_last_call(pid_t thread);

#endif
