/* Some of the registry's hosts, borrowed. A zeroed set is empty. Add to one with APPEND, in the
 * order of the hosts' indexes or with host_set_sort() after. */
#ifndef MUSTER_HNP_HOSTS_HOST_SET_H
#define MUSTER_HNP_HOSTS_HOST_SET_H

#include "hnp/base/format.h"
#include "hnp/hosts/host.h"

struct host_set {
    struct host **items;
    int count;
};

void host_set_sort(struct host_set *set); /* and drops repeats */
void host_set_clear(struct host_set *set);

int host_set_place(const struct host_set *set, const struct host *host); /* -1 if it lacks it */
struct label host_set_format(const struct host_set *set);

#endif
