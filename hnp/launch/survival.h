/* --with-ft and --keep-going: keeps the rest of a run going when some ranks are gone. A spawn's
 * parent and children block until they have connected ("met"), so neither may be left waiting for a
 * side that has died. */
#ifndef MUSTER_HNP_LAUNCH_SURVIVAL_H
#define MUSTER_HNP_LAUNCH_SURVIVAL_H

#include "hnp/exchange/exchange.h"

/* Whether the run would now go on after a rank's death. */
bool survival_is_on(const struct request *request);

/* Whether survival_is_on(), and the job is spawned and has yet to meet its parent. */
bool survival_awaits_meeting(const struct job *job);

/* Call for ranks that have exited in the same way. If they failed, tells the survivors under
 * --with-ft, and ends any spawn that cannot complete without them. */
void survival_ranks_gone(struct job *job, struct exchange *exchange, const struct ints *ranks);

/* Call when a rank of the job dies. If survival_awaits_meeting(), fails its spawn and returns
 * true. */
bool survival_fail_spawn(struct job *job);

/* Call in every turn. Ends children whose parent is gone, and fails a parent's wait for dead
 * ones. */
void survival_check_meeting(struct job *job, struct exchange *exchange);

/* --with-ft: when a rank spawns again, ends its earlier children that it has not met. */
void survival_before_spawn(struct job *parent, int rank);

#endif
