/* Answers MSG_DIAL: connects to each address of another host's probe listener (probe_listener.h) at
 * once, and says what became of each. */
#ifndef MUSTER_DAEMON_NETWORK_DIALER_H
#define MUSTER_DAEMON_NETWORK_DIALER_H

#include <event2/event.h>
#include <sys/queue.h>

#include "transport/protocol/wire.h"

LIST_HEAD(dialers, dialer); /* one for each open request; zeroed is empty */

/* Borrows `channel` until it has replied there, or until dialers_clear(). */
void dialers_start(struct dialers *all, struct event_base *base, struct wire *channel,
                   const struct message *request);
void dialers_clear(struct dialers *all);

#endif
