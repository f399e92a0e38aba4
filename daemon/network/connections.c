#include "daemon/network/connections.h"

#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/list.h"
#include "util/network/tunnel.h"
#include "util/os/events.h"
#include "util/table.h"

enum {
    PACKET_BYTES = 128 << 10,
    FIRST_WINDOW = 32 << 10,  /* of a connection; it doubles while the rank keeps up */
    LARGEST_WINDOW = 2 << 20, /* as that of an ssh channel */
    ALL_GROWTH = 32 << 20,    /* of all the windows together */
    LARGEST_FLUSH = 64 << 20, /* more than the kernel's buffers of a connection hold */
    FLUSH_WAIT_MS = 100,      /* for the kernel to pass on more of a closed socket's data */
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

static void forget_name(const struct rank_socket *self)
{
    struct connection_name name = {self->far->number, self->stream.terms.id};

    if (find(self->far->all, name) == self)
        table_remove(&self->far->all->by_name, key_of(name).text);
}

/* Frees the connection. Unless `orderly` is set, the rank sees a TCP reset. */
static void drop(struct rank_socket *self, bool orderly)
{
    struct far_host *far = self->far;

    if (self->readable) {
        if (!orderly)
            socket_reset_on_close(event_get_fd(self->readable));
        event_free(self->writable);
        watch_close(self->readable);
    }
    if (self->is_waiting)
        TAILQ_REMOVE(&far->waiting, self, wait_queue);
    TAILQ_REMOVE(&far->sockets, self, siblings);
    forget_name(self);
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
    CLEANUP_FREE char *bytes = xmalloc((size_t)MIN(room, PACKET_BYTES) + 1);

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

    if (stream_is_open(&self->stream) && stream_consume(&self->stream, (long)size) &&
        evbuffer_get_length(self->unwritten) == 0 &&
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
static void open_total(struct far_host *far)
{
    static const struct stream_terms terms = {FRAME_TUNNEL, .window = TUNNEL_FIRST_HOST_WINDOW,
                                              .overdraft = LONG_MAX / 2};

    stream_open(&far->total, &far->peer, terms, on_total, far);
}

static struct far_host *far_host(struct connections *all, int number)
{
    while (all->host_count <= number)
        (void)APPEND(all->hosts, all->host_count);
    if (all->hosts[number] == NULL) {
        struct far_host *far = all->hosts[number] = xmalloc(sizeof *far);

        *far = (struct far_host){all, number, .peer = {send_frame, .owner = far}};
        open_total(far);
        TAILQ_INIT(&far->sockets);
        TAILQ_INIT(&far->waiting);
    }
    return all->hosts[number];
}

/* What has arrived still goes to the ranks, before the end or the reset. Its names are freed at
 * once, since the host may rejoin and use them again. */
static void lose_host(struct connections *all, int number)
{
    struct far_host *far = number < all->host_count ? all->hosts[number] : NULL;

    if (far == NULL)
        return;
    EACH (self, &far->sockets) {
        stream_drop(&self->stream);
        forget_name(self);
        if (self->readable == NULL) {
            drop(self, false);
            continue;
        }
        resume(self);
        finish_if_due(self);
    }
    stream_drop(&far->total);
    open_total(far);
    on_total(far, &(struct packet){.type = PACKET_CREDIT});
}

void connections_take(struct connections *all, const struct packet *packet)
{
    struct error ignored;

    if (packet->type == PACKET_GONE) {
        lose_host(all, packet->host);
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
    stream_open(
        &self->stream, &far->peer,
        (struct stream_terms){FRAME_TUNNEL, name.id, FIRST_WINDOW, .overdraft = LARGEST_FLUSH},
        on_packet, self);
    TAILQ_INSERT_TAIL(&far->sockets, self, siblings);
    table_put(&all->by_name, key_of(name).text, self);
    return true;
}

void connections_attach(struct connections *all, struct connection_name name, int fd)
{
    struct rank_socket *self = find(all, name);

    if (self == NULL || self->readable) {
        socket_reset_on_close(fd);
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

void connections_close(struct connections *all, struct connection_name name, int status)
{
    struct rank_socket *self = find(all, name);

    if (self == NULL)
        return;
    /* A rank that gives up its connect() must not look like a failure to the one that accepts. */
    stream_end(&self->stream);
    stream_close(&self->stream, status, NULL);
    drop(self, false);
}

bool connections_is_open(const struct connections *all, struct connection_name name)
{
    return find(all, name) && stream_is_open(&find(all, name)->stream);
}

void connections_send(struct connections *all, struct connection_name name, struct packet packet)
{
    packet.kind = FRAME_TUNNEL;
    packet.host = name.host;
    packet.stream = name.id;
    packet.in_order = true;
    peer_send_packet(&all->uplink->hnp, &packet);
}

static void flush(struct rank_socket *self)
{
    struct pollfd input = {event_get_fd(self->readable), POLLIN, 0};
    CLEANUP_FREE char *bytes = xmalloc(PACKET_BYTES);
    ssize_t size = -1;

    while (stream_fits(&self->stream, PACKET_BYTES) && poll(&input, 1, FLUSH_WAIT_MS) > 0 &&
           (size = read(input.fd, bytes, PACKET_BYTES)) > 0)
        stream_write(&self->stream, (struct bytes){bytes, (size_t)size});
    if (size == 0)
        stream_end(&self->stream);
}

void connections_flush(struct connections *all)
{
    for (int i = 0; i < all->host_count; i++)
        if (all->hosts[i])
            EACH (self, &all->hosts[i]->sockets)
                if (self->readable && stream_is_open(&self->stream) && !self->stream.sent_end)
                    flush(self);
}

void connections_report_shortage(struct connections *all)
{
    struct error err;

    error_set(&err,
              "muster: the tunnel cannot carry another connection: %m; raise the hard limit on "
              "open files (ulimit -n), or start fewer ranks on a host");
    uplink_send(all->uplink, &(struct message){.type = MSG_LOG, .log = {err.text, "tunnel"}});
}

int connections_socket(struct connections *all, int host)
{
    struct sockaddr_in address = tunnel_endpoint(TUNNEL_REAL | (uint32_t)host, 0);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    connections_report_shortage(all);
    if (fd >= 0)
        close(fd);
    return -1;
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
    for (int i = 0; i < all->host_count; i++) {
        if (all->hosts[i])
            EACH (self, &all->hosts[i]->sockets)
                drop(self, false);
        free(all->hosts[i]);
    }
    free(all->hosts);
    free(all);
}
