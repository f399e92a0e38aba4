#include "hnp/network/pairs.h"

#include <stdlib.h>

#include "util/alloc.h"

enum {
    FIRST_PEERS = 2,    /* all are tried against these, so that distant groups are compared */
    PREVIOUS_PEERS = 4, /* and against these, so that a bad host splits no chain */
};

/* Pairs the last of the hosts with those before it. */
static void pair_last(const struct host_set *hosts, bool with_all, pair_visitor *visit, void *owner)
{
    int last = hosts->count - 1;

    for (int i = 0; i < last; i++) {
        if (!with_all && i == FIRST_PEERS && i < last - PREVIOUS_PEERS)
            i = last - PREVIOUS_PEERS;
        visit(owner, hosts->items[i], hosts->items[last]);
        visit(owner, hosts->items[last], hosts->items[i]);
    }
}

static void pair_each(const struct host_set *hosts, bool with_all, pair_visitor *visit, void *owner)
{
    for (int count = 2; count <= hosts->count; count++)
        pair_last(&(struct host_set){hosts->items, count}, with_all, visit, owner);
}

void pairs_in_ring(const struct host_set *hosts, pair_visitor *visit, void *owner)
{
    if (hosts->count <= ALL_PAIRS_AT_FIRST)
        pair_each(hosts, true, visit, owner);
    for (int i = 0; hosts->count > ALL_PAIRS_AT_FIRST && i < hosts->count; i++)
        visit(owner, hosts->items[i], hosts->items[(i + 1) % hosts->count]);
}

static void free_set(void *set)
{
    host_set_clear(set);
    free(set);
}

static void pair_in_subnets(struct table *subnets, struct host *host, pair_visitor *visit,
                            void *owner)
{
    for (int i = 0; i < host->network.interface_count; i++) {
        struct subnet_text network = interface_network(&host->network.interfaces[i]);
        struct host_set *members = table_get(subnets, network.text);

        if (!interface_is_worth_dialling(host, i, host))
            continue;
        if (members == NULL)
            table_put(subnets, network.text, members = xcalloc(1, sizeof *members));
        if (members->count == 0 || members->items[members->count - 1] != host) {
            *APPEND(members->items, members->count) = host;
            pair_last(members, false, visit, owner);
        }
    }
}

void pairs_in_detail(const struct host_set *hosts, int all_pairs, pair_visitor *visit, void *owner)
{
    struct table subnets = {0}; /* to a struct host_set */

    pair_each(hosts, hosts->count <= all_pairs, visit, owner);
    for (int i = 0; hosts->count > all_pairs && i < hosts->count; i++)
        pair_in_subnets(&subnets, hosts->items[i], visit, owner);
    table_clear(&subnets, free_set);
}
