/* Answers MSG_DIAL: tests whether this host can reach some TCP addresses and ports. No handshake is
 * completed, so a rank that listens there notices nothing. */
#ifndef MUSTER_KEEPER_NETWORK_DIALER_H
#define MUSTER_KEEPER_NETWORK_DIALER_H

#include <event2/event.h>

#include "keeper/run/uplink.h"

/* Replies once every target has answered, or at the request's timeout. Borrows `uplink`. */
struct dialer *dialer_start(struct event_base *base, struct uplink *uplink,
                            const struct message *request);
void dialer_free(struct dialer *self); /* also before the reply; accepts NULL */

#endif
