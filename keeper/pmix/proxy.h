/* A loopback port that stands in for libpmix's until a rank connects, so that other programs never
 * pay for the library. From then on it passes bytes between the two, through a filter. Other
 * users are hung up on. */
#ifndef MUSTER_KEEPER_PMIX_PROXY_H
#define MUSTER_KEEPER_PMIX_PROXY_H

#include <event2/event.h>
#include <stdbool.h>

#include "keeper/pmix/neighbours.h"
#include "transport/protocol/frame.h"
#include "util/error.h"

struct proxy_handler {
    /* A rank has connected. Returns libpmix's port, or 0 to leave all ranks waiting for good. */
    int (*connected)(void *owner, bool speaks_pmix3);
    void (*failed)(void *owner, int error); /* the proxy takes no more ranks */
    /* libpmix has turned a client away. Returns true to leave all ranks waiting for good. */
    bool (*refused)(void *owner, struct bytes greeting);
    void (*finalizing)(void *owner, struct bytes greeting); /* before libpmix hears of it */
    /* A rank has closed its end. `server`, its connection to libpmix, is closed after the call. */
    void (*hung_up)(void *owner, struct bytes greeting, int server);
};

/* `neighbours` is as for filter_create(). */
struct proxy *proxy_open(struct event_base *base, const struct proxy_handler *handler, void *owner,
                         struct neighbours *neighbours, struct error *err);
int proxy_port(const struct proxy *proxy);
void proxy_close(struct proxy *proxy); /* accepts NULL */

#endif
