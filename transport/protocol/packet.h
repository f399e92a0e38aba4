/* The packets that streams (stream.h) consist of, and their form as frames.
 * A `struct packet` borrows its data. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_PACKET_H
#define MUSTER_TRANSPORT_PROTOCOL_PACKET_H

#include <netinet/in.h>
#include <stdint.h>

#include "transport/protocol/frame.h"

enum packet_type {
    PACKET_DATA,     /* output that a keeper has spooled has a serial number in `value` */
    PACKET_CREDIT,   /* the other end may send `value` more bytes */
    PACKET_RESERVE,  /* asks for room for one packet of `value` bytes, which exceeds the window */
    PACKET_RESERVED, /* gives that room */
    PACKET_END,      /* this end sends no more data, but still takes it */
    PACKET_CLOSE,    /* this end is done both ways. `value` is a status; data says why. */
    PACKET_OPEN,     /* begins a stream: see below */
    PACKET_OPENED,   /* accepts PACKET_OPEN, where the opener waits; PACKET_CLOSE refuses */
    PACKET_GONE,     /* the peer has been lost, with all its streams */

    PACKET_RESIZE, /* terminal only: `value` is the new size, as in its PACKET_OPEN */
    PACKET_HOSTS,  /* tunnel only, from the HNP: see struct packet_host */
    PACKET_FLUSH,  /* likewise: when the run ends here, send what its ranks left in sockets */
    PACKET_TYPE_COUNT,
};

/* What PACKET_OPEN carries, by the kind of stream:
 *   stdin      to a client: nothing. The client is to send its input again from the start.
 *   files      to a keeper: its window in pieces in `value`, and the `tree` (0 for the
 * directory's). From a keeper: the MiB of a generation of changes in `value`, and 1 in `job` if it
 *              is the run's last. PACKET_CLOSE answers with an enum generation_outcome.
 *   terminal   the `job` and `rank` to debug, rows << 16 | columns in `value`, and $TERM as data.
 *   tunnel     the port in `value`, and the IPv4 address as data.
 * Other stdio streams need none: both ends open them with the run, or with the job that reads. A
 * mount's first packet of data opens it. */
struct packet {
    enum packet_type type;
    enum frame_kind kind;
    uint32_t stream; /* the stream's id */
    uint32_t value;
    int job; /* with `rank`, who wrote this output; job 0 is muster itself */
    union {
        int rank;
        int tree; /* files: the `job` of their MSG_OFFER, which need not fit in a frame's */
        int host; /* tunnel: the receiver's number on the way up, the sender's on the way down */
    };
    struct bytes data;
    struct shared_bytes *shared; /* see struct frame */
    bool in_order;               /* see struct frame; implied for PACKET_DATA and PACKET_END */
};

enum generation_outcome {
    GENERATION_APPLIED,
    GENERATION_FAILED,
    GENERATION_INCOMPLETE, /* send it again, with the files whole whose paths the data lists */
};

/* PACKET_HOSTS tells a daemon its own number in `host`, and its window for each other host in
 * `value`. The packet's data has one of these big-endian records for each real address of the run's
 * hosts. Of two records with one address, the later counts. */
struct packet_host {
    struct in6_addr address; /* an IPv4 one is mapped */
    uint32_t number;
    uint32_t is_direct; /* ranks reach that host at this address, without the tunnel */
};

struct packet_head {
    uint32_t words[3];
};

/* The frame borrows `head`. The caller sets the frame's `run`. */
struct frame packet_to_frame(const struct packet *packet, struct packet_head *head);
int packet_from_frame(const struct frame *frame, struct packet *packet, struct error *err);

#endif
