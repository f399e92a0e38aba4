/* One libssh2 session and its socket, used by one thread at a time. Every wait also watches
 * `stream`, the thread's end of the link, and is cut short when the link closes.
 *
 * libssh2 never finds the socket full: what the socket does not take is queued here, since a half
 * sent packet would forbid every other call. */
#ifndef MUSTER_TRANSPORT_SSH_CLIENT_CONNECTION_H
#define MUSTER_TRANSPORT_SSH_CLIENT_CONNECTION_H

#include <libssh2.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/queue.h>

#include "transport/ssh/client/resolver.h"

struct connection {
    int socket, stream;
    LIBSSH2_SESSION *session;
    LIST_HEAD(, allocation) allocations; /* all of libssh2's, since 1.10 leaks at each rekeying */
    struct evbuffer *unsent;
    size_t allowance; /* bytes that libssh2 may still read; else it would buffer a whole window */
    bool ended;       /* the server has closed the socket, or it failed */
    bool abandoned;   /* from now on every call of libssh2 fails */
};

/* Before the first key is loaded or connection made. */
void connection_prepare_library(void);

void connection_init(struct connection *connection, int stream);
void connection_clear(struct connection *connection);

/* Allocates memory that libssh2 will free. */
void *connection_allocate(LIBSSH2_SESSION *session, size_t size);

/* Tries the addresses in turn, sharing `seconds` among them (0 for no limit). Returns an errno. */
int connection_connect(struct connection *connection, const struct addresses *addresses,
                       double seconds);

/* Waits while the agent at `path` takes no connections, since nothing could cut libssh2's own
 * connect() short. Returns false once the link has closed. */
bool connection_await_agent(struct connection *connection, const char *path);

/* For loops around a call of libssh2: waits if `result` asks for it, and says whether to repeat. */
bool connection_again(struct connection *connection, int result);

/* For a caller with its own event loop: the poll() events to wait for on the socket, and the
 * function to call with those that occurred. */
short connection_events(const struct connection *connection, short wanted);
void connection_take_events(struct connection *connection, short events);

/* Sends what is queued, and waits for the events wanted. Returns false once the link has closed. */
bool connection_wait(struct connection *connection, short socket_events, short stream_events);

#endif
