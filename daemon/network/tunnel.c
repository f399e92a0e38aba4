#include "daemon/network/tunnel.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/network/inward.h"
#include "daemon/network/proxy.h"
#include "transport/local/socket.h"
#include "util/alloc.h"
#include "util/list.h"
#include "util/os/events.h"
#include "util/os/loopback.h"

enum {
    HIGHEST_TTL = 255
};

/* A rank's request. For a connection it lasts until the far host has agreed, and the rank's socket
 * is connected to one of the daemon's.
 *
 * A blocking connect() waits for that agreement, and is then given a listener. A non-blocking one
 * gets its listener at once, but that ignores its SYN, so it stays in progress as on a slow
 * network. On agreement the daemon connects to the rank from the listener's port, which completes
 * both as a simultaneous open. On refusal the listener closes, and the rank's next SYN is reset. */
struct rank_call {
    TAILQ_ENTRY(rank_call) siblings;
    struct tunnel *tunnel;
    struct event *control, *listener, *connecting;
    struct connection_name name; /* its host is 0 while the request has no connection */
    struct sockaddr_in target;   /* as the rank gave it */
    struct sockaddr_in source;   /* of a non-blocking connect(); its port is 0 until known */
    bool is_nonblocking, is_agreed;
    int outside; /* a socket to a program that is no rank, which the rank is joined to; or -1 */
};

struct tunnel {
    struct event_base *base;
    struct uplink uplink;
    char *name; /* of the listener */
    struct event *listener;
    TAILQ_HEAD(, rank_call) calls;
    struct tunnel_hosts hosts;
    struct connections *connections;
    struct inward *inward;
    struct proxies proxies;
    uint32_t opened; /* counts the streams that began here */
    bool flushes;
};

static void drop_connection(struct rank_call *call)
{
    connections_close(call->tunnel->connections, call->name, 0);
    call->name.host = 0;
}

static void end_call(struct rank_call *call)
{
    drop_connection(call);
    TAILQ_REMOVE(&call->tunnel->calls, call, siblings);
    watch_close(call->connecting);
    watch_close(call->listener);
    watch_close(call->control);
    if (call->outside >= 0)
        close(call->outside);
    free(call);
}

static void answer_call(const struct rank_call *call, struct tunnel_answer answer)
{
    if (call->control)
        send(event_get_fd(call->control), &answer, sizeof answer, MSG_NOSIGNAL);
}

static void refuse_call(struct rank_call *call, int error)
{
    answer_call(call, (struct tunnel_answer){.error = error});
    end_call(call);
}

/* Takes the daemon's end of the rank's connection. */
static void complete_call(struct rank_call *call, int fd)
{
    if (call->outside >= 0) {
        evutil_make_socket_nonblocking(fd);
        proxies_add(&call->tunnel->proxies, call->tunnel->base, fd, call->outside);
    } else {
        connections_attach(call->tunnel->connections, call->name, fd);
    }
    call->name.host = 0;
    call->outside = -1;
    end_call(call);
}

static void on_rank_connected(int listener, short what, void *owner)
{
    struct rank_call *call = owner;
    int fd = loopback_accept(listener, NULL, NULL);

    (void)what;
    if (fd >= 0) {
        complete_call(call, fd);
    } else if (errno != EAGAIN) {
        if (errno != ECONNABORTED)
            connections_report_shortage(call->tunnel->connections);
        end_call(call);
    }
}

static struct sockaddr_in name_of(int fd)
{
    struct sockaddr_in address = {0};

    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    return address;
}

/* SO_REUSEPORT is set after bind(), which could otherwise pick the port of another call. */
static void listen_for_rank(struct rank_call *call)
{
    int fd = connections_socket(call->tunnel->connections, call->name.host);

    if (fd >= 0 && call->is_nonblocking) {
        setsockopt(fd, IPPROTO_IP, IP_MINTTL, &(int){HIGHEST_TTL}, sizeof(int));
        setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int));
    }
    if (fd >= 0)
        call->listener = watch_readable(call->tunnel->base, fd, on_rank_connected, call);
    if (fd < 0 || listen(fd, 1) < 0) {
        refuse_call(call, EMFILE);
        return;
    }
    struct sockaddr_in address = name_of(fd);

    answer_call(call, (struct tunnel_answer){.address = ntohl(address.sin_addr.s_addr),
                                             .port = ntohs(address.sin_port)});
}

/* Returns whether the socket is connected, and then leaves it to the caller. Else ends the call. */
static bool take_connected(struct rank_call *call, int fd)
{
    if (!socket_is_connected(fd)) {
        end_call(call);
        return false;
    }
    event_free(call->connecting);
    call->connecting = NULL;
    return true;
}

static void on_rank_reached(int fd, short what, void *owner)
{
    struct rank_call *call = owner;

    (void)what;
    if (take_connected(call, fd))
        complete_call(call, fd);
}

static void connect_to_rank_if_due(struct rank_call *call)
{
    if (!call->is_agreed || call->source.sin_port == 0 || call->connecting)
        return;
    struct sockaddr_in own = name_of(event_get_fd(call->listener));

    if (!loopback_is_calling(&call->source, &own)) { /* the rank has given up */
        end_call(call);
        return;
    }
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, (struct sockaddr *)&own, sizeof own) == 0) {
        call->connecting =
            watch_connect(call->tunnel->base, fd, &call->source, on_rank_reached, call);
        return;
    }
    connections_report_shortage(call->tunnel->connections);
    if (fd >= 0)
        close(fd);
    end_call(call);
}

static void agree(struct rank_call *call)
{
    call->is_agreed = true;
    if (call->is_nonblocking)
        connect_to_rank_if_due(call);
    else
        listen_for_rank(call);
}

static void on_outside_reached(int fd, short what, void *owner)
{
    struct rank_call *call = owner;

    (void)what;
    if (take_connected(call, fd)) {
        call->outside = fd;
        agree(call);
    }
}

/* A rank that waits connects by itself when its call ends without an answer. */
static void go_outside(struct rank_call *call)
{
    int fd =
        call->is_nonblocking ? socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0) : -1;

    drop_connection(call);
    if (fd < 0)
        end_call(call);
    else
        call->connecting =
            watch_connect(call->tunnel->base, fd, &call->target, on_outside_reached, call);
}

static void open_stream(struct rank_call *call, int host)
{
    struct tunnel *self = call->tunnel;

    /* Of each pair of hosts, one uses even stream ids and the other odd, so they never clash. */
    do
        call->name = (struct connection_name){host, ++self->opened << 1 | (self->hosts.own < host)};
    while (!connections_add(self->connections, call->name));
    connections_send(
        self->connections, call->name,
        (struct packet){PACKET_OPEN, .value = ntohs(call->target.sin_port),
                        .data = {(char *)&call->target.sin_addr, sizeof call->target.sin_addr}});
    if (call->is_nonblocking)
        listen_for_rank(call);
}

static void take_connect(struct rank_call *call, const struct tunnel_request *request)
{
    const struct tunnel_hosts *hosts = &call->tunnel->hosts;
    int shown = (int)tunnel_host(TUNNEL_SHOWN, request->address);
    int host = shown ? shown : tunnel_hosts_ipv4_owner(hosts, request->address);
    const struct in6_addr *direct = tunnel_hosts_direct(hosts, host);
    bool is_ipv4 = direct && IN6_IS_ADDR_V4MAPPED(direct);

    call->target = tunnel_endpoint(request->address, request->port);
    call->is_nonblocking = request->kind == TUNNEL_BEGIN_CONNECT;
    if (direct && shown && (is_ipv4 || request->takes_ipv6)) {
        answer_call(call, (struct tunnel_answer){.real = *direct});
        end_call(call);
    } else if (host == 0 || host == hosts->own ||
               (is_ipv4 && direct->s6_addr32[3] == call->target.sin_addr.s_addr)) {
        end_call(call);
    } else {
        open_stream(call, host);
    }
}

static void take_source(struct rank_call *call, const struct tunnel_request *request)
{
    watch_close(call->control);
    call->control = NULL;
    call->source = tunnel_endpoint(request->address, request->port);
    if (call->source.sin_port)
        connect_to_rank_if_due(call);
    else
        end_call(call);
}

static void take_question(struct rank_call *call, const struct tunnel_request *request)
{
    struct tunnel *self = call->tunnel;
    int host = tunnel_hosts_owner(&self->hosts, &request->real);

    if (request->kind == TUNNEL_LISTEN)
        inward_register(self->inward, request);
    else if (request->kind == TUNNEL_IDENTIFY && tunnel_hosts_direct(&self->hosts, host))
        answer_call(call, (struct tunnel_answer){.address = TUNNEL_SHOWN | (uint32_t)host});
    end_call(call);
}

static void on_request(int fd, short what, void *owner)
{
    struct rank_call *call = owner;
    struct tunnel_request request;
    bool is_whole = read(fd, &request, sizeof request) == sizeof request;

    (void)what;
    if (is_whole && call->is_nonblocking && request.kind == TUNNEL_SOURCE)
        take_source(call, &request);
    else if (!is_whole || call->target.sin_family)
        end_call(call);
    else if (request.kind == TUNNEL_CONNECT || request.kind == TUNNEL_BEGIN_CONNECT)
        take_connect(call, &request);
    else
        take_question(call, &request);
}

static void on_call(int listener, short what, void *owner)
{
    struct tunnel *self = owner;
    int fd = socket_accept(listener);

    (void)what;
    if (fd >= 0) {
        struct rank_call *call = xmalloc(sizeof *call);

        *call = (struct rank_call){.tunnel = self, .outside = -1};
        call->control = watch_readable(self->base, fd, on_request, call);
        TAILQ_INSERT_TAIL(&self->calls, call, siblings);
    } else if (errno == EMFILE || errno == ENFILE) {
        connections_report_shortage(self->connections);
        watch_close(self->listener); /* so that ranks fail, and do not wait */
        self->listener = NULL;
    }
}

/* At a real address, another program than a rank may listen, or the host may be there still. */
static void take_verdict(struct rank_call *call, const struct packet *packet)
{
    bool is_real = !tunnel_host(TUNNEL_SHOWN, ntohl(call->target.sin_addr.s_addr));

    if (packet->type == PACKET_OPENED)
        agree(call);
    else if (is_real && (packet->type == PACKET_GONE || packet->value))
        go_outside(call);
    else
        refuse_call(call, packet->type == PACKET_GONE ? EHOSTUNREACH : ECONNREFUSED);
}

void tunnel_take_frame(struct tunnel *self, const struct frame *frame)
{
    struct packet packet;
    struct error ignored; /* the HNP has checked it */

    if (packet_from_frame(frame, &packet, &ignored) < 0 || !tunnel_is_host(packet.host))
        return;
    if (packet.type == PACKET_OPENED || packet.type == PACKET_CLOSE || packet.type == PACKET_GONE)
        EACH (call, &self->calls)
            if (!call->is_agreed && call->name.host == packet.host &&
                (call->name.id == packet.stream || packet.type == PACKET_GONE))
                take_verdict(call, &packet);
    if (packet.type == PACKET_HOSTS) {
        tunnel_hosts_take(&self->hosts, &packet);
        connections_set_window(self->connections, (int)packet.value);
    } else if (packet.type == PACKET_FLUSH) {
        self->flushes = true;
    } else if (packet.type == PACKET_OPEN) {
        inward_open(self->inward, &packet);
    } else {
        connections_take(self->connections, &packet);
    }
}

void tunnel_flush(struct tunnel *self)
{
    if (self && self->flushes)
        connections_flush(self->connections);
}

struct tunnel *tunnel_create(struct event_base *base, struct wire *channel, int run)
{
    char *name;
    int fd = socket_listen_privately("tunnel", &name);

    if (fd < 0)
        return NULL;
    struct tunnel *self = xmemdup(&(struct tunnel){.base = base, .name = name}, sizeof *self);

    TAILQ_INIT(&self->calls);
    uplink_init(&self->uplink, channel, run);
    self->listener = watch_readable(base, fd, on_call, self);
    self->connections = connections_create(base, &self->uplink);
    self->inward = inward_create(base, self->connections, &self->hosts);
    return self;
}

const char *tunnel_socket(const struct tunnel *self)
{
    return self->name;
}

void tunnel_free(struct tunnel *self)
{
    if (self == NULL)
        return;
    EACH (call, &self->calls)
        end_call(call);
    proxies_clear(&self->proxies);
    inward_free(self->inward);
    connections_free(self->connections);
    watch_close(self->listener);
    tunnel_hosts_clear(&self->hosts);
    free(self->name);
    free(self);
}
