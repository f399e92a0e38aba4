#include "keeper/pmix/proxy.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "keeper/pmix/filter.h"
#include "util/alloc.h"
#include "util/os/events.h"
#include "util/os/loopback.h"

enum {
    CHUNK_BYTES = 64 << 10,
    GREETING_BYTES = 512
};

/* One direction. It reads no more until what it last read is written. */
struct proxy_flow {
    struct proxy_pair *pair;
    struct event *readable, *writable;
    struct evbuffer *unsent;
};

struct proxy_greeting {
    char bytes[GREETING_BYTES];
    size_t size;
};

struct proxy_pair {
    TAILQ_ENTRY(proxy_pair) siblings;
    struct proxy_flow up, down;
    struct proxy *proxy;
    struct pmix_filter *filter;
    struct proxy_greeting greeting;
};

struct proxy {
    struct event_base *base;
    const struct proxy_handler *handler;
    void *owner;
    struct neighbours *neighbours;
    struct event *listener;
    int port;
    TAILQ_HEAD(, proxy_pair) pairs;
    int refused; /* the one connection that could not be served, or -1 */
};

static struct bytes greeting_of(const struct proxy_pair *pair)
{
    return (struct bytes){pair->greeting.bytes, pair->greeting.size};
}

static void close_pair(struct proxy_pair *pair)
{
    TAILQ_REMOVE(&pair->proxy->pairs, pair, siblings);
    event_free(pair->up.writable);
    event_free(pair->down.writable);
    watch_close(pair->up.readable);
    watch_close(pair->down.readable);
    evbuffer_free(pair->up.unsent);
    evbuffer_free(pair->down.unsent);
    filter_free(pair->filter);
    free(pair);
}

/* Bytes for a peer that has gone are dropped; the other direction will see its end. */
static void pass_on(struct proxy_flow *flow)
{
    size_t size = evbuffer_get_length(flow->unsent);

    if (size > 0 && evbuffer_write(flow->unsent, event_get_fd(flow->writable)) < 0 &&
        errno != EAGAIN)
        evbuffer_drain(flow->unsent, size);
    bool has_rest = evbuffer_get_length(flow->unsent) > 0;
    event_del(has_rest ? flow->readable : flow->writable);
    event_add(has_rest ? flow->writable : flow->readable, NULL);
}

/* Holds the connection open, unanswered, until the rank is killed. If it were closed, Open MPI
 * would go on as a singleton. */
static void leave_waiting(struct proxy *proxy, int rank)
{
    proxy->refused = rank;
    event_del(proxy->listener);
}

static void end_flow(struct proxy_flow *flow)
{
    struct proxy_pair *pair = flow->pair;
    struct proxy *proxy = pair->proxy;
    int other_end = event_get_fd(flow->writable);

    if (flow == &pair->up && !filter_is_welcomed(pair->filter)) {
        /* An answer that libpmix cannot send does it the same harm as a refusal. */
        event_del(flow->readable);
        shutdown(other_end, SHUT_WR);
        return;
    }
    if (flow == &pair->up) {
        proxy->handler->hung_up(proxy->owner, greeting_of(pair), other_end);
    } else if (!filter_is_welcomed(pair->filter)) {
        event_add(proxy->listener, NULL);
        if (proxy->handler->refused(proxy->owner, greeting_of(pair)))
            leave_waiting(proxy, fcntl(other_end, F_DUPFD_CLOEXEC, 0));
    }
    close_pair(pair);
}

static void take_bytes(struct proxy_flow *flow, struct bytes bytes)
{
    struct proxy_pair *pair = flow->pair;
    struct proxy *proxy = pair->proxy;
    bool was_finalizing = filter_is_finalizing(pair->filter);

    if (flow == &pair->down && !filter_is_welcomed(pair->filter))
        event_add(proxy->listener, NULL);
    filter_feed(pair->filter, flow == &pair->up ? SOURCE_RANK : SOURCE_LIBRARY, bytes,
                flow->unsent);
    if (!was_finalizing && filter_is_finalizing(pair->filter))
        proxy->handler->finalizing(proxy->owner, greeting_of(pair));
    pass_on(flow);
}

static void on_ready(int fd, short what, void *owner)
{
    struct proxy_flow *flow = owner;
    char bytes[CHUNK_BYTES];

    if (what & EV_WRITE) {
        pass_on(flow);
        return;
    }
    ssize_t size = read(fd, bytes, sizeof bytes);
    /* libpmix leaves Nagle's algorithm on, so each ACK that we delay holds its next message for
     * 40 ms. That is why ranks come through here even once the server is running. */
    setsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
    if (size > 0)
        take_bytes(flow, (struct bytes){bytes, (size_t)size});
    else if (size == 0 || errno != EAGAIN)
        end_flow(flow);
}

static void start_flow(struct proxy_flow *flow, struct proxy_pair *pair, struct event_base *base,
                       int from, int to)
{
    fcntl(from, F_SETFL, O_NONBLOCK);
    setsockopt(from, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    flow->pair = pair;
    flow->unsent = must_have(evbuffer_new());
    flow->readable = watch_readable(base, from, on_ready, flow);
    flow->writable = watch_writable(base, to, on_ready, flow);
}

static int join(struct proxy *proxy, int rank, const struct proxy_greeting *greeting, int port)
{
    int server = loopback_connect(port);
    if (server < 0)
        return -1;
    struct proxy_pair *pair = xcalloc(1, sizeof *pair);
    pair->proxy = proxy;
    pair->greeting = *greeting;
    pair->filter = filter_create(proxy->neighbours);
    start_flow(&pair->up, pair, proxy->base, rank, server);
    start_flow(&pair->down, pair, proxy->base, server, rank);
    TAILQ_INSERT_HEAD(&proxy->pairs, pair, siblings);
    /* One greeting at a time: libpmix frees the record of a rank that it refuses but leaves it
     * listed, and the next greeting would meet that. */
    event_del(proxy->listener);
    /* libpmix's thread now blocks until it has the rank's greeting, and our next call into the
     * library would wait for that thread. The listener has seen to it that the greeting is
     * here. */
    on_ready(rank, EV_READ, &pair->up);
    return 0;
}

static struct proxy_greeting peek(int rank)
{
    struct proxy_greeting greeting;
    ssize_t size = recv(rank, greeting.bytes, sizeof greeting.bytes, MSG_PEEK | MSG_DONTWAIT);

    greeting.size = size > 0 ? (size_t)size : 0;
    return greeting;
}

/* Among the strings of a greeting is the name of the client's encoding. */
static bool speaks_pmix3(const struct proxy_greeting *greeting)
{
    static const char encoding[] = "\0v3";

    return memmem(greeting->bytes, greeting->size, encoding, sizeof encoding) != NULL;
}

static void on_connection(int listener, short what, void *owner)
{
    struct proxy *proxy = owner;
    int fd = loopback_accept(listener, NULL, NULL);

    (void)what;
    if (fd < 0 && (errno == EAGAIN || errno == ECONNABORTED))
        return;
    struct proxy_greeting greeting = fd >= 0 ? peek(fd) : (struct proxy_greeting){0};
    int port = fd >= 0 ? proxy->handler->connected(proxy->owner, speaks_pmix3(&greeting)) : 0;
    if (port > 0 && join(proxy, fd, &greeting, port) == 0)
        return;
    if (fd < 0 || port > 0)
        proxy->handler->failed(proxy->owner, errno);
    leave_waiting(proxy, fd);
}

struct proxy *proxy_open(struct event_base *base, const struct proxy_handler *handler, void *owner,
                         struct neighbours *neighbours, struct error *err)
{
    int port, fd = loopback_listen(&port);
    if (fd < 0) {
        error_set(err, "cannot listen on 127.0.0.1 for PMIx: %m; without Open MPI, use --pmi pmi");
        return NULL;
    }
    struct proxy *proxy = xmalloc(sizeof *proxy);
    *proxy = (struct proxy){base, handler, owner, neighbours, .port = port, .refused = -1};
    TAILQ_INIT(&proxy->pairs);
    proxy->listener = watch_readable(base, fd, on_connection, proxy);
    return proxy;
}

int proxy_port(const struct proxy *proxy)
{
    return proxy->port;
}

void proxy_close(struct proxy *proxy)
{
    if (proxy == NULL)
        return;
    EACH (pair, &proxy->pairs)
        close_pair(pair);
    if (proxy->refused >= 0)
        close(proxy->refused);
    watch_close(proxy->listener);
    free(proxy);
}
