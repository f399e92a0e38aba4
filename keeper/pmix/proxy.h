/* A loopback port that ranks are given as the address of the PMIx server. libpmix need not be
 * loaded until the first rank connects, so programs that do not use PMIx never pay for it. From
 * then on the proxy relays bytes between ranks and libpmix through a filter (filter.h). It closes
 * connections from other users. */
#ifndef MUSTER_KEEPER_PMIX_PROXY_H
#define MUSTER_KEEPER_PMIX_PROXY_H

#include <event2/event.h>
#include <stdbool.h>

#include "keeper/pmix/neighbours.h"
#include "transport/protocol/frame.h"
#include "util/error.h"

struct proxy_handler {
    /* A rank has connected. Returns libpmix's port; or 0, after which the proxy serves no new
     * connection, and ranks that connect block until they are killed. */
    int (*connected)(void *owner, bool speaks_pmix3);
    void (*failed)(void *owner, int error); /* the proxy takes no more ranks */
    /* libpmix has refused a client. Returning true has the same effect as 0 from `connected`. */
    bool (*refused)(void *owner, struct bytes greeting);
    void (*finalizing)(void *owner, struct bytes greeting); /* a rank's last fence has begun */
    /* A rank has closed its end. `server`, its connection to libpmix, is closed after the call. */
    void (*hung_up)(void *owner, struct bytes greeting, int server);
};

/* `neighbours` is as for filter_create(). */
struct proxy *proxy_open(struct event_base *base, const struct proxy_handler *handler, void *owner,
                         struct neighbours *neighbours, struct error *err);
int proxy_port(const struct proxy *proxy);
void proxy_close(struct proxy *proxy); /* accepts NULL */

#endif
