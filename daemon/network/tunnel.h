/* The tunnel of one run on this host. It takes the requests of shims/tunnel.c on a private socket,
 * and opens a stream for each connection to another host's rank, unless that host can be reached
 * directly. Streams from other hosts go to inward.h.
 *
 * This runs in the daemon and not in the keeper, because each process on the way adds latency. */
#ifndef MUSTER_DAEMON_NETWORK_TUNNEL_H
#define MUSTER_DAEMON_NETWORK_TUNNEL_H

#include <event2/event.h>

#include "transport/protocol/wire.h"

/* Borrows `channel`. Returns NULL with errno if the private socket cannot be opened. */
struct tunnel *tunnel_create(struct event_base *base, struct wire *channel, int run);
void tunnel_free(struct tunnel *self); /* accepts NULL */
const char *tunnel_socket(const struct tunnel *self);

void tunnel_take_frame(struct tunnel *self, const struct frame *frame);

/* Call once the ranks have exited. Acts on PACKET_FLUSH, if that has come. Accepts NULL. */
void tunnel_flush(struct tunnel *self);

#endif
