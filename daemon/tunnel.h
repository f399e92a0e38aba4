/* Implements --network ssh for one run on this host. It takes the requests of shims/tunnel.c on a
 * private socket, and opens a stream for each connection to another host's rank. For a stream from
 * another host, it connects only to a listening socket that one of the run's processes has
 * registered.
 *
 * This runs in the daemon and not in the keeper, because each process on the way adds latency. */
#ifndef MUSTER_DAEMON_TUNNEL_H
#define MUSTER_DAEMON_TUNNEL_H

#include <event2/event.h>

#include "transport/protocol/wire.h"

/* Borrows `channel`. Returns NULL with errno if the private socket cannot be opened. */
struct tunnel *tunnel_create(struct event_base *base, struct wire *channel, int run);
void tunnel_free(struct tunnel *self); /* accepts NULL */
const char *tunnel_socket(const struct tunnel *self);

void tunnel_take_frame(struct tunnel *self, const struct frame *frame);

#endif
