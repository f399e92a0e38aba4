/* Carries the TCP connections of this host's ranks, each as a stream to another host's daemon.
 *
 * Two windows bound the memory. A connection's own opens as its rank reads, so a stalled rank stops
 * only its senders. The one between two hosts opens as packets arrive, and so bounds the queues of
 * the links and the HNP however many connections there are. */
#ifndef MUSTER_DAEMON_CONNECTIONS_H
#define MUSTER_DAEMON_CONNECTIONS_H

#include "keeper/run/uplink.h"

/* A connection frees itself, so others know it only by name. */
struct connection_name {
    int host;    /* at its other end */
    uint32_t id; /* of its stream; not 0 */
};

struct connections *connections_create(struct event_base *base, struct uplink *uplink);
void connections_free(struct connections *all);                  /* resets what is left */
void connections_set_window(struct connections *all, int bytes); /* for each other host */

/* A new connection keeps what arrives for it until it has a socket. Fails if the name is in use. */
bool connections_add(struct connections *all, struct connection_name name);
void connections_attach(struct connections *all, struct connection_name name,
                        int fd); /* takes `fd` */
void connections_reset(struct connections *all, struct connection_name name);

/* Any of the tunnel's packets but PACKET_OPEN and PACKET_HOSTS. */
void connections_take(struct connections *all, const struct packet *packet);

#endif
