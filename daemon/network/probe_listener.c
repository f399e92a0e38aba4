#include "daemon/network/probe_listener.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/hex.h"
#include "util/network/subnet.h"
#include "util/os/events.h"

enum {
    SECRET_BYTES = 16,
    LONGEST_LIFE_SECONDS = 60, /* should a host that is to call never do so */
};

struct probe_listener {
    LIST_ENTRY(probe_listener) siblings;
    int token;
    char *secret;
    struct event *readable, *timer;
};

static void close_listener(struct probe_listener *self)
{
    LIST_REMOVE(self, siblings);
    watch_close(self->readable);
    event_free(self->timer);
    free(self->secret);
    free(self);
}

static void on_timer(int fd, short what, void *owner)
{
    (void)fd, (void)what;
    close_listener(owner);
}

/* The kernel offers a connection only once its first bytes have come, so nothing is waited for. */
static void on_caller(int listener, short what, void *owner)
{
    struct probe_listener *self = owner;
    struct sockaddr_storage caller = {0};
    char given[2 * SECRET_BYTES];
    int fd = accept4(listener, (struct sockaddr *)&caller, &(socklen_t){sizeof caller},
                     SOCK_CLOEXEC | SOCK_NONBLOCK);

    (void)what;
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        close_listener(self); /* or the loop would spin */
    if (fd < 0)
        return;
    struct subnet source = subnet_from_socket(&caller);
    struct subnet_text text = subnet_address(&source);

    if (read(fd, given, sizeof given) == sizeof given &&
        CRYPTO_memcmp(given, self->secret, sizeof given) == 0)
        send(fd, text.text, strlen(text.text), MSG_NOSIGNAL);
    else
        socket_reset_on_close(fd);
    close(fd);
}

/* Takes both IP versions, where the kernel has both. Returns -1 if no port is free. */
static int listen_within(struct port_range ports, int *port)
{
    struct subnet any = {.family = AF_INET6};
    struct sockaddr_storage address;
    int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0)
        fd = socket(any.family = AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){LONGEST_LIFE_SECONDS}, sizeof(int));
    for (int tried = ports.first; tried <= ports.last; tried++) {
        socklen_t size = subnet_to_socket(&any, tried, &address);

        if (bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
            getsockname(fd, (struct sockaddr *)&address, &size) == 0) {
            *port = ntohs(((struct sockaddr_in *)&address)->sin_port);
            return fd;
        }
    }
    close(fd);
    return -1;
}

static struct listen_reply open_listener(struct probe_listeners *all, struct event_base *base,
                                         const struct listen_message *request)
{
    unsigned char secret[SECRET_BYTES];
    int port = 0;
    int fd = getrandom(secret, sizeof secret, 0) == sizeof secret
                 ? listen_within(request->ports, &port)
                 : -1;

    if (fd < 0)
        return (struct listen_reply){0};
    struct probe_listener *self = xmalloc(sizeof *self);

    *self = (struct probe_listener){
        .token = request->token,
        .secret = hex_encode(secret, sizeof secret),
        .readable = watch_readable(base, fd, on_caller, self),
        .timer = timer_new(base, on_timer, self),
    };
    timer_start(self->timer, LONGEST_LIFE_SECONDS);
    LIST_INSERT_HEAD(all, self, siblings);
    return (struct listen_reply){port, self->secret};
}

void probe_listeners_take(struct probe_listeners *all, struct event_base *base,
                          struct wire *channel, const struct message *message)
{
    struct message reply = message_reply(MSG_LISTEN, message->id);
    struct probe_listener *found = LIST_FIRST(all);

    while (found && found->token != message->listen.token)
        found = LIST_NEXT(found, siblings);
    if (found)
        close_listener(found);
    if (message->id == 0)
        return;
    reply.listening = open_listener(all, base, &message->listen);
    wire_send_message(channel, 0, &reply);
}

void probe_listeners_clear(struct probe_listeners *all)
{
    for (struct probe_listener *self = LIST_FIRST(all), *next; self; self = next) {
        next = LIST_NEXT(self, siblings);
        close_listener(self);
    }
}
