/* Answers MSG_DEVICES. Where the kernel's files do not tell all, it asks nvidia-smi, which can take
 * seconds, so the daemon's loop goes on meanwhile. */
#ifndef MUSTER_DAEMON_DEVICE_SEARCH_H
#define MUSTER_DAEMON_DEVICE_SEARCH_H

#include <event2/event.h>

#include "transport/protocol/wire.h"
#include "util/topology/topology.h"

/* Sends the reply on `channel`, which it borrows, now or later. */
struct device_search *device_search_start(struct event_base *base, const struct topology *topology,
                                          int id, struct wire *channel);
void device_search_free(struct device_search *search); /* accepts NULL; ends nvidia-smi */

#endif
