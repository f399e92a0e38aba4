#include "daemon/network/inward.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/list.h"
#include "util/os/events.h"
#include "util/os/loopback.h"

/* A connection to a rank's listener, which takes a while if its backlog is full. */
struct opening {
    TAILQ_ENTRY(opening) siblings;
    struct inward *inward;
    struct connection_name name;
    struct event *connected;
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
    event_free(opening->connected);
    free(opening);
}

static void on_connected(int fd, short what, void *owner)
{
    struct opening *opening = owner;
    struct connections *connections = opening->inward->connections;
    struct connection_name name = opening->name;

    (void)what;
    free_opening(opening);
    if (socket_is_connected(fd)) {
        connections_send(connections, name, (struct packet){.type = PACKET_OPENED});
        connections_attach(connections, name, fd);
    } else {
        close(fd);
        connections_reset(connections, name);
    }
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
    uint32_t address = local_address(self, open);
    struct sockaddr_in target = tunnel_endpoint(address, open->value);
    uint32_t inode = address ? loopback_listener_inode(&target) : 0;
    bool is_ranks = address && is_registered(self, address, open->value, inode);
    int fd = is_ranks ? connections_socket(self->connections, name.host) : -1;

    if (fd >= 0 && connections_add(self->connections, name)) {
        struct opening *opening = xmalloc(sizeof *opening);

        *opening = (struct opening){.inward = self, .name = name};
        opening->connected = watch_connect(self->base, fd, &target, on_connected, opening);
        TAILQ_INSERT_TAIL(&self->openings, opening, siblings);
        return;
    }
    if (fd >= 0)
        close(fd);
    /* A refusal has the status 1 if another program listens there, which the rank may dial. */
    connections_send(self->connections, name, (struct packet){PACKET_CLOSE, .value = inode != 0});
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
    EACH (opening, &self->openings) {
        int fd = event_get_fd(opening->connected);

        free_opening(opening);
        close(fd);
    }
    table_clear(&self->listeners, NULL);
    free(self);
}
