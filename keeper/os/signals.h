/* Reads signals from a descriptor, so that no handler ever runs: not in libpmix's threads, and not
 * in a child that shares our memory. */
#ifndef MUSTER_KEEPER_OS_SIGNALS_H
#define MUSTER_KEEPER_OS_SIGNALS_H

#include <event2/event.h>

/* Undoes what the parent ignored, which ranks would inherit, and blocks our own. */
void signals_take_over(void);

/* Calls `handle` from the loop for SIGCHLD, SIGTERM and SIGHUP. */
struct signal_watch *signals_watch(struct event_base *base, void (*handle)(void *owner, int number),
                                   void *owner);
void signals_free(struct signal_watch *signals);

#endif
