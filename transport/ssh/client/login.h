/* Logging in through libssh2: connect, check the host's key, offer ours, open a channel. Blocks. */
#ifndef MUSTER_TRANSPORT_SSH_CLIENT_LOGIN_H
#define MUSTER_TRANSPORT_SSH_CLIENT_LOGIN_H

#include "transport/remote/ending.h"
#include "transport/ssh/client/connection.h"

struct login {
    struct ssh_access *access;
    struct addresses addresses;
    double connect_timeout;
    bool has_no_fallback; /* the OpenSSH client will not be tried if this login fails */
    char *command;
    _Atomic(const char *) stage; /* what it waits for, for another thread to tell the user */
};

/* Returns the channel on which the command runs, or NULL with the reason in `ending`. */
LIBSSH2_CHANNEL *log_in(struct login *login, struct connection *connection, struct ending *ending);

#endif
