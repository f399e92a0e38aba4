/* The Unix sockets by which a muster command reaches the HNP, the process that controls the hosts.
 * Both ends check that the other is the same user. Failures return -1 and set errno. The caller
 * owns the descriptors. */
#ifndef MUSTER_TRANSPORT_LOCAL_SOCKET_H
#define MUSTER_TRANSPORT_LOCAL_SOCKET_H

#include "util/strv.h"

/* A rank's variables: the muster that it can run, and the address of its keeper for that muster. */
#define COMMAND_VARIABLE "MUSTER_COMMAND"
#define KEEPER_VARIABLE "MUSTER_KEEPER"

/* An address is a path, or "@NAME" in the abstract namespace. */
int socket_listen(const char *address);
int socket_connect(const char *address);
int socket_accept(int listener);
int socket_peer_pid(int fd); /* 0 if it cannot be told */

/* Listens on a new abstract address, which the caller frees after a success. */
int socket_listen_privately(const char *purpose, char **address);

/* Status sockets are abstract, so that not even SIGKILL leaves a file behind. */
int socket_listen_for_status(void);

/* Appends the addresses of this user's status sockets. */
int socket_find_status(struct strv *addresses);
int socket_status_pid(const char *address);

#endif
