#include "transport/protocol/splice.h"

#include <errno.h>
#include <event2/buffer.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/os/events.h"

enum {
    READ_BYTES = 128 << 10
};

struct socket_splice {
    struct stream stream;
    struct event *readable, *writable;
    struct evbuffer *unwritten;
};

static void end(struct socket_splice *self)
{
    stream_close(&self->stream, 0, NULL);
    event_free(self->writable);
    watch_close(self->readable);
    evbuffer_free(self->unwritten);
    free(self);
}

static void on_readable(int fd, short what, void *owner)
{
    struct socket_splice *self = owner;
    size_t room = (size_t)MIN(stream_room(&self->stream), READ_BYTES);
    CLEANUP_FREE char *bytes = xmalloc(room + 1);
    ssize_t size = room ? read(fd, bytes, room) : -1;

    (void)what;
    if (room == 0)
        event_del(self->readable);
    else if (size > 0)
        stream_write(&self->stream, (struct bytes){bytes, (size_t)size});
    else if (size == 0 || errno != EAGAIN)
        end(self);
}

static void on_writable(int fd, short what, void *owner)
{
    struct socket_splice *self = owner;
    int size = evbuffer_write(self->unwritten, fd);

    (void)what;
    if (size < 0 && errno != EAGAIN) {
        end(self);
        return;
    }
    stream_consume(&self->stream, MAX(size, 0));
    if (evbuffer_get_length(self->unwritten))
        event_add(self->writable, NULL);
}

static void on_packet(void *owner, const struct packet *packet)
{
    struct socket_splice *self = owner;

    if (!stream_is_open(&self->stream)) {
        end(self);
    } else if (packet->type == PACKET_CREDIT) {
        event_add(self->readable, NULL);
    } else if (packet->type == PACKET_DATA && packet->data.size) {
        buffer_add(self->unwritten, packet->data.start, packet->data.size);
        on_writable(event_get_fd(self->writable), EV_WRITE, self);
    }
}

void splice_start(struct event_base *base, int fd, struct peer *peer, struct stream_terms terms)
{
    struct socket_splice *self = xcalloc(1, sizeof *self);

    evutil_make_socket_nonblocking(fd);
    self->readable = watch_readable(base, fd, on_readable, self);
    self->writable = watch_writable(base, fd, on_writable, self);
    self->unwritten = must_have(evbuffer_new());
    stream_open(&self->stream, peer, terms, on_packet, self);
}
