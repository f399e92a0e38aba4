/* --with-ft: what the rest of a run needs when some of its ranks are gone. */
#ifndef MUSTER_HNP_LAUNCH_SURVIVAL_H
#define MUSTER_HNP_LAUNCH_SURVIVAL_H

#include "hnp/exchange/exchange.h"

/* For ranks that have exited in the same way. Tells the living, unless they left in order, and ends
 * the spawns that cannot complete without them. */
void survival_ranks_gone(struct job *job, struct exchange *exchange, const struct ints *ranks);

/* A rank that spawns again has given up on the children that it has not met. */
void survival_before_spawn(struct job *parent, int rank);

#endif
