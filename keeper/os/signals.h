/* Reads signals from a descriptor, so that no handler ever runs: not in libpmix's threads, and not
 * in a child that shares our memory. */
#ifndef MUSTER_KEEPER_OS_SIGNALS_H
#define MUSTER_KEEPER_OS_SIGNALS_H

#include <event2/event.h>
#include <signal.h>

/* Tells a keeper that another has taken its place, so that its ranks get no grace. */
#define SIGNAL_REPLACED SIGRTMIN

/* Blocks the signals that a daemon or keeper reads or disregards, and resets ignored signals to
 * their defaults, since ranks would inherit them. */
void signals_take_over(void);

/* Runs `call` when that, SIGCHLD, SIGTERM or SIGHUP is pending, until watch_close(). The callback
 * passes its descriptor to signals_next(), which returns the signal's number, or 0 for none. */
struct event *signals_watch(struct event_base *base, event_callback_fn call, void *owner);
int signals_next(int fd);

#endif
