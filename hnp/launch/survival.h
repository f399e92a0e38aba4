/* --with-ft and --keep-going: what the rest of a run needs when some of its ranks are gone. Above
 * all, the two sides of a spawn wait for each other until they have met. */
#ifndef MUSTER_HNP_LAUNCH_SURVIVAL_H
#define MUSTER_HNP_LAUNCH_SURVIVAL_H

#include "hnp/exchange/exchange.h"

/* Whether the run would now outlive a rank. */
bool survival_is_on(const struct request *request);

/* Whether the job is a spawn's that has yet to meet its parent, in a run that could outlive either.
 */
bool survival_awaits_meeting(const struct job *job);

/* For ranks that have exited in the same way. Unless they left in order, --with-ft tells the
 * living, and a spawn that cannot complete without them is ended. */
void survival_ranks_gone(struct job *job, struct exchange *exchange, const struct ints *ranks);

/* For a death in the job. If survival_awaits_meeting(), fails its spawn and returns true. */
bool survival_fail_spawn(struct job *job);

/* In every turn: ends children whose parent is gone, and the wait of a parent whose children are.
 */
void survival_check_meeting(struct job *job, struct exchange *exchange);

/* A rank that spawns again has given up on the children that it has not met. */
void survival_before_spawn(struct job *parent, int rank);

#endif
