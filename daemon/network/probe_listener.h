/* Answers MSG_LISTEN: listens on all of the host's addresses while other hosts probe them. A caller
 * that sends the listener's secret is told the address that it came from. Nothing else is read or
 * sent, and no connection is kept. */
#ifndef MUSTER_DAEMON_NETWORK_PROBE_LISTENER_H
#define MUSTER_DAEMON_NETWORK_PROBE_LISTENER_H

#include <event2/event.h>
#include <sys/queue.h>

#include "transport/protocol/wire.h"

LIST_HEAD(probe_listeners, probe_listener); /* zeroed is empty */

/* Opens a listener and replies on `channel`, or closes one. */
void probe_listeners_take(struct probe_listeners *all, struct event_base *base,
                          struct wire *channel, const struct message *message);
void probe_listeners_clear(struct probe_listeners *all);

#endif
