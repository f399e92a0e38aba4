#include "daemon/network/proxy.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/os/events.h"
#include "util/os/old_glibc.h"

enum {
    READ_BYTES = 64 << 10,
    LINGER_SECONDS = 60, /* for the far program to take more of an exited rank's data */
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

static void free_proxy(struct tcp_proxy *self, bool resets)
{
    LIST_REMOVE(self, siblings);
    for (int i = 0; i < 2; i++) {
        if (resets)
            socket_reset_on_close(event_get_fd(self->directions[i].writable));
        event_free(self->directions[i].writable);
        evbuffer_free(self->directions[i].unwritten);
    }
    for (int i = 0; i < 2; i++)
        watch_close(self->directions[i].readable);
    free(self);
}

static void end_direction(struct direction *self)
{
    shutdown(event_get_fd(self->writable), SHUT_WR);
    if (++self->proxy->ended == 2)
        free_proxy(self->proxy, false);
}

/* After a failed write, what that side has sent is still passed on. */
static void on_writable(int fd, short what, void *owner)
{
    struct direction *self = owner;

    (void)what;
    if (evbuffer_write(self->unwritten, fd) < 0 && errno != EAGAIN)
        end_direction(self);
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
    } else if (size < 0) {
        free_proxy(self->proxy, true);
    } else {
        end_direction(self);
    }
}

void proxies_add(struct proxies *all, struct event_base *base, int rank, int outside)
{
    struct tcp_proxy *self = xcalloc(1, sizeof *self);
    const int fds[] = {rank, outside};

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

/* The kernel would go on sending what an exited rank has written, so a process does that here. */
static void finish_in_child(struct direction *self)
{
    int from = event_get_fd(self->readable), to = event_get_fd(self->writable);
    bool has_more = evbuffer_get_length(self->unwritten) || recv(from, &(char){0}, 1, MSG_PEEK) > 0;

    if (!has_more || fork() != 0)
        return;
    dup2(from, STDIN_FILENO);
    dup2(to, STDOUT_FILENO);
    closefrom(STDERR_FILENO);
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++) {
        fcntl(fd, F_SETFL, 0);
        setsockopt(fd, SOL_SOCKET, fd == STDIN_FILENO ? SO_RCVTIMEO : SO_SNDTIMEO,
                   &(struct timeval){LINGER_SECONDS, 0}, sizeof(struct timeval));
    }
    while ((evbuffer_get_length(self->unwritten) ||
            evbuffer_read(self->unwritten, STDIN_FILENO, READ_BYTES) > 0) &&
           evbuffer_write(self->unwritten, STDOUT_FILENO) > 0)
        continue;
    _exit(0);
}

void proxies_clear(struct proxies *all)
{
    for (struct tcp_proxy *self = LIST_FIRST(all), *next; self; self = next) {
        next = LIST_NEXT(self, siblings);
        finish_in_child(&self->directions[0]);
        free_proxy(self, false);
    }
}
