/* --network ssh: passes packets from one of a run's hosts to another. The daemons keep the
 * credit, so the HNP does not look into their streams. */
#ifndef MUSTER_HNP_NETWORK_RELAY_H
#define MUSTER_HNP_NETWORK_RELAY_H

#include "hnp/keepers/keeper_ref.h"
#include "util/network/subnet.h"

struct subnet_text relay_address(const struct host *host); /* as ranks see it */

/* Tells all the keepers' hosts of each other's real addresses, and of their credit. */
void relay_introduce(struct keeper_set *keepers);

int relay_forward(struct keeper_ref *from, const struct packet *sent, struct error *err);

/* Has the other hosts reset their streams to this one. */
void relay_drop_keeper(const struct keeper_ref *keeper);

#endif
