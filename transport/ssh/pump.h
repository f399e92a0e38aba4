/* Moves bytes both ways between a channel and its connection's stream, until either ends. */
#ifndef MUSTER_TRANSPORT_SSH_PUMP_H
#define MUSTER_TRANSPORT_SSH_PUMP_H

#include "transport/dial/ending.h"
#include "transport/ssh/connection.h"

void pump_run(struct connection *connection, LIBSSH2_CHANNEL *channel, struct ending *ending);

#endif
