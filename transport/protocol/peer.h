/* Another of muster's processes, as this one sees it: the way to send it frames, and the calls
 * (call.h) and streams (stream.h) that are open to it. The peer owns neither. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_PEER_H
#define MUSTER_TRANSPORT_PROTOCOL_PEER_H

#include <sys/queue.h>

#include "transport/protocol/message.h"
#include "transport/protocol/packet.h"

struct peer {
    /* May fill in the frame's address. Must not call back into the peer. */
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
    /* Any message but a reply. It may keep the message, by leaving an empty one in its place. */
    int (*message)(void *owner, struct message *message, struct error *err);
    /* Optional: gets every packet, in place of stream_dispatch(). */
    int (*packet)(void *owner, const struct packet *packet, struct error *err);
};

/* Decodes the frame. A reply goes to its call. Handlers may free the peer. */
int peer_take_frame(struct peer *from, const struct frame *frame,
                    const struct peer_handler *handler, void *owner, struct error *err);

#endif
