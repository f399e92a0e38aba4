/* Rewrites the traffic between one rank and libpmix, to mend three things that would stop Open MPI
 * and that no public call can change. It puts the keeper's uid and gid in the rank's greeting,
 * drops repeated members of a fence, and hides the local peers of jobs that the rank must not see
 * (neighbours.h). All other bytes pass unchanged. */
#ifndef MUSTER_KEEPER_PMIX_FILTER_H
#define MUSTER_KEEPER_PMIX_FILTER_H

#include <event2/buffer.h>

#include "keeper/pmix/neighbours.h"

enum filter_source {
    SOURCE_RANK,
    SOURCE_LIBRARY
};

/* `neighbours` must outlive the filter. If it is NULL, only the greeting is rewritten. */
struct pmix_filter *filter_create(struct neighbours *neighbours);
void filter_free(struct pmix_filter *self);

/* Adds to `out` what can be passed on so far, and keeps the rest. */
void filter_feed(struct pmix_filter *self, enum filter_source source, struct bytes bytes,
                 struct evbuffer *out);

bool filter_is_welcomed(const struct pmix_filter *self);   /* libpmix has answered the greeting */
bool filter_is_finalizing(const struct pmix_filter *self); /* the rank is in MPI_Finalize */

#endif
