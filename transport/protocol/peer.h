/* A peer is another of muster's processes: a function that sends frames to it, and lists of the
 * calls (call.h) and streams (stream.h) that are open to it. The lists do not own their members. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_PEER_H
#define MUSTER_TRANSPORT_PROTOCOL_PEER_H

#include <sys/queue.h>

#include "transport/protocol/message.h"
#include "transport/protocol/packet.h"

struct peer {
    /* May set the frame's `run` and `rank`. Must not call any function on this peer. */
    void (*send)(void *owner, struct frame *frame);
    void *owner;
    struct call_table *table; /* NULL if no call is ever made to it */
    LIST_HEAD(, call) calls;
    LIST_HEAD(, stream) streams;
};

void peer_send(struct peer *peer, const struct message *message);
void peer_send_packet(struct peer *peer, const struct packet *packet);

/* What a peer's frames are passed to. Each returns -1 to refuse what breaks the protocol. */
struct peer_handler {
    /* Gets every message but replies. To keep one, copy the struct and zero the original. */
    int (*message)(void *owner, struct message *message, struct error *err);
    /* Optional: gets every packet, in place of stream_dispatch(). */
    int (*packet)(void *owner, const struct packet *packet, struct error *err);
};

/* Decodes the frame, and passes a reply to its call and all else to `handler`. Any of these may
 * free the peer. */
int peer_take_frame(struct peer *from, const struct frame *frame,
                    const struct peer_handler *handler, void *owner, struct error *err);

#endif
