/* The error messages for a daemon that did not start or was lost. Those for ssh's own failures are
 * in ssh/client/advice.h. */
#ifndef MUSTER_TRANSPORT_CONNECT_EXPLAIN_H
#define MUSTER_TRANSPORT_CONNECT_EXPLAIN_H

#include "transport/bootstrap/handshake.h"
#include "transport/connect/prepare.h"

/* The stream ended before the marker. */
void explain_no_daemon(enum route route, const struct link_settings *settings,
                       const struct handshake *state, const struct ending *ending,
                       struct error *why);

/* `state` is NULL between attempts. */
void explain_timeout(const struct prepare *host, const struct backend *backend,
                     const struct handshake *state, bool has_retried, struct error *why);

/* The OpenSSH client ended before the script began. `reason` is why the host needs that client. */
void explain_openssh(const struct ssh_access *access, const char *stderr_text, const char *reason,
                     bool was_answered, struct ending *ending);

/* The stream ended after the marker. `wire_why` is the wire's own reason, or NULL. */
void explain_loss(enum route route, const struct ending *ending, const char *wire_why,
                  struct error *why);

#endif
