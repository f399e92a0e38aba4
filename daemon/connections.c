#include "daemon/connections.h"

#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/list.h"
#include "util/network/tunnel.h"
#include "util/os/events.h"
#include "util/table.h"

enum {
    PACKET_BYTES = 64 << 10,
    FIRST_WINDOW = 32 << 10,  /* of a connection; it doubles while the rank keeps up */
    LARGEST_WINDOW = 2 << 20, /* as that of an ssh channel */
    ALL_GROWTH = 32 << 20,    /* of all the windows together */
};

/* This host's half of a connection. It outlasts its stream until the rank has been given all the
 * data that arrived. */
struct rank_socket {
    TAILQ_ENTRY(rank_socket) siblings, wait_queue;
    struct far_host *far;
    struct stream stream;
    struct event *readable, *writable; /* NULL until it has a socket */
    struct evbuffer *unwritten;
    bool is_waiting; /* for room in its host's window */
    bool is_broken;  /* writes fail; what the rank sent before is still read */
};

struct far_host {
    struct connections *all;
    int number;
    struct peer peer;
    struct stream total; /* has the id 0, and is charged with the data of all the others */
    TAILQ_HEAD(, rank_socket) sockets, waiting;
};

struct connections {
    struct event_base *base;
    struct uplink *uplink;
    struct far_host **hosts; /* by number; NULL until needed */
    int host_count;
    struct table by_name;
    long host_window, growth;
};

struct connection_key {
    char text[24];
};

static struct connection_key key_of(struct connection_name name)
{
    struct connection_key key;

    snprintf(key.text, sizeof key.text, "%x.%x", name.id, name.host);
    return key;
}

static struct rank_socket *find(const struct connections *all, struct connection_name name)
{
    return table_get(&all->by_name, key_of(name).text);
}

static void reset_on_close(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
}

/* Frees the connection. Unless `orderly` is set, the rank sees a TCP reset. */
static void drop(struct rank_socket *self, bool orderly)
{
    struct far_host *far = self->far;

    if (self->readable) {
        if (!orderly)
            reset_on_close(event_get_fd(self->readable));
        event_free(self->writable);
        watch_close(self->readable);
    }
    if (self->is_waiting)
        TAILQ_REMOVE(&far->waiting, self, wait_queue);
    TAILQ_REMOVE(&far->sockets, self, siblings);
    table_remove(&far->all->by_name,
                 key_of((struct connection_name){far->number, self->stream.terms.id}).text);
    far->all->growth -= self->stream.window - FIRST_WINDOW;
    stream_drop(&self->stream);
    evbuffer_free(self->unwritten);
    free(self);
}

static void reset(struct rank_socket *self)
{
    stream_close(&self->stream, 0, NULL);
    drop(self, false);
}

/* Passes on an end or a reset once the data before it is written. May free the socket. */
static void finish_if_due(struct rank_socket *self)
{
    const struct stream *stream = &self->stream;

    if (self->readable == NULL || evbuffer_get_length(self->unwritten) > 0)
        return;
    if (!stream_is_open(stream) || (stream->got_end && stream->sent_end))
        drop(self, stream->got_end);
    else if (self->is_broken && stream_room(stream) == 0)
        reset(self);
    else if (stream->got_end)
        shutdown(event_get_fd(self->writable), SHUT_WR);
}

static void resume(struct rank_socket *self)
{
    const struct stream *stream = &self->stream;

    if (self->readable && !self->is_waiting && !stream->sent_end &&
        (stream_room(stream) || !stream_is_open(stream)))
        event_add(self->readable, NULL);
}

static void on_readable(int fd, short what, void *owner)
{
    struct rank_socket *self = owner;
    struct far_host *far = self->far;
    long room = MIN(stream_room(&self->stream), stream_room(&far->total));
    char bytes[PACKET_BYTES];

    (void)what;
    if (!stream_is_open(&self->stream)) {
        /* The rank may be blocked in a write, and never read what is left. */
        if (recv(fd, bytes, 1, MSG_PEEK) == 0)
            event_del(self->readable);
        else
            drop(self, false);
        return;
    }
    self->is_waiting = stream_room(&far->total) == 0;
    if (self->is_waiting)
        TAILQ_INSERT_TAIL(&far->waiting, self, wait_queue);
    if (room == 0) {
        event_del(self->readable);
        return;
    }
    ssize_t size = read(fd, bytes, (size_t)MIN(room, PACKET_BYTES));

    if (size > 0) {
        stream_charge(&far->total, (size_t)size);
        stream_write(&self->stream, (struct bytes){bytes, (size_t)size});
        if (self->is_broken)
            finish_if_due(self);
    } else if (size == 0) {
        event_del(self->readable);
        stream_end(&self->stream);
        finish_if_due(self);
    } else if (errno != EAGAIN) {
        reset(self);
    }
}

static void note_written(struct rank_socket *self, size_t size)
{
    struct connections *all = self->far->all;
    long window = self->stream.window;

    if (stream_consume(&self->stream, (long)size) && evbuffer_get_length(self->unwritten) == 0 &&
        window < MIN(LARGEST_WINDOW, ALL_GROWTH / (long)all->by_name.count) &&
        all->growth + window <= ALL_GROWTH) {
        stream_set_window(&self->stream, 2 * window);
        all->growth += window;
    }
}

static void on_writable(int fd, short what, void *owner)
{
    struct rank_socket *self = owner;
    size_t size = evbuffer_get_length(self->unwritten);
    int written = size ? evbuffer_write(self->unwritten, fd) : 0;

    (void)what;
    if (written < 0 && errno != EAGAIN) {
        self->is_broken = true;
        evbuffer_drain(self->unwritten, size);
    } else if (written > 0) {
        note_written(self, (size_t)written);
    }
    if (evbuffer_get_length(self->unwritten) > 0)
        event_add(self->writable, NULL);
    finish_if_due(self);
}

static void take_data(struct rank_socket *self, struct bytes data)
{
    ssize_t sent = self->writable && evbuffer_get_length(self->unwritten) == 0
                       ? write(event_get_fd(self->writable), data.start, data.size)
                       : 0;
    size_t written = sent > 0 ? (size_t)sent : 0;

    if (written < data.size)
        buffer_add(self->unwritten, data.start + written, data.size - written);
    if (written < data.size && self->writable)
        event_add(self->writable, NULL);
    note_written(self, written);
}

static void on_packet(void *owner, const struct packet *packet)
{
    struct rank_socket *self = owner;

    if (packet->type != PACKET_DATA) {
        resume(self);
        finish_if_due(self);
    } else if (!self->is_broken) {
        take_data(self, packet->data);
    }
}

static void on_total(void *owner, const struct packet *packet)
{
    struct far_host *far = owner;

    if (packet->type != PACKET_CREDIT)
        return;
    EACH_BY (wait_queue, self, &far->waiting) {
        TAILQ_REMOVE(&far->waiting, self, wait_queue);
        self->is_waiting = false;
        resume(self);
    }
}

/* Even credit keeps its order here, so that it cannot pass the opening of its stream. */
static void send_frame(void *owner, struct frame *frame)
{
    const struct far_host *far = owner;
    const struct peer *hnp = &far->all->uplink->hnp;

    frame->rank = far->number;
    frame->in_order = true;
    hnp->send(hnp->owner, frame);
}

/* A host that has rejoined the run may get data that was sent to its previous keeper, so `total`
 * allows any overdraft. */
static struct far_host *far_host(struct connections *all, int number)
{
    static const struct stream_terms terms = {FRAME_TUNNEL, .window = TUNNEL_FIRST_HOST_WINDOW,
                                              .overdraft = LONG_MAX / 2};

    while (all->host_count <= number)
        (void)APPEND(all->hosts, all->host_count);
    if (all->hosts[number] == NULL) {
        struct far_host *far = all->hosts[number] = xmalloc(sizeof *far);

        *far = (struct far_host){all, number, .peer = {send_frame, .owner = far}};
        stream_open(&far->total, &far->peer, terms, on_total, far);
        TAILQ_INIT(&far->sockets);
        TAILQ_INIT(&far->waiting);
    }
    return all->hosts[number];
}

static void drop_host(struct connections *all, int number)
{
    if (number >= all->host_count || all->hosts[number] == NULL)
        return;
    EACH (self, &all->hosts[number]->sockets)
        drop(self, false);
    free(all->hosts[number]);
    all->hosts[number] = NULL;
}

void connections_take(struct connections *all, const struct packet *packet)
{
    struct error ignored;

    if (packet->type == PACKET_GONE) {
        drop_host(all, packet->host);
        return;
    }
    struct far_host *far = far_host(all, packet->host);
    struct rank_socket *self = find(all, (struct connection_name){packet->host, packet->stream});

    if (packet->type == PACKET_DATA || (packet->type == PACKET_CREDIT && packet->stream == 0))
        stream_take(&far->total, packet, &ignored);
    stream_set_window(&far->total, all->host_window);
    stream_consume(&far->total, far->total.unread);
    if (self && stream_is_open(&self->stream) && stream_take(&self->stream, packet, &ignored) < 0)
        reset(self);
}

bool connections_add(struct connections *all, struct connection_name name)
{
    if (name.id == 0 || find(all, name))
        return false;
    struct far_host *far = far_host(all, name.host);
    struct rank_socket *self = xmalloc(sizeof *self);

    *self = (struct rank_socket){.far = far, .unwritten = must_have(evbuffer_new())};
    stream_open(&self->stream, &far->peer,
                (struct stream_terms){FRAME_TUNNEL, name.id, .window = FIRST_WINDOW}, on_packet,
                self);
    TAILQ_INSERT_TAIL(&far->sockets, self, siblings);
    table_put(&all->by_name, key_of(name).text, self);
    return true;
}

void connections_attach(struct connections *all, struct connection_name name, int fd)
{
    struct rank_socket *self = find(all, name);

    if (self == NULL || self->readable) {
        reset_on_close(fd);
        close(fd);
        return;
    }
    stream_set_window(&self->far->total, all->host_window); /* before the first data needs it */
    evutil_make_socket_nonblocking(fd);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    self->readable = must_have(event_new(all->base, fd, EV_READ | EV_PERSIST, on_readable, self));
    self->writable = watch_writable(all->base, fd, on_writable, self);
    resume(self);
    on_writable(fd, EV_WRITE, self);
}

void connections_reset(struct connections *all, struct connection_name name)
{
    struct rank_socket *self = find(all, name);

    if (self)
        reset(self);
}

struct connections *connections_create(struct event_base *base, struct uplink *uplink)
{
    return xmemdup(&(struct connections){base, uplink, .host_window = TUNNEL_FIRST_HOST_WINDOW},
                   sizeof(struct connections));
}

void connections_set_window(struct connections *all, int bytes)
{
    all->host_window = MAX(bytes, 1);
}

void connections_free(struct connections *all)
{
    for (int i = 0; i < all->host_count; i++)
        drop_host(all, i);
    free(all->hosts);
    free(all);
}
