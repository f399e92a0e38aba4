/* Runs a command on a host through libssh2: a thread logs in, starts it, and relays its stdin and
 * stdout to a local socket. Closing that socket ends the thread at any stage. */
#ifndef MUSTER_TRANSPORT_SSH_CLIENT_SESSION_H
#define MUSTER_TRANSPORT_SSH_CLIENT_SESSION_H

#include "transport/ssh/client/login.h"

/* Copies `login`. `stream` gets the non-blocking socket, which the caller closes. */
struct ssh_session *session_start(struct event_base *base, struct login login, int *stream,
                                  struct error *err);

/* Once it has ended, says how. */
bool session_ended(const struct ssh_session *session, struct ending *ending);

/* What the login is waiting for. */
const char *session_stage(const struct ssh_session *session);

/* Does not wait for the thread. Accepts NULL. */
void session_free(struct ssh_session *session);

#endif
