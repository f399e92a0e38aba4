#include "transport/protocol/packet.h"

#include <arpa/inet.h>
#include <string.h>

/* Plain output has no head, which keeps short lines small. */
struct frame packet_to_frame(const struct packet *packet, struct packet_head *head)
{
    bool has_head = packet->type || packet->stream || packet->value;

    *head =
        (struct packet_head){{htonl(packet->type), htonl(packet->stream), htonl(packet->value)}};
    return (struct frame){
        .kind = packet->kind,
        .in_order = packet->in_order || packet->type == PACKET_DATA || packet->type == PACKET_END,
        .job = packet->job,
        .rank = packet->rank,
        .head = {(const char *)head, has_head ? sizeof *head : 0},
        .data = packet->data,
        .shared = packet->shared,
    };
}

int packet_from_frame(const struct frame *frame, struct packet *packet, struct error *err)
{
    struct packet_head head = {0};

    if (frame->head.size == sizeof head)
        memcpy(&head, frame->head.start, sizeof head);
    if ((frame->head.size && frame->head.size != sizeof head) || frame->kind == FRAME_MESSAGE ||
        ntohl(head.words[0]) >= PACKET_TYPE_COUNT)
        return fail(err, "it sent a malformed packet");
    *packet = (struct packet){
        .type = ntohl(head.words[0]),
        .kind = frame->kind,
        .stream = ntohl(head.words[1]),
        .value = ntohl(head.words[2]),
        .job = frame->job,
        .rank = frame->rank,
        .data = frame->data,
        .shared = frame->shared,
        .in_order = frame->in_order,
    };
    return 0;
}
