/* Forwards tunnel packets from one of a run's hosts to another. The daemons do the
 * flow control between themselves, so the HNP keeps no state for their streams. */
#ifndef MUSTER_HNP_NETWORK_RELAY_H
#define MUSTER_HNP_NETWORK_RELAY_H

#include "hnp/keepers/keeper_ref.h"
#include "hnp/network/cliques.h"

struct subnet_text relay_address(const struct host *host); /* its made-up address in the tunnel */

/* Sends each keeper's host the real addresses of all hosts, those that it reaches directly, and
 * the window for each pair of hosts. That gives it a tunnel, if it has none. */
void relay_introduce(struct keeper_set *keepers, const struct cliques *cliques);

int relay_forward(struct keeper_ref *from, const struct packet *sent, struct error *err);

/* Call before ending a keeper while its run goes on, so that its ranks' last data arrives. */
void relay_flush(struct keeper_ref *keeper);

/* Tells the other hosts to reset their connections to this keeper's host. */
void relay_drop_keeper(const struct keeper_ref *keeper);

#endif
