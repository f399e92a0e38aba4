/* Reads signals from a descriptor, so that no handler ever runs: not in libpmix's threads, and not
 * in a child that shares our memory. */
#ifndef MUSTER_KEEPER_OS_SIGNALS_H
#define MUSTER_KEEPER_OS_SIGNALS_H

#include <event2/event.h>

/* Undoes what the parent ignored, which ranks would inherit, and blocks our own. */
void signals_take_over(void);

/* For SIGCHLD, SIGTERM and SIGHUP, until watch_close(). `call` takes the next, or 0, from its fd.
 */
struct event *signals_watch(struct event_base *base, event_callback_fn call, void *owner);
int signals_next(int fd);

#endif
