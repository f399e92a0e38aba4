/* Compares the IPv4 interfaces of a set of hosts, to find those that cannot lead from one host to
 * another: duplicate addresses, container bridges, and unplugged ports. */
#ifndef MUSTER_HNP_NETWORK_INTERFACE_FILTER_H
#define MUSTER_HNP_NETWORK_INTERFACE_FILTER_H

#include "hnp/hosts/host.h"
#include "util/network/subnet.h"
#include "util/table.h"

/* It points to the hosts and reflects their present interfaces, so clear it before the next
 * event. */
struct interface_filter {
    struct table owners;   /* an address to the first host that has it */
    struct table repeated; /* addresses found in more than one network namespace */
    struct table members;  /* a network to the count of usable interfaces in it */
};

void interface_filter_init(struct interface_filter *filter, struct host *const *hosts, int count);
void interface_filter_clear(struct interface_filter *filter);

/* Why ranks should avoid the interface, as words to follow its address; NULL if it is usable. */
const char *interface_filter_objection(const struct interface_filter *filter,
                                       const struct interface *interface);
bool interface_filter_is_repeated(const struct interface_filter *filter,
                                  const struct interface *interface);
int interface_filter_members(const struct interface_filter *filter,
                             const struct interface *interface);

struct subnet interface_subnet(const struct interface *interface); /* of no family if malformed */
struct subnet_text interface_address(const struct interface *interface);
struct subnet_text interface_network(const struct interface *interface);

/* Whether the host's interface `index` is one that libraries choose among: the first IPv4 address
 * under its name, and neither loopback nor an alias. */
bool interface_is_candidate(const struct host *host, int index);

/* Whether the interface has that name, or lies in that subnet. */
bool interface_matches(const struct interface *interface, const char *name_or_subnet);

bool hosts_share_interfaces(const struct host *one, const struct host *other);

#endif
