/* The in-process ssh link: a thread that logs in, starts a command and then relays its stdin and
 * stdout to a local socket. Closing that socket ends the thread at any stage. */
#ifndef MUSTER_TRANSPORT_SSH_SESSION_H
#define MUSTER_TRANSPORT_SSH_SESSION_H

#include "transport/dial/ending.h"
#include "transport/ssh/lookup.h"

struct session_request {
    struct ssh_access *access;
    const struct addresses *addresses;
    const char *command;
    double connect_timeout;
};

/* `stream` gets the non-blocking socket, which the caller closes. */
struct session *session_start(struct event_base *base, const struct session_request *request,
                              int *stream, struct error *err);

/* Once it has ended, says how. */
bool session_ended(const struct session *session, struct ending *ending);

/* What the login is waiting for. */
const char *session_stage(const struct session *session);

/* Does not wait for the thread. Accepts NULL. */
void session_free(struct session *session);

#endif
