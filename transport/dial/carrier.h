/* What carries a link's bytes: a child process, or the in-process ssh session. */
#ifndef MUSTER_TRANSPORT_DIAL_CARRIER_H
#define MUSTER_TRANSPORT_DIAL_CARRIER_H

#include "transport/dial/child.h"
#include "transport/ssh/session.h"

/* At most one of the two is set. */
struct carrier {
    struct child *child;
    struct session *session;
    int stream; /* -1 if there is none, or it has been given away */
};

#define NO_CARRIER ((struct carrier){.stream = -1})

/* Once it has ended, says how. */
bool carrier_ended(struct carrier *carrier, struct ending *ending);

/* Closes the stream, and leaves NO_CARRIER. */
void carrier_release(struct carrier *carrier, enum farewell farewell);

#endif
