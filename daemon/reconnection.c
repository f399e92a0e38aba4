#include "daemon/reconnection.h"

#include <arpa/inet.h>
#include <errno.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "transport/local/socket.h"
#include "util/alloc.h"
#include "util/hex.h"
#include "util/os/events.h"

struct reconnection {
    struct event_base *base;
    bool is_confirmed;
    struct link_key key;
    struct resumable *stream; /* NULL after its end */
    struct event *listener, *deadline;
    struct event *caller; /* a connection that has yet to show the key */
    int login; /* the connection that brought the channel, or -1; it waits for our close */
};

/* A key with a channel's two descriptors, as one message of a Unix socket. */
struct hand_over {
    struct link_key key;
    struct iovec part;
    struct msghdr message;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int[2]))];
};

static struct cmsghdr *prepare(struct hand_over *it)
{
    it->part = (struct iovec){&it->key, sizeof it->key};
    it->message = (struct msghdr){.msg_iov = &it->part,
                                  .msg_iovlen = 1,
                                  .msg_control = it->control,
                                  .msg_controllen = sizeof it->control};
    return (struct cmsghdr *)it->control;
}

char *reconnection_address(const struct link_key *key)
{
    CLEANUP_FREE char *name = hex_encode(key->name, sizeof key->name);

    return xasprintf("@muster-link.%s", name);
}

static int open_socket(const struct link_key *key, int (*opener)(const char *address))
{
    CLEANUP_FREE char *address = reconnection_address(key);

    return opener(address);
}

static bool await_readable(int fd, double seconds)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)MIN(seconds * 1000, 2e9)) > 0;
}

int reconnection_read_key(int in, double seconds, struct link_key *key, struct error *err)
{
    for (size_t size = 0; size < sizeof *key;) {
        ssize_t got =
            await_readable(in, seconds) ? read(in, (char *)key + size, sizeof *key - size) : 0;

        if (got <= 0)
            return fail(err, "the daemon was sent no key for --reconnect");
        size += (size_t)got;
    }
    return 0;
}

double reconnection_seconds(const struct link_key *key)
{
    return ntohl(key->milliseconds) / 1e3;
}

void reconnection_hand_over(const struct link_key *key, int in, int out, double seconds)
{
    struct hand_over it = {.key = *key};
    struct cmsghdr *header = prepare(&it);
    int daemon = open_socket(key, socket_connect);

    if (daemon < 0) {
        if (errno == ECONNREFUSED || errno == EACCES)
            resumable_refuse(out);
        return;
    }
    header->cmsg_len = CMSG_LEN(sizeof(int[2]));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), (int[]){in, out}, sizeof(int[2]));
    /* A daemon that has confirmed with a byte sees to the channel's end from then on. */
    if (sendmsg(daemon, &it.message, 0) > 0 && await_readable(daemon, seconds) &&
        read(daemon, &(char){0}, 1) > 0)
        poll(&(struct pollfd){daemon, POLLIN, 0}, 1, -1); /* sshd ends a channel with its command */
    close(daemon);
}

static void set_login(struct reconnection *reconnection, int login)
{
    if (reconnection->login >= 0)
        close(reconnection->login);
    reconnection->login = login;
}

static void end(struct reconnection *reconnection)
{
    resumable_close(reconnection->stream);
    watch_close(reconnection->listener);
    watch_close(reconnection->caller);
    reconnection->stream = NULL;
    reconnection->listener = reconnection->caller = NULL;
    set_login(reconnection, -1);
    event_del(reconnection->deadline);
}

static void on_deadline(int fd, short what, void *reconnection)
{
    (void)fd, (void)what;
    end(reconnection);
}

static void on_resumed(void *owner)
{
    event_del(((struct reconnection *)owner)->deadline);
}

static void on_detached(void *owner, enum detachment cause)
{
    struct reconnection *reconnection = owner;

    set_login(reconnection, -1);
    if (cause == DETACHED_BY_END || !reconnection->is_confirmed)
        end(reconnection);
    else if (!evtimer_pending(reconnection->deadline, NULL))
        timer_start(reconnection->deadline, reconnection_seconds(&reconnection->key));
}

static void on_caller(int fd, short what, void *owner)
{
    struct reconnection *reconnection = owner;
    struct hand_over it = {0};
    struct cmsghdr *header = prepare(&it);
    int channel[2] = {-1, -1};
    ssize_t got = recvmsg(fd, &it.message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);

    (void)what;
    if (got > 0 && header->cmsg_type == SCM_RIGHTS)
        memcpy(channel, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    event_free(reconnection->caller);
    reconnection->caller = NULL;
    if (channel[1] >= 0 &&
        CRYPTO_memcmp(it.key.secret, reconnection->key.secret, sizeof it.key.secret) == 0 &&
        send(fd, "", 1, MSG_NOSIGNAL) > 0) {
        resumable_attach(reconnection->stream, channel[0], channel[1], (struct bytes){0},
                         (struct bytes){0});
        set_login(reconnection, fd);
        return;
    }
    for (int i = 0; i < COUNT_OF(channel) && channel[i] >= 0; i++)
        close(channel[i]);
    close(fd);
}

static void on_connection(int listener, short what, void *owner)
{
    struct reconnection *reconnection = owner;
    int fd = socket_accept(listener);

    (void)what;
    if (fd < 0)
        return;
    watch_close(reconnection->caller);
    reconnection->caller = watch_readable(reconnection->base, fd, on_caller, reconnection);
}

struct reconnection *reconnection_open(struct event_base *base, const struct link_key *key, int in,
                                       int out, int *local, struct error *err)
{
    static const struct resumable_handler handler = {on_resumed, on_detached};
    int listener = open_socket(key, socket_listen);

    if (listener < 0) {
        error_set(err, "the daemon cannot open a socket for --reconnect: %m");
        return NULL;
    }
    struct reconnection *reconnection = xmalloc(sizeof *reconnection);

    *reconnection = (struct reconnection){
        .base = base,
        .key = *key,
        .stream = resumable_open(base, local, &handler, reconnection, err),
        .listener = watch_readable(base, listener, on_connection, reconnection),
        .deadline = timer_new(base, on_deadline, reconnection),
        .login = -1,
    };
    if (reconnection->stream == NULL) {
        reconnection_free(reconnection);
        return NULL;
    }
    resumable_attach(reconnection->stream, in, out, (struct bytes){0}, (struct bytes){0});
    return reconnection;
}

void reconnection_confirm(struct reconnection *reconnection)
{
    reconnection->is_confirmed = true;
}

void reconnection_free(struct reconnection *reconnection)
{
    if (reconnection == NULL)
        return;
    end(reconnection);
    event_free(reconnection->deadline);
    free(reconnection);
}
