/* --debug: forwards the packets of a terminal stream between a client and the gdb that a keeper
 * runs. Those two do the flow control between themselves. The --debug command owns the relay. */
#ifndef MUSTER_HNP_DEBUG_DEBUG_RELAY_H
#define MUSTER_HNP_DEBUG_DEBUG_RELAY_H

#include "hnp/run/run.h"

/* It stays zeroed until the client opens the stream. */
struct debug_relay {
    uint32_t id; /* of the stream at the keeper's end; at the client's it is 0 */
    struct host *host;
    bool is_over;
};

void debug_relay_from_client(struct debug_relay *relay, struct request *request,
                             const struct frame *frame);
void debug_relay_from_keeper(struct debug_relay *relay, struct request *request,
                             const struct packet *packet);

/* Returns whether the session goes on. */
bool debug_relay_advance(struct debug_relay *relay, struct request *request);

#endif
