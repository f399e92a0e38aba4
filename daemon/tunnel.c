#include "daemon/tunnel.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/connections.h"
#include "transport/local/socket.h"
#include "util/alloc.h"
#include "util/list.h"
#include "util/network/tunnel.h"
#include "util/os/events.h"
#include "util/os/loopback.h"
#include "util/table.h"

/* A rank's request. For a connection it lasts until the far host has agreed, and the rank has then
 * connected to the listener that is made for it. */
struct rank_call {
    TAILQ_ENTRY(rank_call) siblings;
    struct tunnel *tunnel;
    struct event *control, *listener;
    struct connection_name name; /* its host is 0 while the request has no connection */
    bool may_go_direct; /* the address is a real one, so a refused rank may dial it directly */
};

struct tunnel {
    struct event_base *base;
    struct uplink uplink;
    int host;   /* our own number; 0 before PACKET_HOSTS */
    char *name; /* of the listener */
    struct event *listener;
    TAILQ_HEAD(, rank_call) calls;
    struct connections *connections;
    uint32_t opened;      /* counts the streams that began here */
    struct table hosts;   /* a real address to the number of its host */
    struct table sockets; /* an address and port to the inode of the ranks' listener there */
};

struct endpoint_key {
    char text[16];
};

static struct endpoint_key key_of(uint32_t address, uint32_t port)
{
    struct endpoint_key key;

    snprintf(key.text, sizeof key.text, "%x:%x", address, (uint16_t)port);
    return key;
}

static void put_number(struct table *table, uint32_t address, uint32_t port, uint32_t number)
{
    free(table_put(table, key_of(address, port).text, xmemdup(&number, sizeof number)));
}

static uint32_t get_number(const struct table *table, uint32_t address, uint32_t port)
{
    const uint32_t *number = table_get(table, key_of(address, port).text);

    return number ? *number : 0;
}

static struct sockaddr_in address_of(uint32_t address, uint32_t port)
{
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(address)}, {0}};
}

static void report_shortage(struct tunnel *self)
{
    struct error err;

    error_set(&err,
              "muster: --network ssh cannot carry another connection: %m; raise the hard limit "
              "on open files (ulimit -n), or start fewer ranks on a host");
    uplink_send(&self->uplink, &(struct message){.type = MSG_LOG, .log = {err.text, "tunnel"}});
}

/* A socket bound to the loopback address that stands for `host` here, or -1. */
static int open_as(struct tunnel *self, int host)
{
    struct sockaddr_in address = address_of(TUNNEL_REAL | (uint32_t)host, 0);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    report_shortage(self);
    if (fd >= 0)
        close(fd);
    return -1;
}

static void end_call(struct rank_call *call)
{
    connections_reset(call->tunnel->connections, call->name);
    TAILQ_REMOVE(&call->tunnel->calls, call, siblings);
    watch_close(call->listener);
    watch_close(call->control);
    free(call);
}

static void answer_call(const struct rank_call *call, struct tunnel_answer answer)
{
    send(event_get_fd(call->control), &answer, sizeof answer, MSG_NOSIGNAL);
}

static void refuse_call(struct rank_call *call, int error, bool tries_direct)
{
    if (!call->may_go_direct || !tries_direct)
        answer_call(call, (struct tunnel_answer){.error = error});
    end_call(call);
}

static void on_rank_connected(int listener, short what, void *owner)
{
    struct rank_call *call = owner;
    int fd = loopback_accept(listener, NULL, NULL);

    (void)what;
    if (fd < 0 && errno == EAGAIN)
        return;
    if (fd >= 0) {
        connections_attach(call->tunnel->connections, call->name, fd);
        call->name.host = 0;
    } else if (errno != ECONNABORTED) {
        report_shortage(call->tunnel);
    }
    end_call(call);
}

static void listen_for_rank(struct rank_call *call)
{
    int fd = open_as(call->tunnel, call->name.host);
    struct sockaddr_in address = {0};

    if (fd >= 0)
        call->listener = watch_readable(call->tunnel->base, fd, on_rank_connected, call);
    if (fd < 0 || listen(fd, 1) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0)
        refuse_call(call, EMFILE, false);
    else
        answer_call(call, (struct tunnel_answer){0, ntohl(address.sin_addr.s_addr),
                                                 ntohs(address.sin_port)});
}

static void send_packet(struct tunnel *self, struct connection_name name, struct packet packet)
{
    packet.kind = FRAME_TUNNEL;
    packet.host = name.host;
    packet.stream = name.id;
    packet.in_order = true;
    peer_send_packet(&self->uplink.hnp, &packet);
}

static void open_outward(struct rank_call *call, const struct tunnel_request *request)
{
    struct tunnel *self = call->tunnel;
    int host = (int)tunnel_host(TUNNEL_SHOWN, request->address);

    call->may_go_direct = host == 0;
    if (host == 0)
        host = (int)get_number(&self->hosts, request->address, 0);
    if (host == 0 || host == self->host) {
        end_call(call);
        return;
    }
    /* Of each pair of hosts, one uses even stream ids and the other odd, so they never clash. */
    do
        call->name = (struct connection_name){host, ++self->opened << 1 | (self->host < host)};
    while (!connections_add(self->connections, call->name));
    uint32_t address = htonl(request->address);

    send_packet(self, call->name,
                (struct packet){PACKET_OPEN, .value = request->port,
                                .data = {(char *)&address, sizeof address}});
}

static void on_request(int fd, short what, void *owner)
{
    struct rank_call *call = owner;
    struct tunnel_request request;
    bool is_whole = read(fd, &request, sizeof request) == sizeof request && !call->name.host;

    (void)what;
    if (is_whole && request.kind == TUNNEL_CONNECT) {
        open_outward(call, &request);
        return;
    }
    if (is_whole)
        put_number(&call->tunnel->sockets, request.address, request.port, request.inode);
    end_call(call);
}

static void on_call(int listener, short what, void *owner)
{
    struct tunnel *self = owner;
    int fd = socket_accept(listener);

    (void)what;
    if (fd >= 0) {
        struct rank_call *call = xmemdup(&(struct rank_call){.tunnel = self}, sizeof *call);

        call->control = watch_readable(self->base, fd, on_request, call);
        TAILQ_INSERT_TAIL(&self->calls, call, siblings);
    } else if (errno == EMFILE || errno == ENFILE) {
        report_shortage(self);
        watch_close(self->listener); /* so that ranks fail, and do not wait */
        self->listener = NULL;
    }
}

/* Whether a rank registered this port, and no other program has taken it over since. */
static bool is_ranks_listener(const struct tunnel *self, uint32_t address, uint32_t port)
{
    struct sockaddr_in target = address_of(address, port);
    uint32_t exact = get_number(&self->sockets, address, port);
    uint32_t any = get_number(&self->sockets, INADDR_ANY, port);
    uint32_t now = exact || any ? loopback_listener_inode(&target) : 0;

    return (exact || any) && (now == 0 || now == exact || now == any);
}

static bool has_connected(int fd, struct sockaddr_in target)
{
    int error = 0;

    if (connect(fd, (struct sockaddr *)&target, sizeof target) < 0 && errno != EINPROGRESS)
        return false;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error == 0;
}

static void open_inward(struct tunnel *self, const struct packet *open)
{
    uint32_t asked = 0;

    if (open->data.size == sizeof asked)
        memcpy(&asked, open->data.start, sizeof asked);
    asked = ntohl(asked);
    bool is_shown = tunnel_host(TUNNEL_SHOWN, asked) != 0;
    bool is_ours = is_shown || get_number(&self->hosts, asked, 0) == (uint32_t)self->host;
    uint32_t address = is_shown ? TUNNEL_REAL | (uint32_t)self->host : asked;
    struct connection_name name = {open->host, open->stream};
    int fd =
        is_ours && is_ranks_listener(self, address, open->value) ? open_as(self, open->host) : -1;
    struct sockaddr_in target = address_of(address, open->value);
    bool opened = fd >= 0 && has_connected(fd, target) && connections_add(self->connections, name);

    /* A refusal has the status 1 if another program listens there, which the rank may dial. */
    send_packet(self, name,
                (struct packet){opened ? PACKET_OPENED : PACKET_CLOSE,
                                .value = !opened && loopback_listener_inode(&target)});
    if (opened)
        connections_attach(self->connections, name, fd);
    else if (fd >= 0)
        close(fd);
}

static void answer_waiting_calls(struct tunnel *self, const struct packet *packet)
{
    EACH (call, &self->calls) {
        if (call->listener || call->name.host != packet->host)
            continue;
        if (packet->type == PACKET_GONE)
            refuse_call(call, EHOSTUNREACH, true);
        else if (call->name.id == packet->stream && packet->type == PACKET_CLOSE)
            refuse_call(call, ECONNREFUSED, packet->value);
        else if (call->name.id == packet->stream)
            listen_for_rank(call);
    }
}

static void take_hosts(struct tunnel *self, const struct packet *packet)
{
    struct packet_host host;

    table_clear(&self->hosts, free);
    for (size_t at = 0; at + sizeof host <= packet->data.size; at += sizeof host) {
        memcpy(&host, packet->data.start + at, sizeof host);
        put_number(&self->hosts, ntohl(host.address), 0, ntohl(host.number) & ~TUNNEL_MASK);
    }
    self->host = packet->host;
    connections_set_window(self->connections, (int)packet->value);
}

void tunnel_take_frame(struct tunnel *self, const struct frame *frame)
{
    struct packet packet;
    struct error ignored; /* the HNP has checked it */

    if (packet_from_frame(frame, &packet, &ignored) < 0 || !tunnel_is_host(packet.host))
        return;
    if (packet.type == PACKET_OPENED || packet.type == PACKET_CLOSE || packet.type == PACKET_GONE)
        answer_waiting_calls(self, &packet);
    if (packet.type == PACKET_HOSTS)
        take_hosts(self, &packet);
    else if (packet.type == PACKET_OPEN)
        open_inward(self, &packet);
    else
        connections_take(self->connections, &packet);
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
    connections_free(self->connections);
    watch_close(self->listener);
    table_clear(&self->hosts, free);
    table_clear(&self->sockets, free);
    free(self->name);
    free(self);
}
