/* TCP on 127.0.0.1, for this user's processes alone.
 *
 * libpmix believes the uid that a client claims, blocks on one that says nothing, and offers no
 * hook before the handshake. So this module also defines accept(), which the dynamic linker hands
 * to libpmix in place of the C library's. On a kernel without socket diagnostics all are admitted,
 * and what remains is that a stranger cannot guess a job's name. */
#ifndef MUSTER_UTIL_OS_LOOPBACK_H
#define MUSTER_UTIL_OS_LOOPBACK_H

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>

/* A non-blocking listener on a free port, or -1 with errno. It offers a connection only once the
 * peer's first bytes have come. */
int loopback_listen(int *port);
int loopback_connect(int port); /* -1 with errno */
/* The inode of the listener that a connection to this local address would reach; 0 if unknown. */
uint32_t loopback_listener_inode(const struct sockaddr_in *address);

/* Whether this user has a socket at `caller` that connects to our `listener`; true if unknown. */
bool loopback_is_calling(const struct sockaddr_in *caller, const struct sockaddr_in *listener);

/* accept(), but another user's TCP connection is closed and reads as EAGAIN. */
int loopback_accept(int listener, struct sockaddr *address, socklen_t *size);

#endif
