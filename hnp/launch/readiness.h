/* Checks that the hosts in a draft map can take ranks now: each answers, and its keeper is not
 * busy. This comes before the job gets the map, because a map is never revised. */
#ifndef MUSTER_HNP_LAUNCH_READINESS_H
#define MUSTER_HNP_LAUNCH_READINESS_H

#include "hnp/launch/pool.h"

/* Returns whether all hosts with ranks in this draft of a map are ready. Otherwise the job waits,
 * or has been refused. */
bool readiness_check(struct job *job, const struct map *draft, const struct pool *pool);

/* For a spawn that fits only with the pool's lost or silent hosts: tries to reach them. Returns
 * whether the job now waits for one. */
bool readiness_reconnect(struct job *job, const struct pool *pool);

/* Whether a waiting job is to be tried again. Tells the user of a host that has fallen silent. */
bool readiness_is_due(struct job *job);

#endif
