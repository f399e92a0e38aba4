/* Runs a command on a host through libssh2. A thread logs in and starts the command, whose stdin
 * and stdout are then relayed to a local socket, by a thread or by the event loop. Closing the
 * socket ends the session at any stage. */
#ifndef MUSTER_TRANSPORT_SSH_CLIENT_SESSION_H
#define MUSTER_TRANSPORT_SSH_CLIENT_SESSION_H

#include "transport/ssh/client/login.h"

/* Copies `login`. `stream` gets the non-blocking socket, which the caller closes. All sessions
 * share `pump_threads`, which starts as 0. */
struct ssh_session *session_start(struct event_base *base, int *pump_threads, struct login login,
                                  int *stream, struct error *err);

/* Returns whether the session has ended. If so, `ending` says how. */
bool session_ended(const struct ssh_session *session, struct ending *ending);

/* What the login is waiting for. */
const char *session_stage(const struct ssh_session *session);

/* Does not wait for the thread. Accepts NULL. */
void session_free(struct ssh_session *session);

#endif
