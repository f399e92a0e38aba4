/* --reconnect: a stream of bytes that outlasts the connections that carry it. Its user has an
 * ordinary socket. Each end keeps what it has sent until the other confirms it, and sends that
 * again on the next connection. What is kept is bounded: beyond that, the user's socket fills. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_RESUMABLE_H
#define MUSTER_TRANSPORT_PROTOCOL_RESUMABLE_H

#include <event2/event.h>
#include <stdint.h>

#include "transport/protocol/frame.h"

/* Set for a daemon that is to read a key from its channel, before anything else. */
#define LINK_KEY_VARIABLE "MUSTER_LINK_KEY"

/* What the HNP sends first on each channel of a link. */
struct link_key {
    unsigned char name[16];   /* of the daemon's socket, so public on its host */
    unsigned char secret[16]; /* which a later channel must show there */
    uint32_t milliseconds;    /* that the daemon waits for one; in network order */
    unsigned char is_new, unused[3];
};

enum detachment {
    DETACHED_BY_LOSS,
    DETACHED_BY_GARBAGE,
    DETACHED_BY_END, /* the peer wants no further connection */
};

/* Handlers run from the loop. Only `detached` may close the stream. */
struct resumable_handler {
    void (*resumed)(void *owner); /* the peer has answered on this connection */
    void (*detached)(void *owner, enum detachment cause);
};

/* `local` gets the user's socket, which the caller closes. */
struct resumable *resumable_open(struct event_base *base, int *local,
                                 const struct resumable_handler *handler, void *owner,
                                 struct error *err);

/* Takes the descriptors, which may be the same one, in place of any earlier. `prefix` is written
 * first, and `rest` has been read already. */
void resumable_attach(struct resumable *stream, int in, int out, struct bytes prefix,
                      struct bytes rest);
void resumable_detach(struct resumable *stream);

/* Tells the peer that this is the end, upon which it hangs up. False if there is no connection. */
bool resumable_end(struct resumable *stream);

void resumable_refuse(int out); /* says the same on a connection that has no stream */
void resumable_close(struct resumable *stream); /* accepts NULL */

#endif
