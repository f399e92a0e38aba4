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

#endif
