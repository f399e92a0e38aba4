/* Fits a request to a pool that has lost or gained hosts since the user wrote its host lists. */
#ifndef MUSTER_MAPPER_STEPS_ADAPT_H
#define MUSTER_MAPPER_STEPS_ADAPT_H

#include "mapper/steps/map.h"

/* Drops from the lists the hosts that the pool lacks. A host that `is_changed` gets its present
 * slots, and joins the lists that all programs share, and those of programs with a range of sizes.
 * Fails if a program is left with no host. */
int request_adapt(struct map_request *request, const struct pool_host *pool, int count,
                  struct error *err);

#endif
