/* Keeps other users off the loopback ports of PMIx: the proxy's, and libpmix's own.
 *
 * libpmix believes the uid that a client claims, blocks on one that says nothing, and offers no
 * hook before the handshake. So this module also defines accept(), which the dynamic linker hands
 * to libpmix in place of the C library's. On a kernel without socket diagnostics all are admitted,
 * and what remains is that a stranger cannot guess a job's name. */
#ifndef MUSTER_KEEPER_PMIX_PEER_CHECK_H
#define MUSTER_KEEPER_PMIX_PEER_CHECK_H

#include <sys/socket.h>

/* accept(), but another user's TCP connection is closed and reads as EAGAIN. */
int peer_check_accept(int listener, struct sockaddr *address, socklen_t *size);

#endif
