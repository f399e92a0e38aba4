/* --debug: lends the user's terminal, or plain stdin and stdout, to a gdb on a rank's host. */
#ifndef MUSTER_CLIENT_DEBUG_H
#define MUSTER_CLIENT_DEBUG_H

#include <event2/event.h>

#include "transport/protocol/message.h"

/* Takes `fd`, a socket to the HNP. Returns the exit status, which is gdb's if that ran. */
int client_debug(struct event_base *base, int fd, const struct message *submit, struct sender rank);

#endif
