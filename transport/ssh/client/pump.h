/* Copies bytes both ways between an ssh channel and a local socket, until either ends. */
#ifndef MUSTER_TRANSPORT_SSH_CLIENT_PUMP_H
#define MUSTER_TRANSPORT_SSH_CLIENT_PUMP_H

#include "transport/remote/ending.h"
#include "transport/ssh/client/connection.h"

void pump_run(struct connection *connection, LIBSSH2_CHANNEL *channel, struct ending *ending);

#endif
