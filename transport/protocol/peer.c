#include "transport/protocol/peer.h"

#include <stdlib.h>

void peer_send(struct peer *peer, const struct message *message)
{
    struct frame frame;
    char *json = message_to_frame(message, 0, &frame);

    peer->send(peer->owner, &frame);
    free(json);
}

void peer_send_packet(struct peer *peer, const struct packet *packet)
{
    struct packet_head head;
    struct frame frame = packet_to_frame(packet, &head);

    peer->send(peer->owner, &frame);
}
