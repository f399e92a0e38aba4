/* Carries TCP connections of this host's ranks, as packets to other hosts' daemons and back.
 *
 * Two kinds of credit bound the memory. A stream's own is renewed as its rank reads, so a stalled
 * rank stops only its senders. That between two hosts is renewed as packets arrive, and so bounds
 * the queues of the links and the HNP however many streams there are. */
#ifndef MUSTER_DAEMON_STREAMS_H
#define MUSTER_DAEMON_STREAMS_H

#include <event2/event.h>

#include "keeper/run/uplink.h"

/* A stream frees itself, so others know it only by name. */
struct stream_name {
    int host; /* at its other end */
    uint32_t id;
};

struct streams *streams_create(struct event_base *base, struct uplink *uplink);
void streams_free(struct streams *self);                  /* resets what is left */
void streams_set_window(struct streams *self, int bytes); /* the credit towards each host */

/* A new stream keeps what arrives for it until it has a socket. Fails if the name is in use. */
bool streams_add(struct streams *self, struct stream_name name);
void streams_attach(struct streams *self, struct stream_name name, int fd); /* takes `fd` */
void streams_reset(struct streams *self, struct stream_name name);

/* Any packet but those that open a stream. */
void streams_take(struct streams *self, const struct packet *packet);

#endif
