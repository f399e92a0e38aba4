#include "transport/protocol/peer.h"

#include "transport/protocol/call.h"
#include "transport/protocol/stream.h"
#include "util/alloc.h"

void peer_send(struct peer *peer, const struct message *message)
{
    struct frame frame;
    CLEANUP_FREE char *json = message_to_frame(message, 0, &frame);

    peer->send(peer->owner, &frame);
}

void peer_send_packet(struct peer *peer, const struct packet *packet)
{
    struct packet_head head;
    struct frame frame = packet_to_frame(packet, &head);

    peer->send(peer->owner, &frame);
}

int peer_take_frame(struct peer *from, const struct frame *frame,
                    const struct peer_handler *handler, void *owner, struct error *err)
{
    struct message message;
    struct packet packet;

    if (frame->kind != FRAME_MESSAGE) {
        if (packet_from_frame(frame, &packet, err) < 0)
            return -1;
        return handler->packet ? handler->packet(owner, &packet, err)
                               : stream_dispatch(from, &packet, err);
    }
    if (message_from_frame(frame, &message, err) < 0)
        return -1;
    int result = message.is_reply ? call_take_reply(from, &message, err)
                                  : handler->message(owner, &message, err);

    message_release(&message);
    return result;
}
