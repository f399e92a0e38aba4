/* Judges the IPv4 interfaces of some hosts by each other: which cannot lead to another of them. */
#ifndef MUSTER_HNP_NETWORK_INTERFACE_FILTER_H
#define MUSTER_HNP_NETWORK_INTERFACE_FILTER_H

#include "hnp/hosts/host.h"
#include "util/network/subnet.h"
#include "util/table.h"

/* It borrows the hosts' interfaces, so it must not outlast an event. */
struct interface_filter {
    struct table owners;   /* an address to the first host that has it */
    struct table repeated; /* those that hosts with interfaces of their own have too */
    struct table members;  /* a network to the count of sound interfaces in it */
};

void interface_filter_init(struct interface_filter *filter, struct host *const *hosts, int count);
void interface_filter_clear(struct interface_filter *filter);

/* Why ranks should keep off the interface, as words to follow its address; NULL if it is sound. */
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

/* Whether it has the name, or lies in the subnet. */
bool interface_matches(const struct interface *interface, const char *name_or_subnet);

bool hosts_share_interfaces(const struct host *one, const struct host *other);

#endif
