/* --network ssh for one run on this host. It takes the requests of shims/tunnel.c on a private
 * socket, and opens a stream for each connection to another host's rank. From the other side it
 * connects only to a socket that one of the run's processes here has said it listens on.
 *
 * It is the daemon's and not the keeper's, because each process on the way adds to the latency. */
#ifndef MUSTER_DAEMON_TUNNEL_H
#define MUSTER_DAEMON_TUNNEL_H

#include <event2/event.h>

#include "transport/protocol/wire.h"

/* Borrows `channel`. Returns NULL with errno if it can have no socket. */
struct tunnel *tunnel_create(struct event_base *base, struct wire *channel, int run);
void tunnel_free(struct tunnel *self); /* accepts NULL */
const char *tunnel_socket(const struct tunnel *self);

void tunnel_take_frame(struct tunnel *self, const struct frame *frame);

#endif
