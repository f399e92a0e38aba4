#include "daemon/network/inward.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/list.h"
#include "util/os/events.h"
#include "util/os/loopback.h"

static const double FIRST_RETRY_SECONDS = 0.02, LONGEST_RETRY_SECONDS = 0.5;

enum {
    MOST_TRIES = 256 /* two minutes, after which the kernel would give up too */
};

/* A connection to a rank's listener. On loopback it completes at once, unless the backlog is full.
 * It is then tried again with a new socket: the kernel's own retries come late and in bursts, which
 * leave some connections open at only this end. */
struct opening {
    TAILQ_ENTRY(opening) siblings;
    struct inward *inward;
    struct connection_name name;
    uint32_t address, port;
    struct event *connected;
    int tries;
    double seconds; /* to wait for this try */
};

struct inward {
    struct event_base *base;
    struct connections *connections;
    const struct tunnel_hosts *hosts;
    struct table listeners; /* a set, with the keys of listener_key() */
    TAILQ_HEAD(, opening) openings;
};

struct listener_key {
    char text[32];
};

/* With SO_REUSEPORT several sockets have one address and port. The inode 0 stands for any. */
static struct listener_key listener_key(uint32_t address, uint32_t port, uint32_t inode)
{
    struct listener_key key;

    snprintf(key.text, sizeof key.text, "%x:%x:%x", address, (uint16_t)port, inode);
    return key;
}

void inward_register(struct inward *self, const struct tunnel_request *listener)
{
    table_put(&self->listeners, listener_key(listener->address, listener->port, 0).text, self);
    table_put(&self->listeners,
              listener_key(listener->address, listener->port, listener->inode).text, self);
}

static bool is_registered(const struct inward *self, uint32_t address, uint32_t port,
                          uint32_t inode)
{
    return table_get(&self->listeners, listener_key(address, port, inode).text) ||
           table_get(&self->listeners, listener_key(INADDR_ANY, port, inode).text);
}

static void free_opening(struct opening *opening)
{
    TAILQ_REMOVE(&opening->inward->openings, opening, siblings);
    watch_close(opening->connected);
    free(opening);
}

/* The status is 1 if another program listens there, which the rank may dial. */
static void refuse(struct opening *opening, bool has_stranger)
{
    connections_close(opening->inward->connections, opening->name, has_stranger);
    free_opening(opening);
}

static void on_connected(int fd, short what, void *owner);

static void try_listener(struct opening *opening)
{
    struct inward *self = opening->inward;
    struct sockaddr_in target = tunnel_endpoint(opening->address, opening->port);
    uint32_t inode = opening->address ? loopback_listener_inode(&target) : 0;
    bool is_ranks = opening->address && is_registered(self, opening->address, opening->port, inode);
    int fd = is_ranks ? connections_socket(self->connections, opening->name.host) : -1;

    if (fd < 0) {
        refuse(opening, inode != 0);
        return;
    }
    opening->connected = watch_connect(self->base, fd, &target, on_connected, opening);
    timer_start(opening->connected, opening->seconds);
}

static void on_connected(int fd, short what, void *owner)
{
    struct opening *opening = owner;
    struct connections *connections = opening->inward->connections;

    event_free(opening->connected);
    opening->connected = NULL;
    if (socket_is_connected(fd)) {
        connections_send(connections, opening->name, (struct packet){.type = PACKET_OPENED});
        connections_attach(connections, opening->name, fd);
        free_opening(opening);
        return;
    }
    close(fd);
    opening->seconds = MIN(2 * opening->seconds, LONGEST_RETRY_SECONDS);
    if (what == EV_TIMEOUT && ++opening->tries < MOST_TRIES &&
        connections_is_open(connections, opening->name))
        try_listener(opening);
    else
        refuse(opening, false);
}

/* The address that PACKET_OPEN asks for, as the kernel knows it; 0 if it is not this host's. */
static uint32_t local_address(const struct inward *self, const struct packet *open)
{
    uint32_t asked = 0;

    if (open->data.size == sizeof asked)
        memcpy(&asked, open->data.start, sizeof asked);
    asked = ntohl(asked);
    if (tunnel_host(TUNNEL_SHOWN, asked))
        return TUNNEL_REAL | (uint32_t)self->hosts->own;
    return tunnel_hosts_ipv4_owner(self->hosts, asked) == self->hosts->own ? asked : 0;
}

void inward_open(struct inward *self, const struct packet *open)
{
    struct connection_name name = {open->host, open->stream};

    if (!connections_add(self->connections, name)) {
        connections_send(self->connections, name, (struct packet){.type = PACKET_CLOSE});
        return;
    }
    struct opening *opening = xmalloc(sizeof *opening);

    *opening = (struct opening){.inward = self,
                                .name = name,
                                .address = local_address(self, open),
                                .port = open->value,
                                .seconds = FIRST_RETRY_SECONDS};
    TAILQ_INSERT_TAIL(&self->openings, opening, siblings);
    try_listener(opening);
}

struct inward *inward_create(struct event_base *base, struct connections *connections,
                             const struct tunnel_hosts *hosts)
{
    struct inward *self = xmalloc(sizeof *self);

    *self = (struct inward){.base = base, .connections = connections, .hosts = hosts};
    TAILQ_INIT(&self->openings);
    return self;
}

void inward_free(struct inward *self)
{
    EACH (opening, &self->openings)
        free_opening(opening);
    table_clear(&self->listeners, NULL);
    free(self);
}
