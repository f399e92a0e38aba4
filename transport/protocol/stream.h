/* One end of a two-way stream of bytes, like an ssh channel. It has no I/O and no buffer: it counts
 * credit and sends packets, and its owner holds the bytes.
 *
 * An end may send as much as the other has given it credit for. The reader gives credit back as it
 * consumes, so it never holds more than its window, plus the overdraft and what it has reserved.
 * Data and the end of data keep their order. Messages and credit may pass them.
 *
 * The caller owns the `struct stream`, which must stay where it is while it is open. A zeroed one
 * is closed, and a closed one sends nothing. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_STREAM_H
#define MUSTER_TRANSPORT_PROTOCOL_STREAM_H

#include "transport/protocol/peer.h"

/* What both ends must know before the first packet. */
struct stream_terms {
    enum frame_kind kind;
    uint32_t id;       /* unique for its kind and peer; packets for any other id are dropped */
    long window;       /* the credit that each end starts with */
    long overdraft;    /* by how much a packet may exceed the credit, so that lines stay whole */
    long least_charge; /* the least credit that a packet uses; compressed ones hide their size */
    bool confirms_all; /* credit goes back at once, not a quarter of the window at a time */
};

/* Gets each packet after the stream has updated its credit. For PACKET_CLOSE and PACKET_GONE the
 * stream is already closed. The handler may free the stream. */
typedef void stream_handler(void *owner, const struct packet *packet);

struct stream {
    LIST_ENTRY(stream) siblings;
    struct peer *peer; /* NULL unless it is open */
    struct stream_terms terms;
    stream_handler *handle; /* or NULL */
    void *owner;

    long credit;       /* what this end may still send; negative after an overdraft */
    bool is_reserving; /* it awaits PACKET_RESERVED */
    bool has_written, sent_end;

    long window;  /* the current window; at first `terms.window` */
    long granted; /* what the other end may still send, or has on the way */
    long unread;  /* received, and not yet consumed */
    long wanted;  /* the other end has asked to reserve this much; else 0 */
    bool got_end;
};

/* The terms of the stdio streams between the HNP and a keeper, and between the HNP and a client.
 * The HNP writes its own text to a client even without credit. */
struct stream_terms keeper_stdin_terms(int job);
struct stream_terms keeper_output_terms(enum frame_kind kind, int window);
struct stream_terms client_stdio_terms(enum frame_kind kind, uint32_t id);

struct stream_terms mount_terms(void); /* between a daemon and the HNP */

/* Sends nothing. If the other end must be told of the stream, send PACKET_OPEN next. */
void stream_open(struct stream *self, struct peer *peer, struct stream_terms terms,
                 stream_handler *handle, void *owner);
bool stream_is_open(const struct stream *self);

/* Fills in the stream's kind and id, and charges data to its credit. Data must fit. */
void stream_send(struct stream *self, struct packet packet);
void stream_write(struct stream *self, struct bytes data);
void stream_end(struct stream *self);
void stream_close(struct stream *self, int status, const char *why); /* `why` may be NULL */
void stream_drop(struct stream *self); /* closes this end without telling the other */

long stream_room(const struct stream *self); /* its credit; 0 if it may not write now */
bool stream_fits(const struct stream *self, size_t size); /* in the credit and the overdraft */

/* For data that does not fit: the writer asks for room, and the reader gives it when it can. */
void stream_reserve(struct stream *self, size_t size);
void stream_grant_reservation(struct stream *self);

/* Uses up credit without sending, for a stream that only limits the total of several others. */
void stream_charge(struct stream *self, size_t size);

/* The reader calls the first when it has disposed of `size` bytes, and the second to change its
 * window. Both send any credit that is then due. The first returns whether it sent some. */
bool stream_consume(struct stream *self, long size);
void stream_set_window(struct stream *self, long window);

/* Both pass a received packet to its stream, and fail if it breaks the terms. The first looks the
 * stream up, and ignores a packet for one that is not open. */
int stream_dispatch(struct peer *from, const struct packet *packet, struct error *err);
int stream_take(struct stream *self, const struct packet *packet, struct error *err);

/* Closes each of the peer's streams, and passes PACKET_GONE to its handler, which must not free the
 * peer. Set `tells` if the peer may still be alive: it is then sent PACKET_CLOSE, so that it does
 * not wait for credit. */
void stream_fail_all(struct peer *lost, bool tells);

#endif
