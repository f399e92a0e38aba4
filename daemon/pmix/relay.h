/* A loopback port that stands in for libpmix's until a rank connects, so that other programs never
 * pay for the library. From then on it passes bytes between the two. Other users are hung up on. */
#ifndef MUSTER_DAEMON_PMIX_RELAY_H
#define MUSTER_DAEMON_PMIX_RELAY_H

#include <event2/event.h>

#include "util/error.h"

struct relay_handler {
    /* A rank has connected. Returns libpmix's port, or 0 to leave all ranks waiting for good. */
    int (*connected)(void *owner);
    void (*failed)(void *owner, int error); /* the relay takes no more ranks */
};

struct relay *relay_open(struct event_base *base, const struct relay_handler *handler, void *owner,
                         struct error *err);
int relay_port(const struct relay *relay);
void relay_close(struct relay *relay); /* accepts NULL */

#endif
