/* Finds, from the results of probes, the sets of hosts that reach each other directly, each with an
 * address for every member. Pure.
 *
 * Most pairs are never probed. Addresses that open connections link are taken to be one network,
 * less those that a host on that network has not reached. Such an address still counts for
 * each pair that has been proven in both directions. */
#ifndef MUSTER_HNP_NETWORK_CLIQUES_H
#define MUSTER_HNP_NETWORK_CLIQUES_H

#include "hnp/network/prober.h"

struct clique_member {
    const struct host *host;
    char interface[IFNAMSIZ];
    struct subnet address;
};

/* What cliques are ranked by, the most important first. */
struct clique_merits {
    int delay_class; /* 0 for a round trip under 2 ms, and one more for each factor of 4 */
    int speed;       /* the lowest that is known; else 0 */
    bool is_vpn, is_routed, is_ipv6;
    int logins; /* how many of its addresses ssh came in on */
};

struct clique {
    struct clique_member *members; /* two or more, in the order of their hosts' indexes */
    int count;
    bool is_nameable; /* interface_is_nameable() holds for each */
    struct clique_merits merits;
};

struct cliques {
    struct clique *items; /* the best first */
    int count;
};

typedef bool interface_test(const void *owner, const struct host *host,
                            const struct interface *interface);

/* Considers only the interfaces that `is_usable` passes, and probes between two of the hosts. */
struct cliques cliques_find(const struct host_set *hosts, const struct probe_list *probes,
                            interface_test *is_usable, const void *owner);
void cliques_clear(struct cliques *cliques);

/* The best clique that has all the hosts, and that the libraries can be told to use; or NULL. */
const struct clique *cliques_whole(const struct cliques *cliques, const struct host_set *hosts);

/* Drops each IPv6 clique whose hosts are all in an IPv4 one. Returns whether any IPv6 is left. */
bool cliques_prefer_ipv4(struct cliques *cliques);

const struct clique_member *clique_find(const struct clique *clique, const struct host *host);

#endif
