/* Copies bytes both ways between an ssh channel and the link's stream. It never waits. */
#ifndef MUSTER_TRANSPORT_SSH_CLIENT_PUMP_H
#define MUSTER_TRANSPORT_SSH_CLIENT_PUMP_H

#include "transport/remote/ending.h"
#include "transport/ssh/client/connection.h"

struct pump_progress {
    bool is_over; /* and `ending` says why */
    size_t bytes;
    short socket_events, stream_events; /* to wait for before the next step */
};

/* Borrows all three. */
struct pump *pump_create(struct connection *connection, LIBSSH2_CHANNEL *channel,
                         struct ending *ending);
void pump_free(struct pump *pump);

struct pump_progress pump_step(struct pump *pump);

#endif
