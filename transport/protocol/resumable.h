/* For --reconnect: a byte stream that survives the loss of the connection that carries it. The
 * caller reads and writes an ordinary local socket. Each end keeps what it has sent until the other
 * confirms it, and resends that on the next connection. When too much is unconfirmed, the local
 * socket is not read. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_RESUMABLE_H
#define MUSTER_TRANSPORT_PROTOCOL_RESUMABLE_H

#include <event2/event.h>
#include <stdint.h>

#include "transport/protocol/frame.h"

/* Set for a daemon that is to read a key from its channel, before anything else. */
#define LINK_KEY_VARIABLE "MUSTER_LINK_KEY"

/* What the HNP sends first on each channel of a link. */
struct link_key {
    unsigned char name[16];   /* names the daemon's socket, so any user of its host can see it */
    unsigned char secret[16]; /* a later login must present this on that socket */
    uint32_t milliseconds;    /* how long the daemon waits for a new login; big-endian */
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

/* `local` gets the socket to read and write, which the caller closes. */
struct resumable *resumable_open(struct event_base *base, int *local,
                                 const struct resumable_handler *handler, void *owner,
                                 struct error *err);

/* Takes ownership of a new connection's descriptors, which may be equal, and drops any earlier
 * connection. `prefix` is written first. `rest` is what the caller has already read from `in`. */
void resumable_attach(struct resumable *stream, int in, int out, struct bytes prefix,
                      struct bytes rest);
void resumable_detach(struct resumable *stream);

/* Tells the peer that this is the end, upon which it hangs up. False if there is no connection. */
bool resumable_end(struct resumable *stream);

void resumable_refuse(int out); /* sends the end on a connection that has no stream */
void resumable_close(struct resumable *stream); /* accepts NULL */

#endif
