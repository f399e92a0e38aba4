/* Answers MSG_DIAL: whether TCP gets through from this host to some addresses and ports. No
 * handshake is completed, so a rank that listens there notices nothing. */
#ifndef MUSTER_KEEPER_NETWORK_DIALER_H
#define MUSTER_KEEPER_NETWORK_DIALER_H

#include <event2/event.h>

#include "keeper/run/uplink.h"

/* Answers when its time is up, or once every target has answered. It borrows `uplink`. */
struct dialer *dialer_start(struct event_base *base, struct uplink *uplink,
                            const struct message *request);
void dialer_free(struct dialer *self); /* whether it has answered or not; accepts NULL */

#endif
