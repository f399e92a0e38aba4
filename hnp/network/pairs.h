/* Says which ordered pairs of a job's hosts are probed. Pure. Beyond a few hosts, their number
 * grows only in proportion. A pair may be visited more than once. */
#ifndef MUSTER_HNP_NETWORK_PAIRS_H
#define MUSTER_HNP_NETWORK_PAIRS_H

#include "hnp/network/interface_filter.h"

enum {
    ALL_PAIRS_AT_FIRST = 5, /* up to so many hosts */
    ALL_PAIRS_LATER = 16,
    ALL_PAIRS_IN_CHECK = 32,
};

typedef void pair_visitor(void *owner, struct host *from, struct host *to);

/* To learn whether one network joins all: each host dials the next, in a ring. So each is dialled,
 * and any split into two groups is crossed in both directions. */
void pairs_in_ring(const struct host_set *hosts, pair_visitor *visit, void *owner);

/* To learn who reaches whom: each host and a few others, of all and of each of its subnets, in both
 * directions. Up to `all_pairs` hosts, every pair. */
void pairs_in_detail(const struct host_set *hosts, int all_pairs, pair_visitor *visit, void *owner);

#endif
