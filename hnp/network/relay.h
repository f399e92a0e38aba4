/* --network ssh: forwards tunnel packets from one of a run's hosts to another. The daemons do the
 * flow control between themselves, so the HNP keeps no state for their streams. */
#ifndef MUSTER_HNP_NETWORK_RELAY_H
#define MUSTER_HNP_NETWORK_RELAY_H

#include "hnp/keepers/keeper_ref.h"
#include "util/network/subnet.h"

struct subnet_text relay_address(const struct host *host); /* its made-up address in the tunnel */

/* Sends each keeper's host the real addresses of all hosts, and the window for each pair of
 * hosts. */
void relay_introduce(struct keeper_set *keepers);

int relay_forward(struct keeper_ref *from, const struct packet *sent, struct error *err);

/* Tells the other hosts to reset their connections to this keeper's host. */
void relay_drop_keeper(const struct keeper_ref *keeper);

#endif
