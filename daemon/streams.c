#include "daemon/streams.h"

#include <errno.h>
#include <event2/buffer.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/list.h"
#include "util/os/events.h"
#include "util/table.h"

enum {
    PACKET_BYTES = 64 << 10,
    FIRST_WINDOW = 32 << 10,  /* of a stream; it doubles while the rank keeps up */
    LARGEST_WINDOW = 2 << 20, /* as that of an ssh channel */
    ALL_GROWTH = 32 << 20,    /* of all the windows together */
};

struct stream {
    TAILQ_ENTRY(stream) siblings, in_line;
    struct far_host *far;
    uint32_t id;
    struct event *readable, *writable; /* NULL until it has a socket */
    struct evbuffer *unwritten;
    int credit;       /* what it may send */
    int window, owed; /* what it may be sent, and how much of that the rank has taken */
    bool is_waiting;  /* in its host's line */
    bool sent_end, got_end, got_reset;
    bool is_broken; /* writes fail; what the rank sent before is still read */
};

struct far_host {
    struct streams *streams;
    int number;
    int in_flight, unmarked; /* bytes sent; of those, the ones that no receipt was asked for */
    TAILQ_HEAD(, stream) all, waiting;
};

struct streams {
    struct event_base *base;
    struct uplink *uplink;
    struct far_host **hosts; /* by number; NULL until needed */
    int host_count;
    struct table by_name;
    int window, growth;
};

struct stream_key {
    char text[24];
};

static struct stream_key key_of(struct stream_name name)
{
    struct stream_key key;

    snprintf(key.text, sizeof key.text, "%x.%x", name.id, name.host);
    return key;
}

static struct stream *find(const struct streams *self, struct stream_name name)
{
    return table_get(&self->by_name, key_of(name).text);
}

static struct far_host *far_host(struct streams *self, int number)
{
    while (self->host_count <= number)
        (void)APPEND(self->hosts, self->host_count);
    if (self->hosts[number] == NULL) {
        struct far_host *far = self->hosts[number] = xmalloc(sizeof *far);

        *far = (struct far_host){.streams = self, .number = number};
        TAILQ_INIT(&far->all);
        TAILQ_INIT(&far->waiting);
    }
    return self->hosts[number];
}

static void tell(const struct stream *stream, enum packet_type type, int value, struct bytes data)
{
    uplink_send_packet(
        stream->far->streams->uplink,
        &(struct packet){type, stream->far->number, stream->id, (uint32_t)value, 0, data});
}

static void reset_on_close(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
}

/* Unless it is `orderly`, the rank sees a reset. */
static void drop(struct stream *stream, bool orderly)
{
    struct far_host *far = stream->far;

    if (stream->readable) {
        if (!orderly)
            reset_on_close(event_get_fd(stream->readable));
        event_free(stream->writable);
        watch_close(stream->readable);
    }
    if (stream->is_waiting)
        TAILQ_REMOVE(&far->waiting, stream, in_line);
    TAILQ_REMOVE(&far->all, stream, siblings);
    table_remove(&far->streams->by_name,
                 key_of((struct stream_name){far->number, stream->id}).text);
    far->streams->growth -= stream->window - FIRST_WINDOW;
    evbuffer_free(stream->unwritten);
    free(stream);
}

static void reset(struct stream *stream)
{
    tell(stream, PACKET_RESET, 0, (struct bytes){0});
    drop(stream, false);
}

/* Passes on an end or a reset once the data before it is written. May free the stream. */
static void finish_if_due(struct stream *stream)
{
    if (stream->readable == NULL || evbuffer_get_length(stream->unwritten) > 0)
        return;
    if (stream->got_reset || (stream->got_end && stream->sent_end))
        drop(stream, stream->got_end);
    else if (stream->is_broken && (stream->sent_end || stream->credit == 0))
        reset(stream);
    else if (stream->got_end)
        shutdown(event_get_fd(stream->writable), SHUT_WR);
}

static void resume(struct stream *stream)
{
    if (stream->readable && !stream->is_waiting && !stream->sent_end &&
        (stream->credit > 0 || stream->got_reset))
        event_add(stream->readable, NULL);
}

static void send_data(struct stream *stream, struct bytes data)
{
    struct far_host *far = stream->far;

    stream->credit -= (int)data.size;
    far->in_flight += (int)data.size;
    far->unmarked += (int)data.size;
    int marked = far->unmarked >= far->streams->window / 4 ? far->unmarked : 0;

    far->unmarked -= marked;
    tell(stream, PACKET_DATA, marked, data);
}

static void on_readable(int fd, short what, void *owner)
{
    struct stream *stream = owner;
    struct far_host *far = stream->far;
    char bytes[PACKET_BYTES];

    (void)what;
    if (stream->got_reset) { /* the rank may be blocked in a write, and never read what is left */
        if (recv(fd, bytes, 1, MSG_PEEK) == 0)
            event_del(stream->readable);
        else
            drop(stream, false);
        return;
    }
    int room = far->streams->window - far->in_flight;

    /* With nothing marked, no receipt would come: the window has shrunk. */
    stream->is_waiting = room <= 0 && far->in_flight > far->unmarked;
    if (stream->is_waiting)
        TAILQ_INSERT_TAIL(&far->waiting, stream, in_line);
    if (stream->is_waiting || stream->credit == 0) {
        event_del(stream->readable);
        return;
    }
    ssize_t size = read(fd, bytes, (size_t)MIN(MIN(PACKET_BYTES, stream->credit), MAX(room, 1)));

    if (size > 0) {
        send_data(stream, (struct bytes){bytes, (size_t)size});
        if (stream->is_broken)
            finish_if_due(stream);
    } else if (size == 0) {
        stream->sent_end = true;
        event_del(stream->readable);
        tell(stream, PACKET_END, 0, (struct bytes){0});
        finish_if_due(stream);
    } else if (errno != EAGAIN) {
        reset(stream);
    }
}

static void repay(struct stream *stream, size_t written)
{
    struct streams *streams = stream->far->streams;

    stream->owed += (int)written;
    if (stream->owed < stream->window / 4)
        return;
    bool grows = evbuffer_get_length(stream->unwritten) == 0 &&
                 stream->window < MIN(LARGEST_WINDOW, ALL_GROWTH / (int)streams->by_name.count) &&
                 streams->growth + stream->window <= ALL_GROWTH;
    int more = grows ? stream->window : 0;

    tell(stream, PACKET_CREDIT, stream->owed + more, (struct bytes){0});
    stream->owed = 0;
    stream->window += more;
    streams->growth += more;
}

static void on_writable(int fd, short what, void *owner)
{
    struct stream *stream = owner;
    size_t size = evbuffer_get_length(stream->unwritten);
    int written = size ? evbuffer_write(stream->unwritten, fd) : 0;

    (void)what;
    if (written < 0 && errno != EAGAIN) {
        stream->is_broken = true;
        evbuffer_drain(stream->unwritten, size);
    } else if (written > 0) {
        repay(stream, (size_t)written);
    }
    if (evbuffer_get_length(stream->unwritten) > 0)
        event_add(stream->writable, NULL);
    finish_if_due(stream);
}

static void take_data(struct stream *stream, struct bytes data)
{
    size_t held = evbuffer_get_length(stream->unwritten);

    if (stream->is_broken)
        return;
    if (held + data.size > (size_t)(stream->window - stream->owed)) {
        reset(stream);
        return;
    }
    ssize_t sent = stream->writable && held == 0
                       ? write(event_get_fd(stream->writable), data.start, data.size)
                       : 0;
    size_t written = sent > 0 ? (size_t)sent : 0;

    if (written < data.size)
        buffer_add(stream->unwritten, data.start + written, data.size - written);
    if (written < data.size && stream->writable)
        event_add(stream->writable, NULL);
    repay(stream, written);
}

static void take_receipt(struct far_host *far, uint32_t bytes)
{
    far->in_flight -= (int)MIN(bytes, (uint32_t)(far->in_flight - far->unmarked));
    EACH_BY (in_line, stream, &far->waiting) {
        TAILQ_REMOVE(&far->waiting, stream, in_line);
        stream->is_waiting = false;
        resume(stream);
    }
}

static void drop_host(struct streams *self, int number)
{
    if (number >= self->host_count || self->hosts[number] == NULL)
        return;
    EACH (stream, &self->hosts[number]->all)
        drop(stream, false);
    free(self->hosts[number]);
    self->hosts[number] = NULL;
}

static void take_for_stream(struct stream *stream, const struct packet *packet)
{
    if (packet->type == PACKET_DATA) {
        take_data(stream, packet->data);
    } else if (packet->type == PACKET_CREDIT) {
        stream->credit += (int)MIN(packet->value, (uint32_t)(LARGEST_WINDOW - stream->credit));
        resume(stream);
    } else {
        stream->got_end |= packet->type == PACKET_END;
        stream->got_reset |= packet->type == PACKET_RESET;
        resume(stream);
        finish_if_due(stream);
    }
}

void streams_take(struct streams *self, const struct packet *packet)
{
    struct stream *stream = find(self, (struct stream_name){packet->host, packet->stream});

    if (packet->type == PACKET_DATA && packet->value)
        uplink_send_packet(self->uplink, &(struct packet){.type = PACKET_RECEIVED,
                                                          .host = packet->host,
                                                          .value = packet->value});
    if (packet->type == PACKET_RECEIVED)
        take_receipt(far_host(self, packet->host), packet->value);
    else if (packet->type == PACKET_GONE)
        drop_host(self, packet->host);
    else if (stream)
        take_for_stream(stream, packet);
}

bool streams_add(struct streams *self, struct stream_name name)
{
    if (find(self, name))
        return false;
    struct stream *stream = xmalloc(sizeof *stream);

    *stream = (struct stream){
        .far = far_host(self, name.host),
        .id = name.id,
        .unwritten = must_have(evbuffer_new()),
        .credit = FIRST_WINDOW,
        .window = FIRST_WINDOW,
    };
    TAILQ_INSERT_TAIL(&stream->far->all, stream, siblings);
    table_put(&self->by_name, key_of(name).text, stream);
    return true;
}

void streams_attach(struct streams *self, struct stream_name name, int fd)
{
    struct stream *stream = find(self, name);

    if (stream == NULL || stream->readable) {
        reset_on_close(fd);
        close(fd);
        return;
    }
    evutil_make_socket_nonblocking(fd);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    stream->readable =
        must_have(event_new(self->base, fd, EV_READ | EV_PERSIST, on_readable, stream));
    stream->writable = watch_writable(self->base, fd, on_writable, stream);
    resume(stream);
    on_writable(fd, EV_WRITE, stream);
}

void streams_reset(struct streams *self, struct stream_name name)
{
    struct stream *stream = find(self, name);

    if (stream)
        reset(stream);
}

struct streams *streams_create(struct event_base *base, struct uplink *uplink)
{
    return xmemdup(&(struct streams){.base = base, .uplink = uplink, .window = FIRST_WINDOW},
                   sizeof(struct streams));
}

void streams_set_window(struct streams *self, int bytes)
{
    self->window = MAX(bytes, 1);
}

void streams_free(struct streams *self)
{
    for (int i = 0; i < self->host_count; i++)
        drop_host(self, i);
    table_clear(&self->by_name, NULL);
    free(self->hosts);
    free(self);
}
