/* The input is a series of events at one daemon's tunnel: frames from other hosts, and
 * what its own ranks do with their sockets. All that it sends must be a packet, and it must close
 * every descriptor. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/network/connections.h"
#include "daemon/network/tunnel.h"
#include "util/alloc.h"

enum {
    HOSTS = 3,
    RANKS = 4,
    EVENT_BYTES = 4, /* what happens, to whom, and a size; a frame's head follows */
};

struct fuzzed_daemon {
    struct event_base *base;
    struct uplink uplink;
    struct connections *connections; /* the ranks' sockets are attached to these */
    struct tunnel *tunnel;           /* has no rank, and reads the packets that open streams */
    int ranks[RANKS];
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_sent(void *owner, struct frame *frame)
{
    struct packet packet;
    struct error err;

    (void)owner;
    if (packet_from_frame(frame, &packet, &err) < 0 || packet.kind != FRAME_TUNNEL ||
        !frame->in_order || packet.host < 1 || packet.host > HOSTS)
        abort();
}

static void take_frame(struct fuzzed_daemon *self, int host, struct bytes head, struct bytes data)
{
    struct frame frame = {FRAME_TUNNEL, .rank = host, .head = head, .data = data};
    struct packet packet;
    struct error err;

    tunnel_take_frame(self->tunnel, &frame);
    if (packet_from_frame(&frame, &packet, &err) < 0 || host < 1 || host > HOSTS)
        return;
    if (packet.type == PACKET_HOSTS)
        connections_set_window(self->connections, (int)packet.value);
    else if (packet.type != PACKET_OPEN)
        connections_take(self->connections, &packet);
}

static void close_rank(struct fuzzed_daemon *self, int rank)
{
    if (self->ranks[rank] >= 0)
        close(self->ranks[rank]);
    self->ranks[rank] = -1;
}

static void attach_rank(struct fuzzed_daemon *self, int rank, struct connection_name name)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        abort();
    close_rank(self, rank);
    self->ranks[rank] = ends[1];
    connections_attach(self->connections, name, ends[0]);
}

/* Returns how many of the bytes after the event it has used. */
static size_t happen(struct fuzzed_daemon *self, const uint8_t *event, struct bytes rest)
{
    static char bytes[1 << 16];
    int rank = event[1] % RANKS, fd = self->ranks[rank];
    struct connection_name name = {1 + rank % HOSTS, (uint32_t)rank + 1};
    size_t size = (size_t)event[2] << 8 | event[3];
    struct bytes head = {rest.start, MIN(rest.size, sizeof(struct packet_head))};

    switch (event[0] % 9) {
    case 0: /* with the size's worth of zeroes */
        take_frame(self, name.host, head, (struct bytes){bytes, size});
        return head.size;
    case 1: /* from any host, with data from the input */
        size = MIN(size, rest.size - head.size);
        take_frame(self, (int8_t)event[1], head, (struct bytes){rest.start + head.size, size});
        return head.size + size;
    case 2:
        connections_add(self->connections, name);
        break;
    case 3:
        attach_rank(self, rank, name);
        break;
    case 4:
        send(fd, bytes, size, 0);
        break;
    case 5:
        recv(fd, bytes, size, 0);
        break;
    case 6:
        shutdown(fd, (int)size % 3);
        break;
    case 7:
        close_rank(self, rank);
        break;
    default:
        connections_close(self->connections, name, 0);
    }
    return 0;
}

static int count_descriptors(void)
{
    int count = 0;

    for (int fd = 0; fd < 32; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int descriptors = count_descriptors();
    struct fuzzed_daemon self = {event_base_new(), .uplink.hnp.send = check_sent,
                                 .ranks = {-1, -1, -1, -1}};

    signal(SIGPIPE, SIG_IGN);
    self.connections = connections_create(self.base, &self.uplink);
    self.tunnel = must_have(tunnel_create(self.base, NULL, 1));
    for (size_t at = 0; at + EVENT_BYTES <= size; at += EVENT_BYTES) {
        at +=
            happen(&self, data + at,
                   (struct bytes){(const char *)data + at + EVENT_BYTES, size - at - EVENT_BYTES});
        event_base_loop(self.base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
    }
    tunnel_free(self.tunnel);
    connections_free(self.connections);
    for (int rank = 0; rank < RANKS; rank++)
        close_rank(&self, rank);
    event_base_free(self.base);
    if (count_descriptors() != descriptors)
        abort();
    return 0;
}
