/* The child process or libssh2 session through which a command's stdin and stdout are reached. */
#ifndef MUSTER_TRANSPORT_CONNECT_BACKEND_H
#define MUSTER_TRANSPORT_CONNECT_BACKEND_H

#include "transport/connect/connector.h"
#include "transport/connect/route.h"
#include "transport/ssh/client/session.h"

/* At most one of the two is set. */
struct backend {
    struct child *child;
    struct ssh_session *session;
    int stream; /* -1 if there is none, or it has been given away */
};

#define NO_BACKEND ((struct backend){.stream = -1})

struct backend_request {
    struct connector *connector;
    enum route route;
    const struct link_target *target;
    struct ssh_access *access; /* this and the addresses only for the ssh routes */
    const struct addresses *addresses;
    bool skips_cache, needs_sh, avoids_master;
    const struct askpass *askpass; /* may be NULL */
};

/* Starts the process or ssh session that will run muster's daemon on the target. */
int backend_start(struct backend *backend, const struct backend_request *attempt,
                  struct error *err);

/* Starts `command` as the backend's child, and frees the command's contents. */
int backend_spawn(struct backend *backend, struct reaper *reaper, struct child_command command,
                  struct error *err);

/* Returns whether the backend has ended. If so, `ending` says how. */
bool backend_ended(struct backend *backend, struct ending *ending);

/* Closes the stream, and leaves NO_BACKEND. */
void backend_release(struct backend *backend, enum release_mode mode);

#endif
