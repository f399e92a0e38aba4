/* What two daemons say to each other under --network ssh, to carry their ranks' TCP connections as
 * streams. Each packet is a FRAME_PACKET, which the HNP passes on. Packets keep their order.
 * A `struct packet` borrows its data. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_PACKET_H
#define MUSTER_TRANSPORT_PROTOCOL_PACKET_H

#include <stdint.h>

#include "transport/protocol/frame.h"

enum packet_type {
    PACKET_OPEN,     /* a rank connects to `address`, at port `value` */
    PACKET_OPENED,   /* the answer, unless that is PACKET_RESET */
    PACKET_DATA,     /* a `value` other than 0 is to be sent back in PACKET_RECEIVED */
    PACKET_RECEIVED, /* `value` bytes of any streams are no longer on their way */
    PACKET_CREDIT,   /* the stream may send `value` bytes more */
    PACKET_END,      /* it sends no more */
    PACKET_RESET, /* nor does it take any; to PACKET_OPEN, `value` is 1 if another program listens
                   */
    /* From the HNP itself. */
    PACKET_GONE,  /* the run has left that host, with all its streams */
    PACKET_HOSTS, /* `host` is the receiver, and `value` its credit towards each other host */
    PACKET_TYPE_COUNT,
};

struct packet {
    enum packet_type type;
    int host; /* its tunnel number: of the receiver on the way up, of the sender on the way down */
    uint32_t stream, value, address;
    struct bytes data;
};

/* The data of PACKET_HOSTS has one for each real address that only one host has. Big-endian. */
struct packet_host {
    uint32_t address, number;
};

struct packet_head {
    uint32_t words[3];
};

/* The frame borrows `head`, and has no run yet. */
struct frame packet_to_frame(const struct packet *packet, struct packet_head *head);
int packet_from_frame(const struct frame *frame, struct packet *packet, struct error *err);

#endif
