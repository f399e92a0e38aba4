/* Hides a ptrace stop from a thread that was in a system call. The kernel restarts most calls by
 * itself, but makes a few fail with EINTR: those that signal(7) lists for stop signals, such as
 * epoll_wait(), sigtimedwait(), semop() and socket calls with a timeout, and also io_getevents()
 * and io_uring_enter(). */
#ifndef MUSTER_KEEPER_DEBUG_RESTART_H
#define MUSTER_KEEPER_DEBUG_RESTART_H

#include "keeper/os/processes.h"

/* Makes a stopped thread repeat a call that failed with EINTR once it is resumed, unless a signal
 * handler runs first. `signal` is the signal that the thread was about to receive, or 0. Returns
 * what /proc/THREAD/syscall will read during the repeated call, or "" if no call is repeated. */
struct kernel_text restart_interrupted_call(pid_t thread, int signal);

/* The system call that a stopped thread has just made, and its first argument. */
struct last_call {
    long number; /* negative for none */
    unsigned long argument;
};
struct last_call restart_last_call(pid_t thread);

#endif
