/* The successor of libssh2_session_callback_set() came only in 1.11.1. */
#define LIBSSH2_DISABLE_DEPRECATION

#include "transport/ssh/client/connection.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/crypto.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#include "transport/local/socket.h"
#include "util/alloc.h"
#include "util/os/events.h"

enum {
    READ_ALLOWANCE = 128 << 10,
    AGENT_PAUSE_MS = 20
};

struct allocation {
    LIST_ENTRY(allocation) others;
    max_align_t bytes[];
};

static struct allocation *unlist(void *bytes)
{
    if (bytes == NULL)
        return NULL;
    struct allocation *allocation = (void *)((char *)bytes - offsetof(struct allocation, bytes));

    LIST_REMOVE(allocation, others);
    return allocation;
}

static void *reallocate(void *bytes, size_t size, void **abstract)
{
    struct connection *connection = *abstract;
    struct allocation *allocation = xreallocarray(unlist(bytes), sizeof *allocation + size, 1);

    LIST_INSERT_HEAD(&connection->allocations, allocation, others);
    return allocation->bytes;
}

static void *allocate(size_t size, void **abstract)
{
    return reallocate(NULL, size, abstract);
}

static void deallocate(void *bytes, void **abstract)
{
    (void)abstract;
    free(unlist(bytes));
}

void *connection_allocate(LIBSSH2_SESSION *session, size_t size)
{
    return allocate(size, libssh2_session_abstract(session));
}

static void prepare_library(void)
{
    /* Threads may still be at work when the process exits, so OpenSSL must not clean up then. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS, NULL);
    libssh2_init(0);
}

void connection_prepare_library(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, prepare_library);
}

/* libssh2 talks to the user's agent through the session's callbacks too, and expects to block. */
static ssize_t receive_from_agent(const struct connection *connection, int agent, void *buffer,
                                  size_t size)
{
    struct pollfd watched[] = {{.fd = agent, .events = POLLIN}, {.fd = connection->stream}};

    poll(watched, 2, -1);
    ssize_t got = watched[1].revents ? 0 : recv(agent, buffer, size, 0);

    return got > 0 ? got : -ECONNABORTED;
}

/* The socket's end is held back from libssh2, which would drop the data that it has queued. */
static ssize_t receive(int socket, void *buffer, size_t size, int flags, void **abstract)
{
    struct connection *connection = *abstract;

    if (connection->abandoned)
        return -ECONNABORTED;
    if (socket != connection->socket)
        return receive_from_agent(connection, socket, buffer, size);
    if (connection->ended || connection->allowance == 0)
        return -EAGAIN;
    ssize_t got = recv(socket, buffer, size, flags);

    if (got <= 0) {
        connection->ended = got == 0 || errno != EAGAIN;
        connection->allowance = 0;
        return -EAGAIN;
    }
    bool used_up = (size_t)got < size || (size_t)got >= connection->allowance;

    connection->allowance = used_up ? 0 : connection->allowance - (size_t)got;
    return got;
}

/* A socket that has failed says so when it is next read. */
static ssize_t transmit(int socket, const void *buffer, size_t size, int flags, void **abstract)
{
    struct connection *connection = *abstract;
    ssize_t sent = 0;

    if (connection->abandoned)
        return -ECONNABORTED;
    if (socket != connection->socket) {
        sent = send(socket, buffer, size, flags);
        return sent > 0 ? sent : -ECONNABORTED;
    }
    if (evbuffer_get_length(connection->unsent) == 0)
        sent = send(socket, buffer, size, flags);
    if (sent < 0)
        sent = 0;
    buffer_add(connection->unsent, (const char *)buffer + sent, size - (size_t)sent);
    return (ssize_t)size;
}

void connection_init(struct connection *connection, int stream)
{
    *connection = (struct connection){
        .socket = -1,
        .stream = stream,
        .unsent = must_have(evbuffer_new()),
    };
    connection->session =
        must_have(libssh2_session_init_ex(allocate, deallocate, reallocate, connection));
    libssh2_session_set_blocking(connection->session, 0);
    libssh2_session_callback_set(connection->session, LIBSSH2_CALLBACK_RECV, (void *)receive);
    libssh2_session_callback_set(connection->session, LIBSSH2_CALLBACK_SEND, (void *)transmit);
}

void connection_clear(struct connection *connection)
{
    connection->abandoned = true;
    libssh2_session_free(connection->session);
    for (struct allocation *next, *at = LIST_FIRST(&connection->allocations); at; at = next) {
        next = LIST_NEXT(at, others);
        free(at);
    }
    evbuffer_free(connection->unsent);
    if (connection->socket >= 0)
        close(connection->socket);
}

static int connect_to(struct connection *connection, const union address *address, int timeout_ms)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct pollfd watched[] = {{.fd = fd, .events = POLLOUT}, {.fd = connection->stream}};
    int problem;

    if (fd < 0)
        return errno;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(fd, &address->any, sizeof *address) < 0 && errno != EINPROGRESS)
        problem = errno;
    else if (poll(watched, 2, timeout_ms) <= 0 || watched[1].revents)
        problem = ETIMEDOUT;
    else
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &problem, &(socklen_t){sizeof problem});
    if (problem)
        close(fd);
    else
        connection->socket = fd;
    return problem;
}

int connection_connect(struct connection *connection, const struct addresses *addresses,
                       double seconds)
{
    const double longest_share = 60;
    double share = seconds / addresses->count;
    int share_ms = (int)(1000 * (share > 0 && share < longest_share ? share : longest_share));
    int problem = EHOSTUNREACH;

    for (int i = 0; problem && i < addresses->count; i++)
        problem =
            connect_to(connection, &addresses->items[i], i + 1 < addresses->count ? share_ms : -1);
    return problem;
}

static bool has_full_backlog(const char *path)
{
    int fd = socket_connect(path);

    if (fd >= 0)
        close(fd);
    return fd < 0 && errno == EAGAIN;
}

bool connection_await_agent(struct connection *connection, const char *path)
{
    struct pollfd stream = {.fd = connection->stream};

    while (!connection->abandoned && has_full_backlog(path))
        connection->abandoned = poll(&stream, 1, AGENT_PAUSE_MS) > 0;
    return !connection->abandoned;
}

short connection_events(const struct connection *connection, short wanted)
{
    if (connection->ended)
        return 0;
    return (short)(wanted | (evbuffer_get_length(connection->unsent) > 0 ? POLLOUT : 0));
}

void connection_take_events(struct connection *connection, short events)
{
    if (events & POLLOUT)
        evbuffer_write(connection->unsent, connection->socket);
    if (events & ~POLLOUT)
        connection->allowance = READ_ALLOWANCE;
}

bool connection_wait(struct connection *connection, short socket_events, short stream_events)
{
    short events = connection_events(connection, socket_events);
    struct pollfd watched[] = {
        {.fd = events ? connection->socket : -1, events},
        {.fd = connection->stream, stream_events},
    };

    poll(watched, 2, -1);
    connection_take_events(connection, watched[0].revents);
    return !(watched[1].revents & POLLHUP);
}

bool connection_again(struct connection *connection, int result)
{
    if (result != LIBSSH2_ERROR_EAGAIN || connection->abandoned)
        return false;
    /* Until the command starts, sshd holds each packet back until we acknowledge the last. */
    setsockopt(connection->socket, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
    /* An abandoned call is still repeated once: only by failing does it free its state. */
    connection->abandoned = connection->ended || !connection_wait(connection, POLLIN, 0);
    return true;
}
