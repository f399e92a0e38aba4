#include "transport/protocol/packet.h"

#include <arpa/inet.h>
#include <string.h>

#include "util/network/tunnel.h"

struct frame packet_to_frame(const struct packet *packet, struct packet_head *head)
{
    *head =
        (struct packet_head){{htonl(packet->stream), htonl(packet->value), htonl(packet->address)}};
    return (struct frame){
        .kind = FRAME_PACKET,
        .in_order = packet->type != PACKET_HOSTS, /* that must come before the plan */
        .job = packet->type,
        .rank = packet->host,
        .head = {(const char *)head, sizeof *head},
        .data = packet->data,
    };
}

int packet_from_frame(const struct frame *frame, struct packet *packet, struct error *err)
{
    struct packet_head head;

    if (frame->head.size != sizeof head || frame->job >= PACKET_TYPE_COUNT || frame->rank < 1 ||
        ((uint32_t)frame->rank & TUNNEL_MASK))
        return fail(err, "it sent a malformed packet");
    memcpy(&head, frame->head.start, sizeof head);
    *packet = (struct packet){
        .type = frame->job,
        .host = frame->rank,
        .stream = ntohl(head.words[0]),
        .value = ntohl(head.words[1]),
        .address = ntohl(head.words[2]),
        .data = frame->data,
    };
    return 0;
}
