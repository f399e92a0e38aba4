/* A frame is one packet of a stream or one control message, as muster's processes send it.
 * On the wire it is a fixed header, then `head`, then `data`; muster-plan(5) has the layout.
 * A `struct frame` borrows its bytes. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_FRAME_H
#define MUSTER_TRANSPORT_PROTOCOL_FRAME_H

#include <stdbool.h>
#include <stddef.h>

#include "util/error.h"

enum {
    FRAME_HEADER_SIZE = 20
};

/* Every kind but FRAME_MESSAGE is a kind of stream, and its frames are packets (packet.h). The
 * stdio kinds have the numbers of their descriptors. */
enum frame_kind {
    FRAME_STDIN,
    FRAME_STDOUT,
    FRAME_STDERR,
    FRAME_MESSAGE,  /* head is JSON (message.h), data is opaque */
    FRAME_TUNNEL,   /* a rank's TCP connection in the tunnel */
    FRAME_FILES,    /* shipped or preloaded files on their way to a host, or results from it */
    FRAME_TERMINAL, /* the terminal of gdb, for --debug */
    FRAME_MOUNT,    /* SFTP between a host's sshfs and its server on the head, for --mount */
    FRAME_KIND_COUNT,
};

struct bytes {
    const char *start;
    size_t size;
};

struct frame {
    enum frame_kind kind;
    bool in_order; /* keeps its order among such frames; other frames may overtake it */
    int run;       /* the daemon routes by this alone; 0 is the daemon itself */
    int job, rank;
    struct bytes head, data;
    struct shared_bytes *shared; /* optional: the owner of `data`, which then need not be copied */
};

/* Fails if the frame exceeds LIMIT_FRAME_BYTES, so that the receiver would refuse it. */
int frame_check_size(const struct frame *frame, struct error *err);

void frame_write_header(const struct frame *frame, unsigned char header[FRAME_HEADER_SIZE]);

/* Fills in the frame, except `head.start` and `data.start`. Fails for a bad or oversized header. */
int frame_read_header(const unsigned char header[FRAME_HEADER_SIZE], struct frame *frame,
                      struct error *err);

#endif
