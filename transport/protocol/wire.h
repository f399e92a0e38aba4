/* Sends and receives muster's frames on a socket or a pair of pipes, from an event loop. Sending
 * never blocks: frames queue, and control messages pass queued data. Credit, kept by the two ends,
 * is what bounds the queue. The process must ignore SIGPIPE. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_WIRE_H
#define MUSTER_TRANSPORT_PROTOCOL_WIRE_H

#include <event2/event.h>

#include "transport/protocol/frame.h"
#include "transport/protocol/message.h"

struct wire;

/* Handlers run from the loop, never inside a wire_* call, and may close the wire. */
struct wire_handler {
    void (*frame)(void *owner, const struct frame *frame); /* valid during the call */
    /* The last call. `why` is NULL when the peer closed between frames. */
    void (*closed)(void *owner, const char *why);
};

/* Takes both descriptors, which may be the same one, and makes them non-blocking. */
struct wire *wire_open(struct event_base *base, int in, int out, const struct wire_handler *handler,
                       void *owner);

/* Makes two wires that are joined within this process, and hand frames over without a system call.
 * Each needs its handler before the loop runs. */
void wire_open_pair(struct event_base *base, struct wire *ends[2]);
void wire_set_handler(struct wire *wire, const struct wire_handler *handler, void *owner);

/* Puts back bytes that were read from `in` before wire_open(). Call this before the loop runs. */
void wire_unread(struct wire *wire, struct bytes bytes);

/* A frame that is too large closes the wire. */
void wire_send(struct wire *wire, const struct frame *frame);
void wire_send_message(struct wire *wire, int run, const struct message *message);

/* When the last byte arrived, by clock_seconds(). The bytes of an incomplete frame count too. */
double wire_last_heard(const struct wire *wire);

/* Blocks until the queue is written, the peer is gone or `seconds` have passed. For exits. */
void wire_flush(struct wire *wire, double seconds);

/* Closes the descriptors and drops what is still queued. Accepts NULL. */
void wire_close(struct wire *wire);

#endif
