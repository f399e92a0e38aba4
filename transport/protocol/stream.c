#include "transport/protocol/stream.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "util/limits.h"
#include "util/status.h"

enum {
    KEEPER_STDIN_WINDOW = 512 << 10,
    CLIENT_OUTPUT_WINDOW = 2 << 20,
    MOUNT_WINDOW = 512 << 10
};

struct stream_terms keeper_stdin_terms(int job)
{
    return (struct stream_terms){FRAME_STDIN, (uint32_t)job, .window = KEEPER_STDIN_WINDOW};
}

struct stream_terms keeper_output_terms(enum frame_kind kind, int window)
{
    return (struct stream_terms){kind, .window = window, .overdraft = MAX(window, 2 * PIPE_BUF)};
}

/* Stdin starts with no credit, so that a dry run or a refused one leaves it unread. */
struct stream_terms client_stdio_terms(enum frame_kind kind, uint32_t id)
{
    if (kind == FRAME_STDIN)
        return (struct stream_terms){kind, .id = id};
    return (struct stream_terms){kind, id, CLIENT_OUTPUT_WINDOW, LONG_MAX / 2,
                                 .confirms_all = true};
}

struct stream_terms mount_terms(void)
{
    return (struct stream_terms){FRAME_MOUNT, .window = MOUNT_WINDOW};
}

void stream_open(struct stream *self, struct peer *peer, struct stream_terms terms,
                 stream_handler *handle, void *owner)
{
    stream_drop(self);
    *self = (struct stream){.peer = peer, terms, handle, owner};
    self->credit = self->window = self->granted = terms.window;
    LIST_INSERT_HEAD(&peer->streams, self, siblings);
}

bool stream_is_open(const struct stream *self)
{
    return self->peer != NULL;
}

static long cost(const struct stream *self, size_t size)
{
    return MAX((long)size, self->terms.least_charge);
}

void stream_charge(struct stream *self, size_t size)
{
    self->credit -= cost(self, size);
}

void stream_send(struct stream *self, struct packet packet)
{
    if (self->peer == NULL)
        return;
    if (packet.type == PACKET_DATA)
        stream_charge(self, packet.data.size);
    self->has_written |= packet.type == PACKET_DATA || packet.type == PACKET_END;
    packet.kind = self->terms.kind;
    packet.stream = self->terms.id;
    peer_send_packet(self->peer, &packet);
}

void stream_write(struct stream *self, struct bytes data)
{
    stream_send(self, (struct packet){PACKET_DATA, .data = data});
}

void stream_end(struct stream *self)
{
    if (!self->sent_end)
        stream_send(self, (struct packet){.type = PACKET_END});
    self->sent_end = true;
}

/* A writer's close must follow its data. A reader's close must not queue behind other streams. */
void stream_close(struct stream *self, int status, const char *why)
{
    stream_send(self, (struct packet){PACKET_CLOSE, .value = (uint32_t)status,
                                      .data = {why, why ? strlen(why) : 0},
                                      .in_order = self->has_written});
    stream_drop(self);
}

void stream_drop(struct stream *self)
{
    if (self->peer)
        LIST_REMOVE(self, siblings);
    self->peer = NULL;
}

long stream_room(const struct stream *self)
{
    return self->peer && !self->sent_end && !self->is_reserving ? MAX(self->credit, 0) : 0;
}

bool stream_fits(const struct stream *self, size_t size)
{
    return !self->is_reserving && cost(self, size) <= self->credit + self->terms.overdraft;
}

void stream_reserve(struct stream *self, size_t size)
{
    if (!self->is_reserving)
        stream_send(self, (struct packet){PACKET_RESERVE, .value = (uint32_t)size});
    self->is_reserving = true;
}

void stream_grant_reservation(struct stream *self)
{
    stream_send(self, (struct packet){PACKET_RESERVED, .value = (uint32_t)self->wanted});
    self->granted += self->wanted;
    self->wanted = 0;
}

bool stream_consume(struct stream *self, long size)
{
    self->unread -= size;
    long due = self->window - self->granted - self->unread;

    if (due <= 0 || self->got_end || (due < self->window / 4 && !self->terms.confirms_all))
        return false;
    stream_send(self, (struct packet){PACKET_CREDIT, .value = (uint32_t)due});
    self->granted += due;
    return true;
}

void stream_set_window(struct stream *self, long window)
{
    self->window = window;
    stream_consume(self, 0);
}

static int take_data(struct stream *self, size_t size, struct error *err)
{
    if (self->got_end || cost(self, size) > self->granted + self->terms.overdraft)
        return fail(err, "it sent data beyond its credit");
    self->granted -= cost(self, size);
    self->unread += cost(self, size);
    return 0;
}

int stream_take(struct stream *self, const struct packet *packet, struct error *err)
{
    enum packet_type type = packet->type;

    if (type == PACKET_GONE || (type == PACKET_END && self->got_end) ||
        (type == PACKET_RESERVE && packet->value > LIMIT_FRAME_BYTES))
        return fail(err, "it sent an unexpected packet");
    if (type == PACKET_DATA && take_data(self, packet->data.size, err) < 0)
        return -1;
    if (type == PACKET_CREDIT || type == PACKET_RESERVED)
        self->credit += packet->value;
    if (type == PACKET_RESERVE)
        self->wanted = packet->value;
    if (type == PACKET_CLOSE)
        stream_drop(self);
    self->is_reserving &= type != PACKET_RESERVED;
    self->got_end |= type == PACKET_END;
    if (self->handle)
        self->handle(self->owner, packet);
    return 0;
}

int stream_dispatch(struct peer *from, const struct packet *packet, struct error *err)
{
    struct stream *open = LIST_FIRST(&from->streams);

    while (open && (open->terms.kind != packet->kind || open->terms.id != packet->stream))
        open = LIST_NEXT(open, siblings);
    return open ? stream_take(open, packet, err) : 0;
}

void stream_fail_all(struct peer *lost, bool tells)
{
    for (struct stream *open; (open = LIST_FIRST(&lost->streams));) {
        if (tells)
            stream_close(open, STATUS_HOST_LOST, NULL);
        stream_drop(open);
        if (open->handle)
            open->handle(open->owner, &(struct packet){PACKET_GONE, .kind = open->terms.kind});
    }
}
