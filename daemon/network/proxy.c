#include "daemon/network/proxy.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#include "util/alloc.h"
#include "util/os/events.h"

enum {
    READ_BYTES = 64 << 10
};

struct direction {
    struct tcp_proxy *proxy;
    struct event *readable, *writable; /* of the source, and of the other socket */
    struct evbuffer *unwritten;
};

struct tcp_proxy {
    LIST_ENTRY(tcp_proxy) siblings;
    struct direction directions[2];
    int ended; /* how many of those */
};

static void free_proxy(struct tcp_proxy *self)
{
    LIST_REMOVE(self, siblings);
    for (int i = 0; i < 2; i++) {
        if (self->ended < 2)
            socket_reset_on_close(event_get_fd(self->directions[i].writable));
        event_free(self->directions[i].writable);
        evbuffer_free(self->directions[i].unwritten);
    }
    for (int i = 0; i < 2; i++)
        watch_close(self->directions[i].readable);
    free(self);
}

static void on_writable(int fd, short what, void *owner)
{
    struct direction *self = owner;

    (void)what;
    if (evbuffer_write(self->unwritten, fd) < 0 && errno != EAGAIN)
        free_proxy(self->proxy);
    else
        event_add(evbuffer_get_length(self->unwritten) ? self->writable : self->readable, NULL);
}

static void on_readable(int fd, short what, void *owner)
{
    struct direction *self = owner;
    char bytes[READ_BYTES];
    ssize_t size = recv(fd, bytes, sizeof bytes, 0);

    (void)what;
    if (size > 0) {
        buffer_add(self->unwritten, bytes, (size_t)size);
        on_writable(event_get_fd(self->writable), EV_WRITE, self);
    } else if (size < 0 && errno == EAGAIN) {
        event_add(self->readable, NULL);
    } else if (size < 0 || ++self->proxy->ended == 2) {
        free_proxy(self->proxy);
    } else {
        shutdown(event_get_fd(self->writable), SHUT_WR);
    }
}

void proxies_add(struct proxies *all, struct event_base *base, int one, int other)
{
    struct tcp_proxy *self = xcalloc(1, sizeof *self);
    const int fds[] = {one, other};

    for (int i = 0; i < 2; i++) {
        struct direction *direction = &self->directions[i];

        setsockopt(fds[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        *direction = (struct direction){
            self,
            must_have(event_new(base, fds[i], EV_READ, on_readable, direction)),
            watch_writable(base, fds[1 - i], on_writable, direction),
            must_have(evbuffer_new()),
        };
        event_add(direction->readable, NULL);
    }
    LIST_INSERT_HEAD(all, self, siblings);
}

void proxies_clear(struct proxies *all)
{
    for (struct tcp_proxy *self = LIST_FIRST(all), *next; self; self = next) {
        next = LIST_NEXT(self, siblings);
        free_proxy(self);
    }
}
