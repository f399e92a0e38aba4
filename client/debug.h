/* --debug: connects the user's terminal, or plain stdin and stdout, to a gdb on a rank's host. */
#ifndef MUSTER_CLIENT_DEBUG_H
#define MUSTER_CLIENT_DEBUG_H

#include <event2/event.h>

#include "transport/protocol/message.h"

/* Takes `fd`, a socket to the HNP, and sends `submit` on it. Returns gdb's exit status, or muster's
 * own if gdb did not run to its end. */
int client_debug(struct event_base *base, int fd, const struct message *submit, struct sender rank);

#endif
