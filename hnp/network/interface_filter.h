/* What can be said of interfaces without trying them. The filter compares those of a set of hosts,
 * to find those that cannot lead from one host to another: duplicate addresses, container bridges,
 * and unplugged ports. */
#ifndef MUSTER_HNP_NETWORK_INTERFACE_FILTER_H
#define MUSTER_HNP_NETWORK_INTERFACE_FILTER_H

#include "hnp/hosts/host_set.h"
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
int interface_filter_members(const struct interface_filter *filter,
                             const struct interface *interface);

struct subnet interface_subnet(const struct interface *interface); /* of no family if malformed */
struct subnet_text interface_address(const struct interface *interface);
struct subnet_text interface_network(const struct interface *interface);
bool interface_is_ipv6(const struct interface *interface);

/* Whether the host's interface `index` is the address that libraries take when given its name: its
 * first, with IPv4 before IPv6, and neither loopback nor an alias. */
bool interface_is_nameable(const struct host *host, int index);

/* An interface often has many IPv6 addresses, which all lead the same way. Its first stands for the
 * others. An IPv4 address stands for itself. */
int interface_standing_for(const struct host *host, int index);

bool interface_is_worth_dialling(const struct host *host, int index, const struct host *from);

/* Whether the interface has that name, or lies in that subnet. */
bool interface_matches(const struct interface *interface, const char *name_or_subnet);

/* Whether one of the list's names or subnets matches the host's interface of that name. */
bool host_lists_interface(const struct host *host, const struct strv *list, const char *name);

int host_find_address(const struct host *host, const char *address); /* its interface, or -1 */

#endif
