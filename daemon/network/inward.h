/* The far end of a tunnel's connections: answers PACKET_OPEN by connecting to a listening socket,
 * if one of the run's processes on this host has registered that. */
#ifndef MUSTER_DAEMON_NETWORK_INWARD_H
#define MUSTER_DAEMON_NETWORK_INWARD_H

#include "daemon/network/connections.h"
#include "daemon/network/tunnel_hosts.h"
#include "util/network/tunnel.h"

/* Borrows its arguments. */
struct inward *inward_create(struct event_base *base, struct connections *connections,
                             const struct tunnel_hosts *hosts);
void inward_free(struct inward *self);

void inward_register(struct inward *self, const struct tunnel_request *listener);
void inward_open(struct inward *self, const struct packet *open);

#endif
