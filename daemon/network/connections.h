/* Carries the TCP connections of this host's ranks, each as a stream to another host's daemon.
 *
 * Two windows bound the memory. A connection's credit is renewed as its rank reads, so a stalled
 * rank stops only its own senders. A pair of hosts has credit for all its connections together,
 * which is renewed as packets arrive, and so bounds the queues of the links and the HNP. */
#ifndef MUSTER_DAEMON_NETWORK_CONNECTIONS_H
#define MUSTER_DAEMON_NETWORK_CONNECTIONS_H

#include "keeper/run/uplink.h"

/* A connection frees itself when it ends, so callers hold this name and not a pointer. */
struct connection_name {
    int host;    /* at its other end */
    uint32_t id; /* of its stream; not 0 */
};

struct connections *connections_create(struct event_base *base, struct uplink *uplink);
void connections_free(struct connections *all);                  /* resets what is left */
void connections_set_window(struct connections *all, int bytes); /* for each other host */

/* A new connection buffers its data until connections_attach() gives it the rank's socket, of which
 * it takes ownership. connections_add() fails if the name is in use. */
bool connections_add(struct connections *all, struct connection_name name);
void connections_attach(struct connections *all, struct connection_name name, int fd);

/* For a connection that has no socket yet. The far rank, if it has one, reads an end. */
void connections_close(struct connections *all, struct connection_name name, int status);
bool connections_is_open(const struct connections *all, struct connection_name name);

/* Sends a packet that opens a connection, or answers an opening. */
void connections_send(struct connections *all, struct connection_name name, struct packet packet);

/* Sends what exited ranks have left in their sockets, beyond any credit. */
void connections_flush(struct connections *all);

/* A socket bound to the loopback address that stands for `host` here. Without one, it tells the
 * user of the shortage that errno names, as the second does, and returns -1. */
int connections_socket(struct connections *all, int host);
void connections_report_shortage(struct connections *all);

/* Handles a packet that concerns open connections, or PACKET_GONE. */
void connections_take(struct connections *all, const struct packet *packet);

#endif
