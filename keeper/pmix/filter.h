/* Amends the two things between one rank and libpmix that would hang Open MPI, and that no public
 * call can change: a fence that lists its members twice, and news of neighbours that the rank must
 * not have (neighbours.h). All other bytes pass as they come. */
#ifndef MUSTER_KEEPER_PMIX_FILTER_H
#define MUSTER_KEEPER_PMIX_FILTER_H

#include <event2/buffer.h>

#include "keeper/pmix/neighbours.h"

enum filter_source {
    SOURCE_RANK,
    SOURCE_LIBRARY
};

struct pmix_filter *filter_create(struct neighbours *neighbours); /* which must outlive it */
void filter_free(struct pmix_filter *self);

/* Adds to `out` what can be passed on so far, and keeps the rest. */
void filter_feed(struct pmix_filter *self, enum filter_source source, struct bytes bytes,
                 struct evbuffer *out);

#endif
