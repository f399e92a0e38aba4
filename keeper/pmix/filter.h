/* Amends the three things between one rank and libpmix that would stop Open MPI, and that no public
 * call can change: the ids in its greeting, a fence that lists its members twice, and news of
 * neighbours that it must not have (neighbours.h). All other bytes pass as they come. */
#ifndef MUSTER_KEEPER_PMIX_FILTER_H
#define MUSTER_KEEPER_PMIX_FILTER_H

#include <event2/buffer.h>

#include "keeper/pmix/neighbours.h"

enum filter_source {
    SOURCE_RANK,
    SOURCE_LIBRARY
};

/* The neighbours must outlive it. With NULL, it reads nothing but the greeting. */
struct pmix_filter *filter_create(struct neighbours *neighbours);
void filter_free(struct pmix_filter *self);

/* Adds to `out` what can be passed on so far, and keeps the rest. */
void filter_feed(struct pmix_filter *self, enum filter_source source, struct bytes bytes,
                 struct evbuffer *out);

bool filter_is_welcomed(const struct pmix_filter *self);   /* libpmix has answered the greeting */
bool filter_is_finalizing(const struct pmix_filter *self); /* the rank is in MPI_Finalize */

#endif
